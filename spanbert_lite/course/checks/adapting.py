"""Lesson 13."""

from typing import Any

import numpy as np
from scipy import stats

from spanbert_lite.course.exercises import (
    compare,
    read_only,
)
from spanbert_lite.studies.comparison import interval


def without_leaks(answer: Any) -> None:
    texts = ["Salt is mined .", "Fog came in.", "fog  came IN .", "Salt is sold.", "Salt is sold."]
    mistakes = {
        "Ignore case and white space when you compare.": [texts[0], *texts[2:]],
        "Return the texts as they were given.": ["saltismined.", "saltissold.", "saltissold."],
        "Those are the leaks. Return the other texts.": texts[1:3],
        "Repeats inside the corpus are no leak, so keep them.": [texts[0], texts[3]],
    }
    got = read_only(answer)(texts, ["Fog came in.", "Salt"])
    compare(
        got,
        [texts[0], *texts[3:]],
        f"With the scored texts 'Fog came in.' and 'Salt', {texts}",
        mistakes,
    )
    compare(answer(["tide"], ["T ide"]), [], "without_leaks(['tide'], ['T ide'])")


def split_words(answer: Any) -> None:
    texts = ["the renal failure", "Renal toxin and the toxin", "the renal ward", "hepatic"]

    def tokenize(word: str) -> list[str]:
        return [word] if word.lower() in ("the", "and", "failure", "ward") else [word[:2], word[2:]]

    mistakes = {
        "Leave out the words that are one token.": ["the", "renal"],
        "Put the most frequent first.": ["hepatic", "toxin"],
        "Return the words, without their counts.": [("renal", 3), ("toxin", 2)],
        "Return only the first `count` of them.": ["renal", "toxin", "hepatic"],
        "Lower-case the texts, so that Renal counts as renal.": ["renal", "toxin", "Renal"],
    }
    compare(
        answer(list(texts), tokenize, 2),
        ["renal", "toxin"],
        f"For {texts} and count = 2, it",
        mistakes,
    )
    compare(
        answer(list(texts), tokenize, 9),
        ["renal", "toxin", "hepatic"],
        "With count = 9, it",
        mistakes,
    )


def interval_of_difference(a: Any, b: Any) -> tuple[float, float]:
    return tuple(interval(np.subtract(a, b))["interval"])


def paired_interval(answer: Any) -> None:
    for a, b in [
        ([31.0, 36.0, 35.0], [30.0, 33.0, 30.0]),
        ([1.0, 2.0, 4.0, 0.0], [3.0, 3.0, 4.0, 5.0]),
    ]:
        d, n = np.subtract(a, b), len(a)
        t, sem = stats.t.ppf(0.975, n - 1), stats.sem(d)
        halves = {
            "Use the sample's deviation, which divides by n - 1: `ddof=1`.": t * d.std() / n**0.5,
            "Divide the deviation by the square root of n.": t * d.std(ddof=1),
            "A 95% interval leaves 2.5% on each side: take 0.975.": stats.t.ppf(0.95, n - 1) * sem,
            "The second argument of `stats.t.ppf` is n - 1.": stats.t.ppf(0.975, n) * sem,
            "4.3 is for three seeds alone. Get t from `stats.t.ppf`.": 4.3 * sem,
            "1.96 is for many runs. With a few, use t.": 1.96 * sem,
        }
        mistakes = {text: (d.mean() - half, d.mean() + half) for text, half in halves.items()}
        mistakes["The difference is a - b."] = interval_of_difference(b, a)
        wanted = interval_of_difference(a, b)
        compare(answer(list(a), list(b)), wanted, f"paired_interval({a}, {b})", mistakes)


EXERCISES = {check.__name__: check for check in (without_leaks, split_words, paired_interval)}
