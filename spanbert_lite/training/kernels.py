"""Ways to compute the same encoder faster, or in less memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.modeling_layers import GradientCheckpointingLayer

from spanbert_lite.report import InputError

# Families in which every token attends to every other, with nothing added to the scores.
PLAIN_ATTENTION = {"albert", "bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}
_NAME = "spanbert_lite"


def speed_up(model: Any) -> None:
    """Swap in our dropout and attention. The weights, and what is saved, stay as they are."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Dropout:
                setattr(parent, name, Dropout(child.p).train(child.training))
    if model.encoder.config.model_type in PLAIN_ATTENTION:
        AttentionInterface.register(_NAME, attention)
        AttentionMaskInterface.register(_NAME, padding_mask)
        model.encoder.config._attn_implementation = _NAME


def _draws_on_the_host(x: Tensor) -> bool:
    return x.device.type == "cpu" and not torch.compiler.is_compiling()


def dropout_mask(shape: torch.Size, p: float) -> Tensor:
    """A mask whose entries are 0 with probability p, and otherwise 1.

    On a CPU, PyTorch draws a random number for each entry. We cut a 64-bit number into four. The
    seed comes from PyTorch's generator, which resuming and gradient checkpointing can rewind.
    """
    n, generator = shape.numel(), np.random.SFC64(int(torch.randint(2**62, ())))
    bits = generator.random_raw((n + 3) // 4).view(np.uint16)[:n]
    return torch.from_numpy((bits >= round(p * 2**16)).view(np.uint8)).view(shape)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if self.training and 0 < self.p < 1 and _draws_on_the_host(x):
            return (x * dropout_mask(x.shape, self.p)).div_(1 - self.p)
        return functional.dropout(x, self.p, self.training)


def padding_mask(attention_mask: Tensor | None = None, **_: Any) -> Tensor | None:
    """(B, T) -> (B, 1, 1, T). transformers' version looks for padding, which waits for the GPU."""
    return None if attention_mask is None else attention_mask[:, None, None, :].bool()


def attention(
    module: nn.Module,
    query: Tensor,  # (B, heads, T, head size), like key and value
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[Tensor, None]:
    # The CPU's fused kernel has no dropout, and in bf16 its backward pass is slower than this.
    is_slow = 0 < dropout < 1 or (query.requires_grad and query.dtype == torch.bfloat16)
    if is_slow and dropout < 1 and _draws_on_the_host(query):
        scores = (query * scaling) @ key.mT  # (B, heads, T, T)
        if attention_mask is not None:
            scores += torch.where(attention_mask, 0.0, -torch.inf)
        weights = scores.softmax(-1)
        if dropout:
            weights = weights * dropout_mask(scores.shape, dropout)
        mixed = weights @ value / (1 - dropout)
    else:
        mixed = functional.scaled_dot_product_attention(
            query, key, value, attention_mask, dropout, scale=scaling
        )
    return mixed.transpose(1, 2).contiguous(), None  # (B, T, heads, head size)


def checkpoint_gradients(encoder: Any) -> None:
    """Keep only each layer's input, and compute the rest again in the backward pass."""
    if not encoder.supports_gradient_checkpointing:
        raise InputError(
            f"A {encoder.config.model_type} model has no --gradient-checkpointing. "
            "Lower --micro-batch-size instead."
        )
    encoder.config.use_cache = False
    renamed = getattr(encoder, "activation_checkpointing_enable", None)  # in newer transformers
    (renamed or encoder.gradient_checkpointing_enable)()


def compile_layers(encoder: Any) -> None:
    """Compile one graph, which serves every layer, batch size and length.

    Only training uses it. Evaluation is too short to be worth compiling.
    """
    layers = [m for m in encoder.modules() if isinstance(m, GradientCheckpointingLayer)]
    for layer in layers or [encoder]:
        layer.forward = _compiled(layer.forward)


def _compiled(plain: Callable[..., Any]) -> Callable[..., Any]:
    compiled = torch.compile(plain)

    def forward(*args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():
            return plain(*args, **kwargs)
        for x in (*args, *kwargs.values()):
            if isinstance(x, Tensor) and x.ndim > 1:  # B and T vary, and every other size is fixed
                torch._dynamo.maybe_mark_dynamic(x, [0, 3] if x.ndim == 4 else [0, 1])
        with torch._dynamo.config.patch(optimize_ddp=False):  # a layer is too small to cut up
            return compiled(*args, **kwargs)

    return forward
