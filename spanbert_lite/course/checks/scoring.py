"""Lesson 10."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from spanbert_lite.course.exercises import compare, expect, read_only
from spanbert_lite.metrics import squad


def answer_words(answer: Any) -> None:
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
        compare(answer(text), wanted, f"answer_words({text!r})", mistakes)


def _word_f1(predicted: list[str], reference: list[str]) -> float:
    return squad.token_f1(" ".join(predicted), " ".join(reference))


def word_f1(answer: Any) -> None:
    pairs = [
        ("engineer oda fenwright", "oda fenwright"),
        ("oil", "whale oil"),
        ("salt and wool and fish", "salt and fish and"),
        ("fog fog fog", "thick fog"),
        ("peat", "whale oil"),
        ("", "whale oil"),
    ]
    for predicted, reference in ((a.split(), b.split()) for a, b in pairs):
        wanted, total = _word_f1(predicted, reference), len(predicted) + len(reference)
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
        call = f"word_f1({predicted}, {reference})"
        compare(read_only(answer)(predicted, reference), wanted, call, mistakes)
    for predicted in (["oil"], []):  # a reference such as "The" has no words left
        compare(answer(predicted, []), 0, f"With no word in common, word_f1({predicted}, [])")


def _null_margin(nulls: Sequence[float], spans: Sequence[float]) -> float:
    return min(nulls) - max(spans)


def null_margin(answer: Any) -> None:
    for nulls, spans in [
        ([9.0, 1.0, 8.0], [-2.0, 7.0, 0.5]),
        ([2.0, 3.0, 9.0], [1.0, 5.0, 0.0]),
        ([4.0], [1.0]),
    ]:
        wanted = _null_margin(nulls, spans)
        mistakes = {
            "The sign is wrong: a high margin means no answer.": -wanted,
            "Most windows lack the answer, so take the lowest null score.": max(nulls) - max(spans),
            "The lowest null and the best span may be in different windows.": min(
                null - span for null, span in zip(nulls, spans, strict=True)
            ),
        }
        compare(answer(nulls, spans), wanted, f"null_margin({nulls}, {spans})", mistakes)


def _total(threshold: float, margins: Any, if_answered: Any, if_abstained: Any) -> float:
    return float(np.where(np.array(margins) > threshold, if_abstained, if_answered).sum())


def _tune_threshold(margins: Any, if_answered: Any, if_abstained: Any) -> float:
    candidates = [-math.inf, *sorted(margins)]
    return max(candidates, key=lambda tau: _total(tau, margins, if_answered, if_abstained))


def tune_threshold(answer: Any) -> None:
    cases: dict[str, Any] = {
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
    for advice, lists in cases.items():
        got, call = read_only(answer)(*map(np.array, lists)), f"tune_threshold{lists}"
        expect(isinstance(got, Real), f"{call} should give one number, the threshold.")
        reached, best = _total(got, *lists), _total(_tune_threshold(*lists), *lists)
        if got in (best, best / len(lists[0])) and got not in lists[0]:
            advice = "Return the threshold, not its score."
        expect(
            reached == best,
            f"{call} gave {got:g}, which scores {reached:g} where {best:g} is possible. {advice}",
        )


EXERCISES = {c.__name__: c for c in (answer_words, word_f1, null_margin, tune_threshold)}
