"""Lesson 08."""

from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from spanbert_lite.course.exercises import compare, expect, read_only
from spanbert_lite.heads.start_end import start_end_loss, start_end_scores
from spanbert_lite.masking.spans import Span
from spanbert_lite.text.windows import Window, cut_windows


def _pointer_loss(states: Tensor, head: nn.Linear, s: int, e: int) -> Tensor:
    scores = start_end_scores(*head(states)[None].unbind(-1))
    return start_end_loss(scores, torch.ones(1, len(states)), torch.tensor([[s, e]]))[0]


def pointer_loss(answer: Any) -> None:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        states, head = 3 * torch.randn(7, 4), nn.Linear(4, 2)
    logits = head(states)
    for s, e in [(2, 4), (5, 5), (0, 0)]:
        wanted = _pointer_loss(states, head, s, e)

        def picked(table: Tensor, s: int = s, e: int = e) -> Tensor:
            return -(table[s, 0] + table[e, 1]) / 2

        mistakes = {
            "That is the sum of the two losses. Take their mean.": 2 * wanted,
            "Each softmax goes over the T positions, not the 2 columns.": picked(
                logits.log_softmax(1)
            ),
            "Column 0 is for the start, and column 1 for the end.": picked(
                logits.log_softmax(0).flip(1)
            ),
            "The loss needs the logarithm of each probability.": picked(logits.softmax(0)),
            "cross_entropy takes logits, not probabilities.": picked(
                logits.softmax(0).log_softmax(0)
            ),
            "Return a scalar: a tensor with no axes.": wanted[None],
            "A loss is minus the log-probability.": -wanted,
        }
        got = answer(states, head, s, e)
        compare(got, wanted, f"The answer ({s}, {e})", mistakes)
        expect(getattr(got, "requires_grad", False), "Return a tensor, so that it has a gradient.")


def _best_span(start: Tensor, end: Tensor, max_length: int, shortest: int = 1) -> Span:
    n = len(start)
    spans = [(s, e) for s in range(n) for e in range(s + shortest - 1, min(n, s + max_length))]
    return max(spans, key=lambda span: float(start[span[0]] + end[span[1]]), default=(0, 0))


def best_span(answer: Any) -> None:
    cases = [
        ([2, 0, 0, 3, 0], [0, 3, 0, 0, 1], 5),
        ([5, 0, 0, 1, 0, 0], [0, 0, 1, 2, 0, 5.5], 3),
        ([0, 4, 0, 0], [0, 4, 1, 0], 3),
        ([4, 0, 0, 0], [0, 1, 2, 3], 3),
        ([-9, -8, -7, -1], [-5, -6, -7, -2], 2),
    ]
    for starts, ends, limit in cases:
        start, end = torch.tensor(starts).float(), torch.tensor(ends).float()
        s, e = wanted = _best_span(start, end, limit)
        backwards = (int(start.argmax()), int(end.argmax()))
        mistakes = {
            "That span is longer than max_length.": _best_span(start, end, 99),
            "It ends before it starts.": backwards if backwards[0] > backwards[1] else wanted,
            "A span (s, e) has e - s + 1 pieces, so that is too long.": _best_span(
                start, end, limit + 1
            ),
            "A span may be one piece, with s == e.": _best_span(start, end, limit, shortest=2),
            "A span may have exactly max_length pieces.": _best_span(start, end, limit - 1),
            "e is inclusive.": (s, e + 1),
            "Scores can all be negative, so 0 is no floor.": (0, 0) if max(starts) < 0 else wanted,
            "The best span need not begin at the best start.": (
                backwards[0],
                backwards[0] + int(end[backwards[0] :][:limit].argmax()),
            ),
        }
        call = f"best_span({starts}, {ends}, {limit})"
        compare(read_only(answer)(start, end, limit), wanted, call, mistakes)


def make_windows(answer: Any) -> None:
    for n, size, step in [(11, 5, 2), (12, 5, 2), (3, 5, 2), (10, 5, 5), (6, 5, 1)]:
        wanted = cut_windows(n, size, step)
        mistakes = {
            "Stop at the first window that reaches the end.": [
                (start, min(start + size, n)) for start in range(0, n, step)
            ],
            "The last pieces are in no window.": wanted[:-1],
            "The last window stops at the end of the text.": [(a, a + size) for a, _ in wanted],
            "`step` is the distance between starts, not the overlap.": cut_windows(
                n, size, size - step or size
            ),
        }
        compare(answer(n, size, step), wanted, f"make_windows({n}, {size}, {step})", mistakes)


def _window_label(window: Window, answer: Span, before: int) -> Span:
    (start, stop), (s, e) = window, answer
    return (s - start + before, e - start + before) if start <= s and e < stop else (0, 0)


def window_label(answer: Any) -> None:
    window, spans = (10, 20), [(12, 14), (10, 19), (2, 4), (18, 23), (8, 11), (19, 20)]
    for before, (s, e) in product((6, 9), spans):
        wanted, shift = _window_label(window, (s, e), before), before - 10
        if wanted == (0, 0):
            whole = "The window must hold the whole answer, and piece `stop` is outside it."
            mistakes = {
                whole: (s + shift, e + shift),
                "A clipped answer is a wrong answer.": (max(s, 10) + shift, min(e, 19) + shift),
            }
        else:
            mistakes = {
                "`before` tokens stand in front of the window.": (s - 10, e - 10),
                "Count from the window's start, not the passage's.": (s + before, e + before),
                "The window's first and last pieces are inside it.": (0, 0),
            }
        call = f"window_label({window}, {(s, e)}, {before})"
        compare(answer(window, (s, e), before), wanted, call, mistakes)


EXERCISES = {c.__name__: c for c in (pointer_loss, best_span, make_windows, window_label)}
READY_MADE = {
    "pointer_loss": _pointer_loss,
    "best_span": _best_span,
    "make_windows": cut_windows,
    "window_label": _window_label,
}
