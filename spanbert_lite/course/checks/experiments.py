"""Checks on experiments: data splits, confidence intervals and error analysis (lessons 13, 14)."""

from collections import Counter
from typing import Any

import numpy as np
from scipy import stats

from spanbert_lite.course.checks.common import (
    Span,
    compare,
    expect,
    expect_repeatable,
    expect_result,
    read_only,
    same,
)


def check_without_leaks(answer: Any) -> None:
    texts = ["Salt is mined .", "Fog came in.", "fog  came IN .", "Salt is sold.", "Salt is sold."]
    mistakes = {
        "Ignore case and white space when you compare.": [texts[0], *texts[2:]],
        "Return the texts as they were given.": ["saltismined.", "saltissold.", "saltissold."],
        "Those are the leaks. Return the other texts.": texts[1:3],
        "Repeats inside the corpus are no leak, so keep them.": [texts[0], texts[3]],
    }
    got = read_only(answer)(texts, ["Fog came in.", "Salt"])
    call = f"With the scored texts 'Fog came in.' and 'Salt', {texts}"
    compare(got, [texts[0], *texts[3:]], call, mistakes)
    compare(answer(["tide"], ["T ide"]), [], "without_leaks(['tide'], ['T ide'])")


def check_split_by_document(answer: Any) -> None:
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
    # These names sort in the same order as the others, but a set holds them in a different order.
    renamed = [f"{name}." for name in documents]
    outcomes = [
        list(answer(names, np.random.default_rng(seed)))
        for seed in (0, 1)
        for names in (documents, renamed)
    ]
    reason = "The order of a set changes each time that Python starts, and so would your split."
    expect(outcomes[::2] == outcomes[1::2], f"{reason} Sort it before you shuffle.")


def check_paired_interval(answer: Any) -> None:
    for a, b in [
        ([31.0, 36.0, 35.0], [30.0, 33.0, 30.0]),
        ([1.0, 2.0, 4.0, 0.0], [3.0, 3.0, 4.0, 5.0]),
    ]:
        d, n = np.subtract(a, b), len(a)
        t, sem = stats.t.ppf(0.975, n - 1), stats.sem(d)
        half_widths = {
            "Use the sample's deviation, which divides by n - 1: `ddof=1`.": t * d.std() / n**0.5,
            "Divide the deviation by the square root of n.": t * d.std(ddof=1),
            "A 95% interval leaves 2.5% on each side: take 0.975.": stats.t.ppf(0.95, n - 1) * sem,
            "The second argument of `stats.t.ppf` is n - 1.": stats.t.ppf(0.975, n) * sem,
            "4.3 is for three seeds alone. Get t from `stats.t.ppf`.": 4.3 * sem,
            "1.96 is for many runs. With a few, use t.": 1.96 * sem,
        }
        mistakes = {hint: (d.mean() - w, d.mean() + w) for hint, w in half_widths.items()}
        low, high = wanted = (d.mean() - t * sem, d.mean() + t * sem)
        mistakes["The difference is a - b."] = (-high, -low)
        compare(answer(list(a), list(b)), wanted, f"paired_interval({a}, {b})", mistakes)


def _ratio_of_totals(documents: Any) -> float:
    totals = np.sum(documents, axis=0)
    return totals[0] / totals[1]


def check_bootstrap_interval(answer: Any) -> None:
    rng = np.random.default_rng(0)
    documents = np.stack([rng.normal(30, 40, 30), rng.integers(1, 9, 30)], axis=1)
    drawn = [_ratio_of_totals(documents[rng.integers(30, size=30)]) for _ in range(8000)]
    low, high = np.percentile(drawn, [2.5, 97.5])

    def statistic(sample: Any) -> float:
        expect(isinstance(sample, np.ndarray), "Give statistic an array: documents[indices].")
        expect(sample.shape == (30, 2), "Each sample has as many documents as there are.")
        return _ratio_of_totals(sample)

    got = read_only(lambda given: answer(given, statistic, np.random.default_rng(1)))(documents)
    expect(np.shape(got) == (2,), "Return two numbers, (low, high).")
    width = (got[1] - got[0]) / (high - low)
    gave = f"It gave {got[0]:.1f} to {got[1]:.1f}, and should give about {low:.1f} to {high:.1f}."
    expect(abs(width) > 1e-6, f"{gave} Draw with replacement, or each sample is the whole set.")
    expect(got[1] > low, f"{gave} `np.percentile` counts from 0 to 100.")
    is_close = 0.91 < width < 1.1 and abs(got[0] - low) < 0.1 * (high - low)
    expect(is_close, f"{gave} Take 2,000 samples, and their percentiles 2.5 and 97.5.")
    again = answer(documents, statistic, np.random.default_rng(1))
    expect(same(again, got), "The same `rng` gave two results. Draw only from it.")


def _miss_kind(gold: Span, found: Span) -> str:
    """Say how a predicted span misses the gold one. Both are [start, end) in characters."""
    (a, b), (start, end) = gold, found
    if end <= a or b <= start:
        return "elsewhere"
    if start <= a and b <= end:
        return "too long"
    return "too short" if a <= start and end <= b else "shifted"


def check_miss_kind(answer: Any) -> None:
    gold = (10, 20)
    hints = {  # for a span that has an end in common with the gold span, and was called "shifted"
        "elsewhere": "Ends are exclusive, so spans that touch share nothing.",
        "too long": "It holds all of the label, though they share an end.",
        "too short": "It lies inside the label, though they share an end.",
    }
    for found in [(start, end) for start in range(0, 30, 5) for end in range(start + 5, 35, 5)]:
        if found != gold:
            wanted = _miss_kind(gold, found)
            mistakes = {hints[wanted]: "shifted"} if set(gold) & set(found) else {}
            expect_result(answer, [gold, found], wanted, mistakes)
