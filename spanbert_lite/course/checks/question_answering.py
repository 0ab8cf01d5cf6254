"""Checks on extractive question answering: the reader, its windows, and the scores of its answers.

These exercises are in lessons 09, 10 and 24. A span (s, e) counts tokens, and e is inclusive.
A window (start, stop) counts tokens too, but `stop` is exclusive.
"""

import math
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import cross_entropy

from spanbert_lite.course.checks.common import (
    Span,
    ToyEncoder,
    compare,
    expect,
    expect_gradient,
    expect_output,
    expect_result,
    expect_whole_numbers,
    linear_shapes,
    read_only,
    set_random_weights,
)
from spanbert_lite.metrics import squad
from spanbert_lite.tasks.qa.decoding import distinct_spans
from spanbert_lite.text.spans import cut_windows


def check_Reader(answer: Any) -> None:
    module = answer(encoder := ToyEncoder(11, 8), 8)
    weights = set_random_weights(module, encoder.shapes | linear_shapes("head", 8, 2), "H = 8")
    ids = torch.tensor([[2, 9, 3, 7, 3], [2, 5, 3, 0, 0], [2, 6, 3, 3, 0]])
    mask, segments = ids > 0, torch.tensor([[0, 0, 0, 1, 1]] * 3)
    result = module(ids, mask, segments)
    expect(isinstance(result, tuple) and len(result) == 2, "Return two tensors: start, end.")
    expect(all(x.shape == (3, 5) for x in result), "start and end must each have the shape (B, T).")
    got, logits = torch.stack(result, -1), weights.linear("head", encoder(ids, mask, segments))
    mistakes = {
        "Column 0 is for the start, and column 1 for the end.": logits.flip(-1)[mask],
        "Give the encoder the segments too.": weights.linear("head", encoder(ids, mask))[mask],
    }
    expect_output(module, got[mask], logits[mask], mistakes)
    expect((got[~mask] <= -1000).all(), "The padding must get no probability. Give it -10,000.")


def check_pointer_loss(answer: Any) -> None:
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
    expect_gradient(got)
    got.backward()
    expect(start.grad is not None and end.grad is not None, "Both pointers need a gradient.")


def _best_span(start: Tensor, end: Tensor, max_length: int, shortest: int = 1) -> Span:
    n = len(start)
    spans = [(s, e) for s in range(n) for e in range(s + shortest - 1, min(n, s + max_length))]
    return max(spans, key=lambda span: float(start[span[0]] + end[span[1]]), default=(0, 0))


def check_best_span(answer: Any) -> None:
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
        best_start, best_end = int(start.argmax()), int(end.argmax())
        greedy_end = best_start + int(end[best_start:][:limit].argmax())
        too_long = _best_span(start, end, limit + 1)
        mistakes = {
            "That span is longer than max_length.": _best_span(start, end, 99),
            "It ends before it starts.": (best_start, best_end)
            if best_start > best_end
            else wanted,
            "A span (s, e) has e - s + 1 tokens, so that is too long.": too_long,
            "A span may be one token, with s == e.": _best_span(start, end, limit, shortest=2),
            "A span may have exactly max_length tokens.": _best_span(start, end, limit - 1),
            "e is inclusive.": (s, e + 1),
            "Scores can all be negative, so 0 is no floor.": (0, 0) if max(starts) < 0 else wanted,
            "The best span need not begin at the best start.": (best_start, greedy_end),
        }
        call = f"best_span({starts}, {ends}, {limit})"
        got = read_only(answer)(start.tolist(), end.tolist(), limit)
        compare(got, wanted, call, mistakes)
        expect_whole_numbers(got)


def check_make_windows(answer: Any) -> None:
    for n, size, stride in [(11, 5, 2), (12, 5, 2), (3, 5, 2), (10, 5, 5), (6, 5, 1)]:
        wanted = cut_windows(n, size, stride)
        from_every_start = [(start, min(start + size, n)) for start in range(0, n, stride)]
        with_that_overlap = cut_windows(n, size, size - stride or size)
        mistakes = {
            "Stop at the first window that reaches the end.": from_every_start,
            "The last tokens are in no window.": wanted[:-1],
            "The last window stops at the end of the text.": [(a, a + size) for a, _ in wanted],
            "`stride` is the distance between starts, not the overlap.": with_that_overlap,
        }
        got = expect_result(answer, [n, size, stride], wanted, mistakes)
        expect_whole_numbers(end for window in got for end in window)


