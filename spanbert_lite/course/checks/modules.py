"""What the checks of `nn.Module` classes share. Each compares outputs under known weights."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from spanbert_lite.course.exercises import compare, expect

Weights = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]


def linear_shapes(name: str, inputs: int, outputs: int) -> Shapes:
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm_shapes(name: str, size: int) -> Shapes:
    return {f"{name}.weight": (size,), f"{name}.bias": (size,)}


def inside(prefix: str, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def part(weights: Weights, prefix: str) -> Weights:
    start = f"{prefix}."
    return {key.removeprefix(start): t for key, t in weights.items() if key.startswith(start)}


def linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def norm(weights: Weights, name: str, x: Tensor) -> Tensor:
    scale, shift = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return functional.layer_norm(x, scale.shape, scale, shift, eps=1e-12)


def randomised(module: Any, shapes: Shapes, sizes: str) -> Weights:
    """Make sure that the module has exactly these weights, and give them random values."""
    expect(isinstance(module, nn.Module), "It must be a subclass of nn.Module.")
    own = module.state_dict()
    for key, shape in shapes.items():
        layer = key.removesuffix(".weight")
        expect(
            key in own,
            f"It has no `self.{layer}`. Use the names that the exercise gives. PyTorch finds "
            "layers in an nn.ModuleList and tensors in an nn.Parameter, but not plain ones.",
        )
        expect(
            own[key].shape == shape,
            f"With {sizes}, {key} has shape {tuple(own[key].shape)}, but should have {shape}."
            + (" (A Linear stores its weight as outputs × inputs.)" if len(shape) == 2 else ""),
        )
    extra = sorted(own.keys() - shapes.keys())
    expect(not extra, f"It has weights that the exercise does not ask for: {extra}.")
    places = {parameter.data_ptr() for parameter in module.parameters()}
    expect(len(places) == len(shapes), "Two layers share their weights. Make each one separately.")
    for layer in module.modules():
        expect(not isinstance(layer, nn.LayerNorm) or layer.eps == 1e-12, "Use eps=1e-12.")
    weights = {key: 0.5 * torch.randn(shape) for key, shape in shapes.items()}
    module.load_state_dict(weights)
    return weights


def expect_output(
    module: Any,
    got: Any,
    wanted: Tensor,
    mistakes: Mapping[str, Any] | None = None,
    unused: Collection[str] = (),
) -> None:
    """The right values, and a gradient for every weight but the `unused` ones."""
    expect(isinstance(got, Tensor), "forward must return a tensor. Is a `return` missing?")
    compare(got, wanted, "With known weights, forward", dict(mistakes or {}))
    expect(
        got.requires_grad,
        "Its result has no gradient. That is lost in .item(), .detach() and torch.no_grad().",
    )
    module.zero_grad()
    (got * torch.randn_like(got)).sum().backward()
    cut_off = [key for key, p in module.named_parameters() if p.grad is None and key not in unused]
    is_finite = all(p.grad is None or p.grad.isfinite().all() for p in module.parameters())
    expect(is_finite, "Its gradient is NaN. Is there a log of 0 or less, even in an unused cell?")
    expect(not cut_off, f"No gradient reaches {', '.join(cut_off)}, so it could never be trained.")


class KnownEncoder(nn.Module):
    """Stands in for an encoder. Its hidden states depend on each of its arguments."""

    def __init__(self, vocab_size: int, hidden_size: int):
        super().__init__()
        self.embeddings = nn.ModuleDict({"words": nn.Embedding(vocab_size, hidden_size)})

    def forward(self, ids: Tensor, mask: Tensor, segments: Tensor | None = None) -> Tensor:
        is_mask = getattr(mask, "dtype", None) == torch.bool and mask.shape == ids.shape
        expect(is_mask, "The encoder's mask must be a tensor of booleans, with the shape of ids.")
        x = self.embeddings["words"](ids)
        real = x * mask[..., None]
        x = x + 0.3 * real.cumsum(1) + 0.3 * real.sum(1, keepdim=True)
        return x if segments is None else x + segments[..., None]


def known_encoder_shapes(vocab_size: int, hidden_size: int) -> Shapes:
    return {"encoder.embeddings.words.weight": (vocab_size, hidden_size)}
