"""Lesson 18."""

from collections import Counter
from typing import Any

import numpy as np

from spanbert_lite.course.exercises import compare, expect, expect_repeatable, read_only

Span = tuple[int, int]


def by_document(documents: list[str], rng: np.random.Generator) -> list[str]:
    names = rng.permutation(sorted(set(documents))).tolist()
    parts = {name: ("dev", "test", "train", "train")[k % 4] for k, name in enumerate(names)}
    return [parts[name] for name in documents]


def split_by_document(answer: Any) -> None:
    documents = [name for name in "abcdefghijkl" for _ in range(3)] + list("cba")
    rng = np.random.default_rng(0)
    splits = [read_only(lambda given: answer(given, rng))(documents) for _ in range(5)]
    for parts in splits:
        is_listed = isinstance(parts, list | np.ndarray) and len(parts) == len(documents)
        expect(is_listed, "Return a list with one part for each question, not for each document.")
        pairs = set(zip(documents, parts, strict=True))
        expect(len(pairs) == 12, "A document is in two parts. Deal documents, not questions.")
        counts = dict(Counter(part for _, part in pairs))
        expect(
            counts == {"train": 6, "dev": 3, "test": 3},
            f"Of 12 documents, 6 should be train, 3 dev and 3 test, but yours are {counts}.",
        )
    is_shuffled = len({*map(tuple, splits)}) > 1
    expect(is_shuffled, "Shuffle the documents: a file is often in order of topic.")
    expect_repeatable(lambda rng: answer(documents, rng))
    renamed = [f"{name}." for name in documents]  # they sort alike, but a set holds them otherwise
    deals = [
        list(answer(names, np.random.default_rng(seed)))
        for seed in (0, 1)
        for names in (documents, renamed)
    ]
    cure = "The order of a set changes each time that Python starts, and so would your split."
    expect(deals[::2] == deals[1::2], f"{cure} Sort it before you shuffle.")


def resampled(
    differences: np.ndarray, documents: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    groups = [differences[documents == name] for name in np.unique(documents)]
    drawn = rng.integers(len(groups), size=(2000, len(groups)))
    sums, sizes = (np.array([f(group) for group in groups]) for f in (np.sum, np.size))
    low, high = np.percentile(sums[drawn].sum(1) / sizes[drawn].sum(1), [2.5, 97.5])
    return float(low), float(high)


def lead_interval(answer: Any) -> None:
    rng, sizes = np.random.default_rng(0), [40] * 15 + [4] * 15
    documents = np.repeat(np.arange(30), sizes)
    differences = np.repeat(rng.normal(0, 5, 30) + np.repeat([0, 9], 15), sizes)
    low, high = resampled(differences, documents, rng)
    got = read_only(lambda *arrays: answer(*arrays, rng))(differences, documents)
    expect(np.shape(got) == (2,), "Return two numbers, (low, high).")
    width, shift = (got[1] - got[0]) / (high - low), np.mean(got) - (low + high) / 2
    told = f"It gave {got[0]:.1f} to {got[1]:.1f}, and should give about {low:.1f} to {high:.1f}."
    expect(width > 0.01, f"{told} Draw with replacement, or each draw is the whole set.")
    expect(got[1] > (low + high) / 2, f"{told} `np.percentile` counts from 0 to 100.")
    expect(width > 0.5, f"{told} Draw whole documents, not questions.")
    expect(abs(shift) < 1, f"{told} Average the drawn questions, not the documents' means.")
    cure = "A 95% interval runs from percentile 2.5 to 97.5. A document drawn twice counts twice."
    expect(0.9 < width < 1.12, f"{told} {cure}")


def kind_of(gold: Span, found: Span) -> str:
    (a, b), (start, end) = gold, found
    if end <= a or b <= start:
        return "elsewhere"
    if start <= a and b <= end:
        return "too long"
    return "too short" if a <= start and end <= b else "shifted"


def miss_kind(answer: Any) -> None:
    hints = {
        (30, 40): "",
        (5, 25): "",
        (12, 18): "",
        (20, 30): "Ends are exclusive, so spans that touch share nothing.",
        (0, 10): "Ends are exclusive, so spans that touch share nothing.",
        (10, 25): "It holds all of the label, though they start together.",
        (5, 20): "It holds all of the label, though they end together.",
        (10, 15): "It lies inside the label, though they start together.",
        (15, 20): "It lies inside the label, though they end together.",
        (15, 25): "Each has something that the other lacks.",
        (5, 15): "Each has something that the other lacks.",
        (15, 30): "It is longer, but it lacks some of the label.",
        (18, 22): "It is shorter, but it does not lie inside the label.",
    }
    for found, hint in hints.items():
        got = answer((10, 20), found)
        call = f"miss_kind((10, 20), {found})"
        compare(got, kind_of((10, 20), found), call, {hint: got} if got is not None else {})


EXERCISES = {c.__name__: c for c in (split_by_document, lead_interval, miss_kind)}
READY_MADE = {"split_by_document": by_document, "lead_interval": resampled, "miss_kind": kind_of}