def check_window_label(answer: Any) -> None:
    start, stop, at_cls = 10, 20, (0, 0)
    spans = [(12, 14), (10, 19), (2, 4), (18, 23), (8, 11), (19, 20)]
    spans += [(15, 15), (10, 10), (19, 19), (20, 20), (9, 9)]
    for before, (s, e) in product((6, 9), spans):
        shift = before - start
        wanted = shifted = (s + shift, e + shift)
        if start <= s and e < stop:
            mistakes = {
                "`before` tokens stand in front of the window.": (s - start, e - start),
                "Count from the window's start, not the passage's.": (s + before, e + before),
                "The window holds the whole of this answer, so it should not point at [CLS].": (
                    at_cls
                ),
            }
        else:
            wanted, clipped = at_cls, (max(s, start) + shift, min(e, stop - 1) + shift)
            mistakes = {
                "The window must hold the whole answer, and token `stop` is outside it.": shifted,
                "A clipped answer is a wrong answer.": clipped,
            }
        expect_result(answer, [(start, stop), (s, e), before], wanted, mistakes)


def check_answer_words(answer: Any) -> None:
    cases: dict[str, dict[str, Any]] = {
        "Port  Halden": {
            "Lower-case it.": ["Port", "Halden"],
            "split() with no argument takes any run of spaces.": ["port", "", "halden"],
        },
        "1,140 well-known rocks.": {
            "Delete punctuation; do not make it a space.": ["1", "140", "well", "known", "rocks"],
            "Delete the punctuation.": ["1,140", "well-known", "rocks."],
        },
        "The keeper": {"Drop a, an and the, after lower-casing.": ["the", "keeper"]},
        "a theatre, an anchor": {},
        '"The" end': {"Delete punctuation before you look for articles.": ["the", "end"]},
        "the size of the a sea": {},
        "salt & wool": {"Delete punctuation first, and split afterwards.": ["salt", "", "wool"]},
        "Besançon 1568–1609": {
            "Delete only string.punctuation, not accents.": ["besanon", "15681609"],
            "Delete only string.punctuation, which lacks that dash.": ["besançon", "15681609"],
        },
        "the": {},
    }
    for text, mistakes in cases.items():
        wanted = squad.normalise(text).split()
        mistakes["Return a list of words."] = " ".join(wanted)
        expect_result(answer, [text], wanted, mistakes)


def check_word_f1(answer: Any) -> None:
    pairs = [
        ("engineer oda fenwright", "oda fenwright"),
        ("oil", "whale oil"),
        ("salt and wool and fish", "salt and fish and"),
        ("fog fog fog", "thick fog"),
        ("peat", "whale oil"),
        ("", "whale oil"),
    ]
    for predicted, reference in ((a.split(), b.split()) for a, b in pairs):
        wanted = squad.token_f1(" ".join(predicted), " ".join(reference))
        total = len(predicted) + len(reference)
        precision, recall = (wanted * total / 2 / max(1, len(w)) for w in (predicted, reference))
        as_sets, repeated = len({*predicted} & {*reference}), sum(w in reference for w in predicted)
        mistakes = {
            "That is the precision alone.": precision,
            "That is the recall alone.": recall,
            "F1 is the harmonic mean, not the plain one.": (precision + recall) / 2,
            "A set forgets repeats. A word shared twice counts twice.": 2 * as_sets / total,
            "Each word of the reference can be matched only once.": 2 * repeated / total,
            "Give a share from 0 to 1, not a percentage.": 100 * wanted,
        }
        expect_result(answer, [predicted, reference], wanted, mistakes)
    for predicted in (["oil"], []):  # a reference such as "The" has no words left
        compare(answer(predicted, []), 0, f"With no word in common, word_f1({predicted}, [])")


def check_null_margin(answer: Any) -> None:
    for nulls, spans in [
        ([9.0, 1.0, 8.0], [-2.0, 7.0, 0.5]),
        ([2.0, 3.0, 9.0], [1.0, 5.0, 0.0]),
        ([4.0], [1.0]),
    ]:
        wanted = min(nulls) - max(spans)
        by_window = [null - span for null, span in zip(nulls, spans, strict=True)]
        mistakes = {
            "The sign is wrong: a high margin means no answer.": -wanted,
            "Most windows lack the answer, so take the lowest null score.": max(nulls) - max(spans),
            "The lowest null and the best span may be in different windows.": min(by_window),
        }
        compare(answer(nulls, spans), wanted, f"null_margin({nulls}, {spans})", mistakes)


