"""Checks on encoders: a bag of words (lesson 00) and the Transformer (lesson 03).

The right outputs come from PyTorch's own attention, with the same weights. A function that
computes a right output also takes the name of a `mistake`, and then makes that mistake.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, gelu, relu, scaled_dot_product_attention

from spanbert_lite.course.checks.common import (
    Shapes,
    Weights,
    compare,
    expect,
    expect_gradient,
    expect_output,
    linear_shapes,
    norm_shapes,
    prefixed,
    read_only,
    set_random_weights,
)

_BAG_MASK = torch.tensor([[True, True, True, False], [True, True, False, False]])
_SIZES = [(12, 3), (8, 4)]  # the hidden size H, and the number of attention heads
_MASK = torch.tensor([[True] * 5, [True, True, True, False, False]])
_IDS = torch.tensor([[2, 9, 4, 7, 3], [2, 5, 3, 0, 0]])
_SEGMENTS = torch.tensor([[0, 0, 0, 1, 1], [0, 1, 1, 0, 0]])


def _masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    return torch.stack([row[real].mean(0) for row, real in zip(x, mask, strict=True)])


def check_entry_test(answer: Any) -> None:
    x, weight = torch.randn(2, 4, 3), torch.randn(3, 5, requires_grad=True)
    labels = torch.tensor([4, 0])
    loss = cross_entropy(_masked_mean(x, _BAG_MASK) @ weight, labels)
    [wanted] = torch.autograd.grad(loss, weight)
    got = answer(x, _BAG_MASK, weight, labels)
    expect(isinstance(got, Tensor), f"Return the gradient as a tensor, not a {type(got).__name__}.")
    is_right = got.shape == (3, 5) and got.allclose(wanted, atol=1e-5)
    expect(is_right, "That is not the gradient. Read on: sections 1 to 3 explain every step.")


def check_pick(answer: Any) -> None:
    x = torch.arange(40.0).view(2, 4, 5).requires_grad_()
    rows, positions = torch.tensor([1, 0, 1]), torch.tensor([0, 1, 3])
    mistakes = {
        "That takes every position from every row. Index both axes at once.": x[rows][:, positions]
    }
    got = answer(x, rows, positions)
    compare(got, torch.stack([x[1, 0], x[0, 1], x[1, 3]]), "For M = 3 and H = 5, it", mistakes)
    expect_gradient(got, "Return a tensor that comes from indexing x.")


def check_masked_mean(answer: Any) -> None:
    x, mask = torch.randn(2, 4, 3), _BAG_MASK
    total = (x * mask[..., None]).sum(1)
    mistakes = {
        "That includes the padding.": x.mean(1),
        "Set the padding to zero before you add up.": x.sum(1) / mask.sum(1, keepdim=True),
        "Divide by each row's number of real tokens, and not by T.": total / 4,
        "That is the sum. Divide it by the number of real tokens.": total,
        "Each row has its own number of real tokens.": total / mask.sum(),
    }
    compare(read_only(answer)(x, mask), _masked_mean(x, mask), "For B = 2 and H = 3, it", mistakes)
    got = answer(x.requires_grad_(), mask)
    expect_gradient(got, "Use tensor operations, which keep the gradient.")


def check_BagOfWords(answer: Any) -> None:
    module, ids = answer(9, 3, 5), torch.tensor([[4, 8, 2, 0], [7, 3, 0, 0]])
    shapes = {"embedding.weight": (9, 3)} | linear_shapes("linear", 3, 5)
    weights = set_random_weights(module, shapes, "V = 9, H = 3 and 5 classes")
    x = weights["embedding.weight"][ids]
    wanted = weights.linear("linear", _masked_mean(x, _BAG_MASK))
    mistakes = {
        "That averages the padding too. Use my.masked_mean.": weights.linear("linear", x.mean(1)),
        "Return the logits, with no softmax.": wanted.softmax(1),
    }
    expect_output(module, module(ids, _BAG_MASK), wanted, mistakes)


def check_attention_weights(answer: Any) -> None:
    is_padding = ~_MASK[:, None, None, :]  # (B, 1, 1, T)

    def masked(scores: Tensor, fill: float = -math.inf) -> Tensor:
        return scores.masked_fill(is_padding, fill).softmax(-1)

    for heads, size in [(3, 4), (2, 9)]:
        queries, keys = torch.randn(2, 2, heads, 5, size)
        dots = queries @ keys.mT
        scores = dots / math.sqrt(size)
        unmasked = scores.softmax(-1)
        mistakes = {
            "Divide the scores by the square root of D.": masked(dots),
            "Divide by the square root of D, and not by D.": masked(dots / size),
            "D is not always 2. Read it from the shape of queries.": masked(dots / math.sqrt(2)),
            "The padding still gets attention. Use the mask.": unmasked,
            "A score of 0 still gets some weight. Use -inf.": masked(scores, fill=0),
            "Mask before the softmax, so that each row still adds up to 1.": unmasked * ~is_padding,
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
    expect_gradient(weights, "Its result has no gradient. Use tensor operations throughout.")
    weights[..., 0].sum().backward()
    expect(queries.grad is not None and keys.grad is not None, "Do not detach queries or keys.")


def _attention_shapes(H: int) -> Shapes:
    names = ("query", "key", "value", "output")
    return {key: shape for name in names for key, shape in linear_shapes(name, H, H).items()}


def _attention(w: Weights, x: Tensor, heads: int, mistake: str = "") -> Tensor:
    B, T, H = x.shape
    projected = [w.linear(name, x) for name in ("query", "key", "value")]
    q, k, v = (t.view(B, T, heads, -1).transpose(1, 2) for t in projected)
    if mistake == "split":
        q, k, v = (t.view(B, heads, T, -1) for t in projected)
    mixed = scaled_dot_product_attention(q, k, v, _MASK[:, None, None, :])
    joined = (mixed if mistake in ("split", "join") else mixed.transpose(1, 2)).reshape(B, T, H)
    return joined if mistake == "output" else w.linear("output", joined)


def check_SelfAttention(answer: Any) -> None:
    for H, heads in _SIZES:
        module, x = answer(H, heads), torch.randn(2, 5, H)
        weights = set_random_weights(module, _attention_shapes(H), f"H = {H}")
        hints = {
            "split": "That view mixes different tokens. View as (B, T, A, D), and then transpose.",
            "join": "Transpose back to (B, T, A, D) before you join the heads.",
            "output": "The joined heads must go through self.output.",
        }
        mistakes = {hint: _attention(weights, x, heads, key) for key, hint in hints.items()}
        mistakes["That is one head of size H. Split it into A heads."] = _attention(weights, x, 1)
        expect_output(module, module(x.clone(), _MASK), _attention(weights, x, heads), mistakes)


def _layer_shapes(H: int) -> Shapes:
    shapes = prefixed("attention", _attention_shapes(H)) | norm_shapes("norm1", H)
    shapes |= linear_shapes("expand", H, 4 * H) | linear_shapes("contract", 4 * H, H)
    return shapes | norm_shapes("norm2", H)


def _layer(w: Weights, x: Tensor, heads: int, mistake: str = "") -> Tensor:
    attended = _attention(w.part("attention"), x, heads)
    h = w.norm("norm1", attended if mistake == "first" else x + attended)
    activation = relu if mistake == "relu" else gelu
    feed_forward = w.linear("contract", activation(w.linear("expand", h)))
    residual = {"second": 0 * h, "input": x}.get(mistake, h)
    return w.norm("norm1" if mistake == "norm" else "norm2", feed_forward + residual)


def check_TransformerLayer(answer: Any) -> None:
    for H, heads in _SIZES:
        module, x = answer(H, heads), torch.randn(2, 5, H)
        weights = set_random_weights(module, _layer_shapes(H), f"H = {H}")
        hints = {
            "first": "The residual connection around the attention is missing.",
            "second": "The residual connection around the feed-forward network is missing.",
            "input": "The second residual connection adds h, and not the layer's input x.",
            "norm": "It uses norm1 twice.",
            "relu": "The activation is GELU, not ReLU.",
        }
        mistakes = {hint: _layer(weights, x, heads, key) for key, hint in hints.items()}
        got = module(given := x.clone(), _MASK)
        expect(given.equal(x), "`x += y` overwrites a tensor that backward needs. Write `x + y`.")
        expect_output(module, got, _layer(weights, x, heads), mistakes)


def _embedding_shapes(H: int) -> Shapes:
    tables = {"words.weight": (11, H), "positions.weight": (7, H), "segments.weight": (2, H)}
    return tables | norm_shapes("norm", H)


def _embedded(w: Weights, segments: Tensor, mistake: str = "") -> Tensor:
    total = w["words.weight"][_IDS]
    if mistake != "positions":
        first = 1 if mistake == "from 1" else 0
        total = total + w["positions.weight"][first : first + 5]
    if mistake != "segments":
        total = total + w["segments.weight"][segments]
    return total if mistake == "norm" else w.norm("norm", total)


def check_Embeddings(answer: Any) -> None:
    module = answer(11, 6, 7)
    weights = set_random_weights(module, _embedding_shapes(6), "V = 11, H = 6 and max_length = 7")
    hints = {
        "positions": "Add the position embeddings.",
        "from 1": "Positions count from 0.",
        "segments": "Add the segment embeddings.",
        "norm": "The sum must go through self.norm.",
    }
    mistakes = {hint: _embedded(weights, _SEGMENTS, key) for key, hint in hints.items()}
    expect_output(module, module(_IDS, _SEGMENTS), _embedded(weights, _SEGMENTS), mistakes)


def _encoded(w: Weights, segments: Tensor, heads: int, layers: int) -> Tensor:
    x = _embedded(w.part("embeddings"), segments)
    for k in range(layers):
        x = _layer(w.part(f"layers.{k}"), x, heads)
    return x


def check_Encoder(answer: Any) -> None:
    zeros = torch.zeros_like(_IDS)
    for (H, heads), layers in zip(_SIZES, (2, 3), strict=True):
        module = answer(11, H, heads, layers, 7)
        shapes = prefixed("embeddings", _embedding_shapes(H))
        for k in range(layers):
            shapes |= prefixed(f"layers.{k}", _layer_shapes(H))
        weights = set_random_weights(
            module, shapes, f"V = 11, H = {H}, {layers} layers and max_length = 7"
        )
        without_segments = _encoded(weights, zeros, heads, layers)
        mistakes = {
            "It ignores the segments that it is given.": without_segments,
            "Only the first layer runs.": _encoded(weights, _SEGMENTS, heads, 1),
        }
        wanted = _encoded(weights, _SEGMENTS, heads, layers)
        expect_output(module, module(_IDS, _MASK, _SEGMENTS), wanted, mistakes)
        compare(module(_IDS, _MASK), without_segments, "With no segments, it")
