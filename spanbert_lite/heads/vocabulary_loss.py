"""Cross-entropy over the vocabulary, for MLM and SBO: a plain version and its fast twin.

Both take y (M, E), the word embeddings (V, E), a bias (V,) and targets (M,), skip targets that
are negative, and return the summed loss.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

# Logits held at once. A CPU is fastest when they stay in its cache; a GPU wants few, large calls.
CPU_CHUNK_LOGITS = 2**22
GPU_CHUNK_LOGITS = 2**27


def plain_vocabulary_loss(y: Tensor, embeddings: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    logits = linear(y, embeddings, bias)  # (M, V)
    return cross_entropy(logits.float(), targets.clamp(min=-1), ignore_index=-1, reduction="sum")


def vocabulary_loss(y: Tensor, embeddings: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """The same loss and gradients, without ever holding all M × V logits."""
    if y.device.type == "cpu":  # on a GPU, counting the rows to keep would stall the device
        y, targets = y[targets >= 0], targets[targets >= 0]
    return _ChunkedLoss.apply(y, embeddings, bias, targets, torch.is_grad_enabled())


class _ChunkedLoss(torch.autograd.Function):
    """The gradient of cross-entropy at the logits is softmax - one_hot(target), which needs
    nothing from later in the graph. So each chunk of rows gives its gradients at once, and its
    logits are overwritten by the next chunk's."""

    @staticmethod
    def forward(
        ctx: Any, y: Tensor, embeddings: Tensor, bias: Tensor, targets: Tensor, training: bool
    ) -> Tensor:
        device = y.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else y.dtype
        (M, _), V = y.shape, len(embeddings)
        rows = max(1, (CPU_CHUNK_LOGITS if device == "cpu" else GPU_CHUNK_LOGITS) // V)
        y_low, embeddings_low, bias_low = y.to(dtype), embeddings.to(dtype), bias.to(dtype)
        # Products run in the autocast precision and the softmax in fp32, as in the plain version.
        low_buffer = y_low.new_empty(min(rows, M), V)
        buffer = (
            low_buffer
            if dtype == torch.float32
            else low_buffer.new_empty(low_buffer.shape, dtype=torch.float32)
        )
        loss = buffer.new_zeros(())
        if training:
            grad_y, grad_embeddings, grad_bias = map(torch.zeros_like, (y, embeddings, bias))

        with torch.autocast(device, enabled=False):
            for first in range(0, M, rows):
                chunk = slice(first, first + rows)
                y_chunk, target = y_low[chunk], targets[chunk, None]  # (m, E), (m, 1)
                counts = (target >= 0).float()  # (m, 1): 0 for a row to skip
                target = target.clamp(min=0)
                low, logits = low_buffer[: len(target)], buffer[: len(target)]  # (m, V)
                torch.addmm(bias_low, y_chunk, embeddings_low.T, out=low)
                log_p = torch.log_softmax(logits.copy_(low), dim=-1, out=logits)
                loss -= (log_p.gather(1, target) * counts).sum()
                if not training:
                    continue
                grad_logits = log_p.exp_().scatter_add_(1, target, -counts)
                grad_bias.addmv_(grad_logits.T, counts[:, 0])
                low.copy_(grad_logits)
                grad_y[chunk] = (low @ embeddings_low) * counts
                y_counted = y_chunk * counts.to(dtype)
                if dtype == grad_embeddings.dtype:
                    grad_embeddings.addmm_(low.T, y_counted)
                else:
                    grad_embeddings += low.T @ y_counted
        if training:
            ctx.save_for_backward(grad_y, grad_embeddings, grad_bias)
        return loss

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        return *(grad * grad_loss for grad in ctx.saved_tensors), None, None
