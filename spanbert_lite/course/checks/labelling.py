"""Lesson 21."""

from typing import Any

import numpy as np

from spanbert_lite.course.exercises import compare, read_only
from spanbert_lite.metrics import relations
from spanbert_lite.text.windows import trimmed_lengths


def marked(words: list[str], subject: Any, object: Any) -> list[str]:
    opens, closes = {subject[0]: "<S>", object[0]: "<O>"}, {subject[1]: "</S>", object[1]: "</O>"}
    around = ((opens.get(k), word, closes.get(k)) for k, word in enumerate(words))
    return [token for tokens in around for token in tokens if token]


def mark_entities(answer: Any) -> None:
    words = ["thick", "fog", "caused", "the", "wreck"]
    for s, o in [((0, 1), (3, 4)), ((4, 4), (1, 1)), ((1, 1), (2, 2))]:
        mistakes = {
            "<S> goes round the subject, even when it comes second.": marked(words, o, s),
            "A span's end is inclusive: close it after that word.": marked(
                words, (s[0], s[1] - 1), (o[0], o[1] - 1)
            ),
        }
        call = f"mark_entities({words}, {s}, {o})"
        compare(read_only(answer)(words, s, o), marked(words, s, o), call, mistakes)


def _micro_f1(gold: list[str], predicted: list[str], negative: str) -> float:
    return relations.score(gold, predicted, negative)["f1"] / 100


def micro_f1(answer: Any) -> None:
    for gold, predicted in [("AAB---", "AB----"), ("AB--", "ABAB"), ("AB", "--"), ("--", "--")]:
        sides = list(gold), list(predicted)
        figures = relations.score(*sides, "-")
        right = sum(map(str.__eq__, *sides))
        found = sum(label != "-" for label in gold + predicted)
        mistakes = {
            "That is accuracy. The negative label earns nothing.": figures["accuracy"] / 100,
            "A right negative is no hit: count only right relations.": 2 * right / (found or 1),
            "Give a share from 0 to 1.": figures["f1"],
            "Use the harmonic mean.": (figures["precision"] + figures["recall"]) / 200,
        }
        call = f"micro_f1({sides[0]}, {sides[1]}, '-')"
        compare(answer(*sides, "-"), figures["f1"] / 100, call, mistakes)


def count_pairs(gold: list[str], predicted: list[str], labels: list[str]) -> np.ndarray:
    pairs = list(zip(gold, predicted, strict=True))
    return np.array([[pairs.count((g, p)) for p in labels] for g in labels])


def confusion(answer: Any) -> None:
    gold, predicted, labels = list("bbbaac"), list("aabaca"), list("bac")
    wanted = count_pairs(gold, predicted, labels)
    mistakes = {
        "Rows are gold labels, and columns are predictions.": wanted.T,
        "A pair that occurs twice counts twice.": wanted.clip(max=1),
        "Keep the order of `labels`.": count_pairs(gold, predicted, sorted(labels)),
    }
    call = f"confusion({gold}, {predicted}, {labels})"
    compare(np.asarray(answer(gold, predicted, labels)).tolist(), wanted.tolist(), call, mistakes)


def framed(a: list[str], b: list[str], length: int) -> tuple[list[str], list[int]]:
    first, second = trimmed_lengths(len(a), len(b), length - 3)
    tokens = ["[CLS]", *a[:first], "[SEP]", *b[:second], "[SEP]"]
    return tokens, [0] * (first + 2) + [1] * (second + 1)


def pair_input(answer: Any) -> None:
    for first, second, length in [("ab", "xy", 9), ("abcdef", "xy", 8), ("abc", "uvwxyz", 8)]:
        a, b = list(first), list(second)
        tokens, segments = wanted = framed(a, b, length)
        early = [*segments[1:], 1]
        mistakes = {
            "The first [SEP] still belongs to segment 0.": (tokens, early),
            "[CLS] and both [SEP] count towards the length.": framed(a, b, length + 3),
            "Trim the longer text, whichever it is.": framed(
                a, b[: max(0, length - 3 - len(a))], length
            ),
        }
        kept_b, kept_a = trimmed_lengths(len(b), len(a), length - 3)
        mistakes["At a tie, take the piece from `b`."] = framed(a[:kept_a], b[:kept_b], length)
        call = f"pair_input({a}, {b}, {length})"
        compare(read_only(answer)(a, b, length), wanted, call, mistakes)


EXERCISES = {check.__name__: check for check in (mark_entities, micro_f1, confusion, pair_input)}
READY_MADE = {
    "mark_entities": marked,
    "micro_f1": _micro_f1,
    "confusion": count_pairs,
    "pair_input": framed,
}
