"""Lesson 21."""

from typing import Any

import numpy as np
import torch

from spanbert_lite.course.checks.modules import (
    KnownEncoder,
    expect_output,
    known_encoder_shapes,
    linear,
    linear_shapes,
    randomised,
)
from spanbert_lite.course.exercises import compare, read_only
from spanbert_lite.metrics import relations


def marked(words: list[str], subject: Any, object: Any) -> list[str]:
    opens, closes = {subject[0]: "<S>", object[0]: "<O>"}, {subject[1]: "</S>", object[1]: "</O>"}
    around = ((opens.get(k), word, closes.get(k)) for k, word in enumerate(words))
    return [token for tokens in around for token in tokens if token]


def mark_entities(answer: Any) -> None:
    words = ["the", "fog", "caused", "the", "wreck"]
    for s, o in [((0, 1), (3, 4)), ((4, 4), (1, 1)), ((1, 1), (2, 2))]:
        mistakes = {
            "<S> goes round the subject, even when it comes second.": marked(words, o, s),
            "A span's end is inclusive: close it after that word.": marked(
                words, (s[0], s[1] - 1), (o[0], o[1] - 1)
            ),
        }
        call = f"mark_entities({words}, {s}, {o})"
        compare(read_only(answer)(words, s, o), marked(words, s, o), call, mistakes)


def relation_classifier(answer: Any) -> None:
    module = answer(KnownEncoder(9, 4), 4, 3)
    shapes = known_encoder_shapes(9, 4) | linear_shapes("pool", 4, 4) | linear_shapes("head", 4, 3)
    weights = randomised(module, shapes, "a hidden size of 4 and 3 labels")
    module.eval()  # in case it has dropout
    ids = torch.tensor([[1, 5, 7, 2, 0], [1, 3, 8, 4, 2]])
    states = module.encoder(ids, ids > 0)

    def logits(x: torch.Tensor, activation: Any = torch.tanh) -> torch.Tensor:
        return linear(weights, "head", activation(linear(weights, "pool", x)))

    mistakes = {
        "Read [CLS], which is at position 0.": logits(states[:, -1]),
        "Read [CLS] alone, and not every token.": logits(states),
        "Read [CLS], and not the mean of the tokens.": logits(states.mean(1)),
        "Put a tanh between the two layers.": logits(states[:, 0], lambda x: x),
        "Return the logits, with no softmax.": logits(states[:, 0]).softmax(1),
    }
    expect_output(module, module(ids, ids > 0), logits(states[:, 0]), mistakes)


def micro_f1(answer: Any) -> None:
    for gold, predicted in [("AAB---", "AB----"), ("AB--", "ABAB"), ("AB", "--"), ("--", "--")]:
        sides = list(gold), list(predicted)
        figures = relations.score(*sides, "-")
        right = sum(map(str.__eq__, *sides))
        found = sum(label != "-" for label in gold + predicted)
        mistakes = {
            "That equals the accuracy. A right `negative` must earn nothing.": figures["accuracy"]
            / 100,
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


EXERCISES = {
    "mark_entities": mark_entities,
    "RelationClassifier": relation_classifier,
    "micro_f1": micro_f1,
    "confusion": confusion,
}