def _total_score(threshold: float, margins: Any, if_answered: Any, if_abstained: Any) -> float:
    return float(np.where(np.array(margins) > threshold, if_abstained, if_answered).sum())


def check_tune_threshold(answer: Any) -> None:
    cases: dict[str, Any] = {  # each hint has its margins, if_answered and if_abstained
        "Remember that it answers a question whose margin equals the threshold.": (
            [2.0, -3.0, 4.0, -1.0], [0, 1, 0, 0.5], [1, 0, 1, 0],
        ),
        "Never answering is best here. Try -math.inf too.": ([1.0, 2.0], [0, 0.5], [1, 0]),
        "Always answering is best here.": ([5.0, 1.0, 3.0], [1, 0.5, 1], [0, 0, 0]),
        "Questions with equal margins are answered together, or not at all.": (
            [1.0, 2.0, 2.0, 2.0], [1, 1, 0, 0], [0, 0, 1, 1],
        ),
        "The score can fall and then rise again, so try every margin.": (
            [1.0, 2.0, 3.0, 4.0, 5.0], [1, 0, 1, 1, 0], [0, 1, 0, 0, 1],
        ),
    }  # fmt: skip
    for hint, lists in cases.items():
        got, call = read_only(answer)(*map(np.array, lists)), f"tune_threshold{lists}"
        expect(isinstance(got, Real), f"{call} should give one number, the threshold.")
        margins, reached = lists[0], _total_score(got, *lists)
        best = max(_total_score(threshold, *lists) for threshold in [-math.inf, *margins])
        if got in (best, best / len(margins)) and got not in margins:
            hint = "Return the threshold, not its score."
        expect(
            reached == best,
            f"{call} gave {got:g}, which scores {reached:g} where {best:g} is possible. {hint}",
        )


def check_answer_f1(answer: Any) -> None:
    for rows in ([[0.9, 0.8], [0.7, 0.0]], [[0.2, 1.0, 0.0]], [[0.5], [1.0]]):
        f1 = np.array(rows)
        best = f1[linear_sum_assignment(f1, maximize=True)].sum()
        worst, count = f1[linear_sum_assignment(f1)].sum(), max(f1.shape)
        mistakes = {
            "Divide by the larger of the two counts.": best / min(f1.shape),
            "Each span may be in only one pair.": f1.max(1).sum() / count,
            "Find the best pairing, whatever the order.": f1.trace() / count,
            "That pairing is the worst. Ask for the maximum.": worst / count,
        }
        expect_result(answer, [f1], best / count, mistakes)


def check_pick_answers(answer: Any) -> None:
    text = "Oda Marsh met Ilse; Oda left"
    cases = [  # the spans as [start, end) in characters, the count, a wrong result, and its hint
        ([(14, 18), (0, 9), (24, 28)], 2, ["Ilse", "Oda Marsh", "left"], "Stop at `count`."),
        ([(0, 9), (4, 13), (14, 18)], 2, ["Oda Marsh", "Marsh met"], "Skip one that overlaps."),
        ([(0, 9), (20, 23), (14, 18)], 2, ["Oda Marsh", "Oda"], "Its text is inside a chosen one."),
        ([(20, 23), (0, 9), (14, 18)], 2, ["Oda", "Oda Marsh"], "Its text holds a chosen one."),
        ([(4, 13), (0, 9), (14, 18)], 2, ["Marsh met", "Oda Marsh"], "It overlaps from the left."),
        (
            [(0, 9), (14, 18), (20, 23), (10, 18), (24, 28)],
            3,
            ["Oda Marsh", "Ilse", "Oda"],
            "Compare with every chosen span.",
        ),
        ([(14, 18), (18, 19)], 2, ["Ilse"], "Ends are exclusive, so these spans do not overlap."),
    ]
    for ranked, count, wrong, hint in cases:
        picked = distinct_spans(text, [(a, b, 0) for a, b in ranked], count)
        wanted = [text[a:b] for a, b, _ in picked]
        expect_result(answer, [text, ranked, count], wanted, {hint: wrong})
