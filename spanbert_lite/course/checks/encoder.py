"""Lesson 03. The right outputs come from PyTorch's own attention, under the same weights."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, relu, scaled_dot_product_attention

from spanbert_lite.course.checks.modules import (
    Shapes,
    Weights,
    expect_output,
    inside,
    linear,
    linear_shapes,
    norm,
    norm_shapes,
    part,
    randomised,
)
from spanbert_lite.course.exercises import compare, expect, read_only

_SIZES = [(12, 3), (8, 4)]  # H, and the number of heads
_MASK = torch.tensor([[True] * 5, [True, True, True, False, False]])
_IDS = torch.tensor([[2, 9, 4, 7, 3], [2, 5, 3, 0, 0]])
_SEGMENTS = torch.tensor([[0, 0, 0, 1, 1], [0, 1, 1, 0, 0]])


def attention_weights(answer: Any) -> None:
    for heads, size in [(3, 4), (2, 9)]:
        queries, keys = torch.randn(2, 2, heads, 5, size)
        dots, hidden = queries @ keys.mT, ~_MASK[:, None, None, :]
        scores = dots / math.sqrt(size)

        def masked(scores: Tensor, hidden: Tensor = hidden) -> Tensor:
            return scores.masked_fill(hidden, -math.inf).softmax(-1)

        mistakes = {
            "Divide the scores by the square root of D.": masked(dots),
            "Divide by the square root of D, and not by D.": masked(dots / size),
            "D is not always 2. Read it from the shape of queries.": masked(dots / math.sqrt(2)),
            "The padding still gets attention. Use the mask.": scores.softmax(-1),
            "A score of 0 still gets some weight. Use -inf.": scores.masked_fill(hidden, 0).softmax(
                -1
            ),
            "Mask before the softmax, so that each row still adds up to 1.": scores.softmax(-1)
            * ~hidden,
            "Rows are queries, and columns are keys.": masked(scores.mT),
        }
        got = read_only(answer)(queries, keys, _MASK)
        expect(isinstance(got, Tensor), "Return a tensor. Is a `return` missing?")
        expect(
            not got.isnan().any(),
            "Some weights are NaN, which happens when all that a softmax sees is -inf. Hide the "
            "keys (the last axis) where mask is False, and take the softmax over that axis.",
        )
        compare(got, masked(scores), f"With B = 2, A = {heads}, T = 5 and D = {size}, it", mistakes)
    weights = answer(queries.requires_grad_(), keys.requires_grad_(), _MASK)
    expect(weights.requires_grad, "Its result has no gradient. Use tensor operations throughout.")
    weights[..., 0].sum().backward()
    expect(queries.grad is not None and keys.grad is not None, "Do not detach queries or keys.")


def _attention_shapes(H: int) -> Shapes:
    names = ("query", "key", "value", "output")
    return {key: shape for name in names for key, shape in linear_shapes(name, H, H).items()}


def _attention(w: Weights, x: Tensor, mask: Tensor, heads: int, wrong: str = "") -> Tensor:
    B, T, H = x.shape
    projected = [linear(w, name, x) for name in ("query", "key", "value")]
    q, k, v = (t.view(B, T, heads, -1).transpose(1, 2) for t in projected)
    if wrong == "split":
        q, k, v = (t.view(B, heads, T, -1) for t in projected)
    mixed = scaled_dot_product_attention(q, k, v, mask[:, None, None, :])
    joined = (mixed if wrong in ("split", "join") else mixed.transpose(1, 2)).reshape(B, T, H)
    return joined if wrong == "output" else linear(w, "output", joined)


def SelfAttention(answer: Any) -> None:
    for H, heads in _SIZES:
        module, x = answer(H, heads), torch.randn(2, 5, H)
        weights = randomised(module, _attention_shapes(H), f"H = {H}")
        hints = {
            "split": "That view mixes different tokens. View as (B, T, A, D), and then transpose.",
            "join": "Transpose back to (B, T, A, D) before you join the heads.",
            "output": "The joined heads must go through self.output.",
        }
        mistakes = {hint: _attention(weights, x, _MASK, heads, key) for key, hint in hints.items()}
        mistakes["That is one head of size H. Split it into A heads."] = _attention(
            weights, x, _MASK, 1
        )
        expect_output(
            module, module(x.clone(), _MASK), _attention(weights, x, _MASK, heads), mistakes
        )


def _layer_shapes(H: int) -> Shapes:
    shapes = inside("attention", _attention_shapes(H)) | norm_shapes("norm1", H)
    shapes |= linear_shapes("expand", H, 4 * H) | linear_shapes("contract", 4 * H, H)
    return shapes | norm_shapes("norm2", H)


def _layer(w: Weights, x: Tensor, mask: Tensor, heads: int, wrong: str = "") -> Tensor:
    attended = _attention(part(w, "attention"), x, mask, heads)
    h = norm(w, "norm1", attended if wrong == "first" else x + attended)
    fed = linear(w, "contract", (relu if wrong == "relu" else gelu)(linear(w, "expand", h)))
    residual = {"second": 0 * h, "input": x}.get(wrong, h)
    return norm(w, "norm1" if wrong == "norm" else "norm2", fed + residual)


def TransformerLayer(answer: Any) -> None:
    for H, heads in _SIZES:
        module, x = answer(H, heads), torch.randn(2, 5, H)
        weights = randomised(module, _layer_shapes(H), f"H = {H}")
        hints = {
            "first": "The residual connection around the attention is missing.",
            "second": "The residual connection around the feed-forward network is missing.",
            "input": "The second residual connection adds h, and not the layer's input x.",
            "norm": "It uses norm1 twice.",
            "relu": "The activation is GELU, not ReLU.",
        }
        mistakes = {hint: _layer(weights, x, _MASK, heads, key) for key, hint in hints.items()}
        got = module(given := x.clone(), _MASK)
        expect(given.equal(x), "`x += y` overwrites a tensor that backward needs. Write `x + y`.")
        expect_output(module, got, _layer(weights, x, _MASK, heads), mistakes)


def _embedding_shapes(H: int) -> Shapes:
    tables = {"words.weight": (11, H), "positions.weight": (7, H), "segments.weight": (2, H)}
    return tables | norm_shapes("norm", H)


def _embedded(w: Weights, segments: Tensor, wrong: str = "") -> Tensor:
    first = 1 if wrong == "from 1" else 0
    positions = w["positions.weight"][first : first + 5] * (wrong != "positions")
    total = (
        w["words.weight"][_IDS] + positions + w["segments.weight"][segments] * (wrong != "segments")
    )
    return total if wrong == "norm" else norm(w, "norm", total)


def Embeddings(answer: Any) -> None:
    module = answer(11, 6, 7)
    weights = randomised(module, _embedding_shapes(6), "V = 11, H = 6 and max_length = 7")
    hints = {
        "positions": "Add the position embeddings.",
        "from 1": "Positions count from 0.",
        "segments": "Add the segment embeddings.",
        "norm": "The sum must go through self.norm.",
    }
    mistakes = {hint: _embedded(weights, _SEGMENTS, key) for key, hint in hints.items()}
    expect_output(module, module(_IDS, _SEGMENTS), _embedded(weights, _SEGMENTS), mistakes)


def _encoded(w: Weights, segments: Tensor, heads: int, layers: int) -> Tensor:
    x = _embedded(part(w, "embeddings"), segments)
    for k in range(layers):
        x = _layer(part(w, f"layers.{k}"), x, _MASK, heads)
    return x


def Encoder(answer: Any) -> None:
    zeros = torch.zeros_like(_IDS)
    for (H, heads), layers in zip(_SIZES, (2, 3), strict=True):
        module, shapes = answer(11, H, heads, layers, 7), inside("embeddings", _embedding_shapes(H))
        for k in range(layers):
            shapes |= inside(f"layers.{k}", _layer_shapes(H))
        weights = randomised(module, shapes, f"V = 11, H = {H}, {layers} layers and max_length = 7")
        mistakes = {
            "It ignores the segments that it is given.": _encoded(weights, zeros, heads, layers),
            "Only the first layer runs.": _encoded(weights, _SEGMENTS, heads, 1),
        }
        wanted = _encoded(weights, _SEGMENTS, heads, layers)
        expect_output(module, module(_IDS, _MASK, _SEGMENTS), wanted, mistakes)
        compare(
            module(_IDS, _MASK), _encoded(weights, zeros, heads, layers), "With no segments, it"
        )


EXERCISES = {
    c.__name__: c for c in (attention_weights, SelfAttention, TransformerLayer, Embeddings, Encoder)
}
