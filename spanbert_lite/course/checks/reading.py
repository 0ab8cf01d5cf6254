"""Lesson 09."""

import copy
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from spanbert_lite.course.checks.modules import (
    KnownEncoder,
    expect_output,
    known_encoder_shapes,
    linear,
    linear_shapes,
    randomised,
)
from spanbert_lite.course.checks.pretraining import LOOP_HINTS, expect_weight, trained_by_schedule
from spanbert_lite.course.checks.primer import squared_error, toy_batches
from spanbert_lite.course.exercises import compare, expect, expect_whole_numbers, read_only
from spanbert_lite.text.spans import TokenSpan, Window, cut_windows


def Reader(answer: Any) -> None:
    module = answer(encoder := KnownEncoder(11, 8), 8)
    weights = randomised(module, known_encoder_shapes(11, 8) | linear_shapes("head", 8, 2), "H = 8")
    ids = torch.tensor([[2, 9, 3, 7, 3], [2, 5, 3, 0, 0], [2, 6, 3, 3, 0]])
    mask, segments = ids > 0, torch.tensor([[0, 0, 0, 1, 1]] * 3)
    result = module(ids, mask, segments)
    expect(isinstance(result, tuple) and len(result) == 2, "Return two tensors: start, end.")
    expect(all(x.shape == (3, 5) for x in result), "start and end must each have the shape (B, T).")
    got, logits = torch.stack(result, -1), linear(weights, "head", encoder(ids, mask, segments))
    mistakes = {
        "Column 0 is for the start, and column 1 for the end.": logits.flip(-1)[mask],
        "Give the encoder the segments too.": linear(weights, "head", encoder(ids, mask))[mask],
    }
    expect_output(module, got[mask], logits[mask], mistakes)
    expect((got[~mask] <= -1000).all(), "The padding must get no probability. Give it -10,000.")


def pointer_loss(answer: Any) -> None:
    start, end = (torch.randn(3, 7, requires_grad=True) for _ in range(2))
    answers = torch.tensor([[2, 4], [5, 5], [0, 0]])

    def loss(first: Tensor, last: Tensor) -> Tensor:
        return (cross_entropy(first, answers[:, 0]) + cross_entropy(last, answers[:, 1])) / 2

    wanted = loss(start, end)
    mistakes = {
        "That is the sum of the two losses. Take their mean.": 2 * wanted,
        "Take the mean over the batch, and not the sum.": 3 * wanted,
        "Column 0 of answers is the start, and column 1 the end.": loss(end, start),
        "cross_entropy takes logits, not probabilities.": loss(start.softmax(1), end.softmax(1)),
    }
    got = answer(start, end, answers)
    compare(got, wanted, "For B = 3 and T = 7, it", mistakes)
    expect(getattr(got, "requires_grad", False), "Return a tensor, so that it has a gradient.")
    got.backward()
    expect(start.grad is not None and end.grad is not None, "Both pointers need a gradient.")


def finetune(answer: Any) -> None:
    model, batches = nn.Linear(3, 1), toy_batches(8)
    start, scores = copy.deepcopy(model), [30.0, 50.0, 40.0]
    order: list[int] = []
    weights: list[Tensor] = []  # after each epoch

    def loss_of(given: Any, batch: Any) -> Tensor:
        expect(given.training, "Call model.train() at the start of each epoch.")
        order.append(next(k for k, own in enumerate(batches) if own is batch))
        return squared_error(given, batch)

    def score(given: Any) -> float:
        expect(not given.training, "Call model.eval() before you score it.")
        expect(not torch.is_grad_enabled(), "Score it under torch.no_grad(), which saves memory.")
        expect(len(order) == 8 * (len(weights) + 1), "Score it once, after each whole epoch.")
        weights.append(given.weight.clone())
        return scores[min(len(weights), 3) - 1]

    given = list(batches)
    returned = answer(model, given, loss_of, score, 3, 0.2, np.random.default_rng(0))
    expect(
        all(a is b for a, b in zip(given, batches, strict=True)),
        "It reordered the caller's list. Use rng.permutation.",
    )
    epochs = [order[k : k + 8] for k in range(0, len(order), 8)]
    expect([sorted(e) for e in epochs] == [list(range(8))] * 3, "Each epoch uses each batch once.")
    expect(len(set(map(tuple, epochs))) == 3, "Shuffle the batches anew for each epoch.")
    compare(returned, scores, "With three epochs, it")
    steps = [partial(squared_error, batch=batches[k]) for k in order]
    mistakes = {
        hint: trained_by_schedule(start, steps, 0.2, 0.1, key) for key, hint in LOOP_HINTS.items()
    }
    wanted = trained_by_schedule(start, steps, 0.2, 0.1)
    mistakes["The warm-up is now 0.1, and not 0.06."] = trained_by_schedule(start, steps, 0.2, 0.06)
    expect_weight(weights[-1], wanted, mistakes)
    expect(
        not model.weight.equal(weights[-1]),
        "It kept the last weights. Save the best with copy.deepcopy, and load them at the end.",
    )
    expect(model.weight.equal(weights[1]), "It did not keep the weights with the highest score.")
    first_order = list(order)
    order.clear()
    weights.clear()
    answer(model, given, loss_of, score, 3, 0.2, np.random.default_rng(0))
    expect(order == first_order, "The same `rng` gave two orders. Draw only from it.")


