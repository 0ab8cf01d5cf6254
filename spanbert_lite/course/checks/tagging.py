"""Lesson 11."""

from typing import Any

import torch

from spanbert_lite.course.checks.modules import (
    KnownEncoder,
    expect_output,
    known_encoder_shapes,
    linear,
    linear_shapes,
    randomised,
)
from spanbert_lite.course.exercises import compare, expect, expect_whole_numbers, read_only


def spans_to_tags(answer: Any) -> None:
    cases: list[tuple[Any, str, dict[str, str]]] = [
        (
            [(1, 3, "LOC")],
            "O B-LOC I-LOC I-LOC O",
            {
                "e is inclusive.": "O B-LOC I-LOC O O",
                "The first word gets B.": "O I-LOC I-LOC I-LOC O",
            },
        ),
        ([(0, 0, "PER"), (1, 2, "PER"), (4, 4, "ORG")], "B-PER B-PER I-PER O B-ORG", {}),
        ([], "O O", {}),
    ]
    for spans, wanted, wrong in cases:
        n, mistakes = len(wanted.split()), {hint: tags.split() for hint, tags in wrong.items()}
        compare(
            read_only(answer)(spans, n), wanted.split(), f"spans_to_tags({spans}, {n})", mistakes
        )


def tags_to_spans(answer: Any) -> None:
    stray = "An I that cannot continue an entity begins one."
    cases: dict[str, tuple[Any, dict[str, Any]]] = {
        "O B-LOC I-LOC I-LOC O": ([(1, 3, "LOC")], {"e is inclusive.": [(1, 4, "LOC")]}),
        "O B-PER I-PER": ([(1, 2, "PER")], {"The last entity is lost.": []}),
        "B-PER B-PER": (
            [(0, 0, "PER"), (1, 1, "PER")],
            {"A B always begins a new entity.": [(0, 1, "PER")]},
        ),
        "I-PER I-PER O": ([(0, 1, "PER")], {stray: []}),
        "B-PER I-LOC": (
            [(0, 0, "PER"), (1, 1, "LOC")],
            {
                "An I continues only its own type.": [(0, 1, "PER")],
                "An I can continue only its own type.": [(0, 1, "LOC")],
                stray: [(0, 0, "PER")],
            },
        ),
        "B-PER O I-PER": (
            [(0, 0, "PER"), (2, 2, "PER")],
            {"An O ends the entity before it.": [(0, 2, "PER")]},
        ),
        "B-GENE-X I-GENE-X": (
            [(0, 1, "GENE-X")],
            {"The type is all that follows the first hyphen.": [(0, 1, "GENE")]},
        ),
        "I-PER O B-LOC I-LOC B-PER": ([(0, 0, "PER"), (2, 3, "LOC"), (4, 4, "PER")], {}),
        "O O": ([], {}),
    }
    for tags, (wanted, mistakes) in cases.items():
        got = read_only(answer)(tags.split())
        compare(got, wanted, f"tags_to_spans({tags.split()})", mistakes)
        expect(all(isinstance(span, tuple) for span in got), "Each span must be a tuple.")


def first_tokens(answer: Any) -> None:
    cases = [([None, 0, 1, 1, 1, 2, 2, None], [1, 2, 5], [1, 4, 6]), ([None, 0, 0, None], [1], [2])]
    for word_ids, wanted, lasts in cases:
        mistakes = {
            "Those are the last tokens of the words.": lasts,
            "Positions count [CLS] too.": [t - 1 for t in wanted],
            "The word id 0 counts as false. Test for None with `is not None`.": wanted[1:],
            "[SEP] is not a word.": [*wanted, len(word_ids) - 1],
            "[CLS] and [SEP] are not words.": [0, *wanted, len(word_ids) - 1],
        }
        got = read_only(answer)(word_ids)
        compare(got, wanted, f"first_tokens({word_ids})", mistakes)
        expect_whole_numbers(got)


def Tagger(answer: Any) -> None:
    module = answer(encoder := KnownEncoder(11, 8), 8, 5)
    shapes = known_encoder_shapes(11, 8) | linear_shapes("head", 8, 5)
    weights = randomised(module, shapes, "H = 8 and K = 5")
    ids = torch.tensor([[2, 9, 6, 7, 8, 3], [2, 5, 10, 7, 3, 0]])
    firsts = torch.tensor([[1, 2, 4], [1, 3, 0]])
    logits = linear(weights, "head", encoder(ids, ids > 0))
    mistakes = {
        "That has a row for each token. Keep only the words' first tokens.": logits,
        "Each sentence has its own row of firsts.": logits[:, firsts[0]],
        "That takes every sentence's positions from every sentence.": logits[:, firsts],
    }
    wanted = torch.stack([logits[0, firsts[0]], logits[1, firsts[1]]])
    expect_output(module, module(ids, ids > 0, firsts), wanted, mistakes)


def entity_f1(answer: Any) -> None:
    a, b, c = (0, 1, "PER"), (3, 3, "LOC"), (5, 6, "ORG")
    cases: list[tuple[Any, Any, float, dict[str, Any]]] = [
        (
            [[a, b, c]],
            [[a]],
            1 / 2,
            {
                "That is the precision.": 1,
                "That is the recall.": 1 / 3,
                "F1 is the harmonic mean, not the plain one.": 2 / 3,
                "Give a share from 0 to 1.": 50,
            },
        ),
        ([[a], [b]], [[b], [b]], 1 / 2, {"Compare each sentence with its own gold spans.": 2 / 3}),
        (
            [[a, b, c], [a]],
            [[a, b, c], [b]],
            3 / 4,
            {"Add up the counts of all sentences, and then take one F1.": 1 / 2},
        ),
        ([[a]], [[(0, 1, "LOC")]], 0, {"The type must be right too.": 1}),
        ([[a]], [[]], 0, {}),
        ([[]], [[]], 0, {}),
    ]
    for gold, predicted, wanted, mistakes in cases:
        compare(
            read_only(answer)(gold, predicted), wanted, f"entity_f1({gold}, {predicted})", mistakes
        )


EXERCISES = {c.__name__: c for c in (spans_to_tags, tags_to_spans, first_tokens, Tagger, entity_f1)}
