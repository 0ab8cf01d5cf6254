"""Lesson 14."""

from collections import Counter
from typing import Any

import numpy as np

from spanbert_lite.course.exercises import compare, expect, expect_repeatable, read_only, same

Span = tuple[int, int]


def split_by_document(answer: Any) -> None:
    documents = [name for name in "abcdefghijkl" for _ in range(3)] + list("cba")
    rng = np.random.default_rng(0)
    splits = [read_only(lambda given: answer(given, rng))(documents) for _ in range(5)]
    for parts in splits:
        is_listed = isinstance(parts, list | np.ndarray) and len(parts) == len(documents)
        expect(is_listed, "Return a list with one part for each example, not for each document.")
        pairs = set(zip(documents, parts, strict=True))
        expect(len(pairs) == 12, "A document is in two parts. Deal documents, not examples.")
        counts = dict(Counter(part for _, part in pairs))
        expect(
            counts == {"train": 6, "validation": 3, "test": 3},
            f"Of 12 documents, 6 should be train, 3 validation and 3 test, but yours are {counts}.",
        )
    few = set(answer(list("abc"), rng))
    expect(len(few) == 3, "With three documents, each part needs one. Deal to training last.")
    is_shuffled = len({*map(tuple, splits)}) > 1
    expect(is_shuffled, "Shuffle the documents: a file is often in order of topic.")
    expect_repeatable(lambda rng: answer(documents, rng))
    renamed = [f"{name}." for name in documents]  # they sort alike, but a set holds them otherwise
    deals = [
        list(answer(names, np.random.default_rng(seed)))
        for seed in (0, 1)
        for names in (documents, renamed)
    ]
    reason = "The order of a set changes each time that Python starts, and so would your split."
    expect(deals[::2] == deals[1::2], f"{reason} Sort it before you shuffle.")


def _lead(documents: Any) -> float:
    totals = np.sum(documents, axis=0)
    return totals[0] / totals[1]


def bootstrap_interval(answer: Any) -> None:
    rng = np.random.default_rng(0)
    documents = np.stack([rng.normal(30, 40, 30), rng.integers(1, 9, 30)], axis=1)
    drawn = [_lead(documents[rng.integers(30, size=30)]) for _ in range(8000)]
    low, high = np.percentile(drawn, [2.5, 97.5])

    def statistic(sample: Any) -> float:
        expect(isinstance(sample, np.ndarray), "Give statistic an array: documents[indices].")
        expect(sample.shape == (30, 2), "Each sample has as many documents as there are.")
        return _lead(sample)

    got = read_only(lambda given: answer(given, statistic, np.random.default_rng(1)))(documents)
    expect(np.shape(got) == (2,), "Return two numbers, (low, high).")
    width = (got[1] - got[0]) / (high - low)
    told = f"It gave {got[0]:.1f} to {got[1]:.1f}, and should give about {low:.1f} to {high:.1f}."
    expect(abs(width) > 1e-6, f"{told} Draw with replacement, or each sample is the whole set.")
    expect(got[1] > low, f"{told} `np.percentile` counts from 0 to 100.")
    is_close = 0.91 < width < 1.1 and abs(got[0] - low) < 0.1 * (high - low)
    expect(is_close, f"{told} Take 2,000 samples, and their percentiles 2.5 and 97.5.")
    again = answer(documents, statistic, np.random.default_rng(1))
    expect(same(again, got), "The same `rng` gave two results. Draw only from it.")


def kind_of(gold: Span, found: Span) -> str:
    (a, b), (start, end) = gold, found
    if end <= a or b <= start:
        return "elsewhere"
    if start <= a and b <= end:
        return "too long"
    return "too short" if a <= start and end <= b else "shifted"


def miss_kind(answer: Any) -> None:
    mistakes: dict[str, str]
    for found in [(start, end) for start in range(0, 30, 5) for end in range(start + 5, 35, 5)]:
        if found != (10, 20):
            wanted, mistakes = kind_of((10, 20), found), {}
            if found[0] == 20 or found[1] == 10:
                mistakes["Ends are exclusive, so spans that touch share nothing."] = "shifted"
            elif wanted == "too long":
                mistakes["It holds all of the label, though they share an end."] = "shifted"
            elif wanted == "too short":
                mistakes["It lies inside the label, though they share an end."] = "shifted"
            mistakes = mistakes if {10, 20} & {*found} else {}
            compare(answer((10, 20), found), wanted, f"miss_kind((10, 20), {found})", mistakes)


EXERCISES = {c.__name__: c for c in (split_by_document, miss_kind, bootstrap_interval)}