def _best_span(start: Tensor, end: Tensor, max_length: int, shortest: int = 1) -> TokenSpan:
    n = len(start)
    spans = [(s, e) for s in range(n) for e in range(s + shortest - 1, min(n, s + max_length))]
    return max(spans, key=lambda span: float(start[span[0]] + end[span[1]]), default=(0, 0))


def best_span(answer: Any) -> None:
    cases = [
        ([2, 0, 0, 3, 0], [0, 3, 0, 0, 1], 5),
        ([5, 0, 0, 1, 0, 0], [0, 0, 1, 2, 0, 5.5], 3),
        ([0, 4, 0, 0], [0, 4, 1, 0], 3),
        ([4, 0, 0, 0], [0, 1, 2, 3], 3),
        ([1], [2], 30),
        ([-9, -8, -7, -1], [-5, -6, -7, -2], 2),
    ]
    for starts, ends, limit in cases:
        start, end = torch.tensor(starts).float(), torch.tensor(ends).float()
        s, e = wanted = _best_span(start, end, limit)
        backwards = (int(start.argmax()), int(end.argmax()))
        mistakes = {
            "That span is longer than max_length.": _best_span(start, end, 99),
            "It ends before it starts.": backwards if backwards[0] > backwards[1] else wanted,
            "A span (s, e) has e - s + 1 tokens, so that is too long.": _best_span(
                start, end, limit + 1
            ),
            "A span may be one token, with s == e.": _best_span(start, end, limit, shortest=2),
            "A span may have exactly max_length tokens.": _best_span(start, end, limit - 1),
            "e is inclusive.": (s, e + 1),
            "Scores can all be negative, so 0 is no floor.": (0, 0) if max(starts) < 0 else wanted,
            "The best span need not begin at the best start.": (
                backwards[0],
                backwards[0] + int(end[backwards[0] :][:limit].argmax()),
            ),
        }
        call = f"best_span({starts}, {ends}, {limit})"
        got = read_only(answer)(start.tolist(), end.tolist(), limit)
        compare(got, wanted, call, mistakes)
        expect_whole_numbers(got)


def make_windows(answer: Any) -> None:
    for n, size, step in [(11, 5, 2), (12, 5, 2), (3, 5, 2), (10, 5, 5), (6, 5, 1)]:
        wanted = cut_windows(n, size, step)
        mistakes = {
            "Stop at the first window that reaches the end.": [
                (start, min(start + size, n)) for start in range(0, n, step)
            ],
            "The last tokens are in no window.": wanted[:-1],
            "The last window stops at the end of the text.": [(a, a + size) for a, _ in wanted],
            "`stride` is the distance between starts, not the overlap.": cut_windows(
                n, size, size - step or size
            ),
        }
        got = answer(n, size, step)
        compare(got, wanted, f"make_windows({n}, {size}, {step})", mistakes)
        expect_whole_numbers(end for window in got for end in window)


def _window_label(window: Window, answer: TokenSpan, before: int) -> TokenSpan:
    (start, stop), (s, e) = window, answer
    return (s - start + before, e - start + before) if start <= s and e < stop else (0, 0)


def window_label(answer: Any) -> None:
    window, spans = (10, 20), [(12, 14), (10, 19), (2, 4), (18, 23), (8, 11), (19, 20)]
    spans += [(15, 15), (10, 10), (19, 19), (20, 20), (9, 9)]
    for before, (s, e) in product((6, 9), spans):
        wanted, shift = _window_label(window, (s, e), before), before - 10
        if wanted == (0, 0):
            whole = "The window must hold the whole answer, and token `stop` is outside it."
            mistakes = {
                whole: (s + shift, e + shift),
                "A clipped answer is a wrong answer.": (max(s, 10) + shift, min(e, 19) + shift),
            }
        else:
            mistakes = {
                "`before` tokens stand in front of the window.": (s - 10, e - 10),
                "Count from the window's start, not the passage's.": (s + before, e + before),
                "The window holds the whole of this answer, so it should not point at [CLS].": (
                    0,
                    0,
                ),
            }
        call = f"window_label({window}, {(s, e)}, {before})"
        compare(answer(window, (s, e), before), wanted, call, mistakes)


EXERCISES = {
    c.__name__: c for c in (Reader, pointer_loss, best_span, make_windows, window_label, finetune)
}
