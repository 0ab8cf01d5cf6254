"""Cross-entropy over the whole vocabulary, for both MLM and SBO.

A head gives a vector y for each masked position. The score (logit) of each token is the dot product
of y with that token's word embedding, plus a bias. So the output layer shares its weights with the
input embeddings, which is called weight tying.

`plain_vocabulary_loss` is the definition. The model calls `vocabulary_loss`, which computes it with
less memory. You can skip its details on a first reading. M counts the masked tokens of a batch.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

# How many logits to hold at once. A CPU is fastest when they fit in its cache, and a GPU is fastest
# with a few large products.
CPU_CHUNK_LOGITS = 2**22
GPU_CHUNK_LOGITS = 2**27


def plain_vocabulary_loss(
    y: Tensor,  # (M, E)
    embeddings: Tensor,  # (V, E)
    bias: Tensor,  # (V,)
    targets: Tensor,  # (M,): the id of the right token. A row with a negative target is skipped
) -> Tensor:
    """The sum of the losses, not their mean. The model divides it later."""
    logits = linear(y, embeddings, bias)  # (M, V)
    return cross_entropy(logits.float(), targets.clamp(min=-1), ignore_index=-1, reduction="sum")


def vocabulary_loss(y: Tensor, embeddings: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """The same loss and gradients up to rounding, without ever holding all M × V logits."""
    if y.device.type == "cpu":  # on a GPU, selecting rows would make the CPU wait for their number
        y, targets = y[targets >= 0], targets[targets >= 0]
    return _ChunkedLoss.apply(y, embeddings, bias, targets, torch.is_grad_enabled())


class _ChunkedLoss(torch.autograd.Function):
    """Computes the gradients during the forward pass, for one chunk of rows at a time.

    The gradient of cross-entropy with respect to the logits is softmax(logits) - one_hot(target).
    That is known as soon as the logits are, so the next chunk can overwrite them.
    """

    @staticmethod
    def forward(
        ctx: Any, y: Tensor, embeddings: Tensor, bias: Tensor, targets: Tensor, training: bool
    ) -> Tensor:
        device = y.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else y.dtype
        M, V = len(y), len(embeddings)
        rows = max(1, (CPU_CHUNK_LOGITS if device == "cpu" else GPU_CHUNK_LOGITS) // V)
        if training:
            grad_y, grad_embeddings, grad_bias = map(torch.zeros_like, (y, embeddings, bias))
        y, embeddings, bias = y.to(dtype), embeddings.to(dtype), bias.to(dtype)
        buffer = y.new_empty(min(rows, M), V)  # the one piece of memory that all chunks use
        loss = y.new_zeros((), dtype=torch.float32)

        with torch.autocast(device, enabled=False):
            for first in range(0, M, rows):
                chunk = slice(first, first + rows)  # m rows
                kept = (targets[chunk, None] >= 0).to(dtype)  # (m, 1): 0 for a row to skip
                target = targets[chunk, None].clamp(min=0)  # (m, 1)
                logits = torch.mm(y[chunk], embeddings.T, out=buffer[: len(target)]).add_(bias)
                log_p = torch.log_softmax(logits, dim=1, out=logits)  # (m, V), in the same memory
                loss -= (log_p.gather(1, target).float() * kept).sum()
                if not training:
                    continue
                # softmax - one_hot. The chain rule passes it on to y, the bias and the embeddings.
                grad_logits = log_p.exp_().scatter_add_(1, target, -kept)  # (m, V)
                grad_y[chunk] = (grad_logits @ embeddings) * kept
                grad_bias += (kept.T @ grad_logits)[0]
                if dtype == grad_embeddings.dtype:
                    grad_embeddings.addmm_(grad_logits.T, y[chunk] * kept)
                else:  # mixed precision: multiply in 16 bits, but add up in 32
                    grad_embeddings += grad_logits.T @ (y[chunk] * kept)

        if training:
            ctx.save_for_backward(grad_y, grad_embeddings, grad_bias)
        return loss

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        """One gradient for each argument of `forward`. The last two arguments have none."""
        return *(grad * grad_loss for grad in ctx.saved_tensors), None, None
