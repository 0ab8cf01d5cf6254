"""Checks on relations in a sentence (lesson 21) or a document, and on claims (lesson 25).

A span (s, e) counts words, and e is inclusive.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from spanbert_lite.course.checks.common import (
    Span,
    ToyEncoder,
    compare,
    expect_gradient,
    expect_output,
    expect_result,
    linear_shapes,
    read_only,
    set_random_weights,
)
from spanbert_lite.metrics import docred, relations
from spanbert_lite.metrics.labels import f1_of


def _marked(words: list[str], subject: Span, object_: Span) -> list[str]:
    opens, closes = {subject[0]: "<S>", object_[0]: "<O>"}, {subject[1]: "</S>", object_[1]: "</O>"}
    around = ((opens.get(k), word, closes.get(k)) for k, word in enumerate(words))
    return [token for tokens in around for token in tokens if token]


def check_mark_entities(answer: Any) -> None:
    words = ["the", "fog", "caused", "the", "wreck"]
    for s, o in [((0, 1), (3, 4)), ((4, 4), (1, 1)), ((1, 1), (2, 2))]:
        closed_early = _marked(words, (s[0], s[1] - 1), (o[0], o[1] - 1))
        mistakes = {
            "<S> goes round the subject, even when it comes second.": _marked(words, o, s),
            "A span's end is inclusive: close it after that word.": closed_early,
        }
        expect_result(answer, [words, s, o], _marked(words, s, o), mistakes)


def check_RelationClassifier(answer: Any) -> None:
    module = answer(encoder := ToyEncoder(9, 4), 4, 3)
    shapes = encoder.shapes | linear_shapes("pool", 4, 4) | linear_shapes("head", 4, 3)
    weights = set_random_weights(module, shapes, "a hidden size of 4 and 3 labels")
    module.eval()  # in case it has dropout
    ids = torch.tensor([[1, 5, 7, 2, 0], [1, 3, 8, 4, 2]])
    states = module.encoder(ids, ids > 0)

    def logits(x: Tensor, activation: Any = torch.tanh) -> Tensor:
        return weights.linear("head", activation(weights.linear("pool", x)))

    mistakes = {
        "Read [CLS], which is at position 0.": logits(states[:, -1]),
        "Read [CLS] alone, and not every token.": logits(states),
        "Read [CLS], and not the mean of the tokens.": logits(states.mean(1)),
        "Put a tanh between the two layers.": logits(states[:, 0], lambda x: x),
        "Return the logits, with no softmax.": logits(states[:, 0]).softmax(1),
    }
    expect_output(module, module(ids, ids > 0), logits(states[:, 0]), mistakes)


def check_micro_f1(answer: Any) -> None:
    for gold, predicted in [("AAB---", "AB----"), ("AB--", "ABAB"), ("AB", "--"), ("--", "--")]:
        sides = list(gold), list(predicted)
        scores = {name: percent / 100 for name, percent in relations.score(*sides, "-").items()}
        right = sum(g == p for g, p in zip(gold, predicted, strict=True))
        found = sum(label != "-" for label in gold + predicted)
        mistakes = {
            "That equals the accuracy. A right `negative` must earn nothing.": scores["accuracy"],
            "A right negative is no hit: count only right relations.": 2 * right / max(found, 1),
            "Give a share from 0 to 1.": 100 * scores["f1"],
            "Use the harmonic mean.": (scores["precision"] + scores["recall"]) / 2,
        }
        call = f"micro_f1({sides[0]}, {sides[1]}, '-')"
        compare(answer(*sides, "-"), scores["f1"], call, mistakes)


def _count_pairs(gold: list[str], predicted: list[str], labels: list[str]) -> np.ndarray:
    pairs = list(zip(gold, predicted, strict=True))
    return np.array([[pairs.count((g, p)) for p in labels] for g in labels])


def check_confusion(answer: Any) -> None:
    gold, predicted, labels = list("bbbaac"), list("aabaca"), list("bac")
    wanted = _count_pairs(gold, predicted, labels)
    mistakes = {
        "Rows are gold labels, and columns are predictions.": wanted.T,
        "A pair that occurs twice counts twice.": wanted.clip(max=1),
        "Keep the order of `labels`.": _count_pairs(gold, predicted, sorted(labels)),
    }
    call = f"confusion({gold}, {predicted}, {labels})"
    compare(np.asarray(answer(gold, predicted, labels)).tolist(), wanted.tolist(), call, mistakes)


def check_entity_vector(answer: Any) -> None:
    states, mentions = torch.tensor([[t, t * t] for t in range(7)]).float(), [(0, 3), (5, 6)]
    wanted = (states[0:4].mean(0) + states[5:7].mean(0)) / 2
    mean_of_words = states[[0, 1, 2, 3, 5, 6]].mean(0)
    mistakes = {
        "Ends are inclusive.": (states[0:3].mean(0) + states[5:6].mean(0)) / 2,
        "Average each mention first, or a long one outweighs a short one.": mean_of_words,
        "Take the mean of the mentions, not their sum.": 2 * wanted,
    }
    call = f"entity_vector, for the states {states.tolist()} and the mentions {mentions},"
    compare(read_only(answer)(states, mentions), wanted, call, mistakes)
    expect_gradient(answer(states.requires_grad_(), mentions))


def check_PairScorer(answer: Any) -> None:
    module = answer(6, 4, 5)
    shapes = linear_shapes("project", 6, 4) | {"weight": (5, 4, 4), "bias": (5,)}
    weights = set_random_weights(module, shapes, "a hidden size of 6, a size of 4 and 5 relations")
    entities = torch.randn(3, 6)
    x = weights.linear("project", entities)
    wanted = torch.einsum("hi,rij,tj->htr", x, weights["weight"], x) + weights["bias"]
    mistakes = {
        "The head entity is the first axis, and stands left of the matrix.": wanted.transpose(0, 1),
        "Add the bias.": wanted - weights["bias"],
        "Return the logits, with no sigmoid.": wanted.sigmoid(),
    }
    expect_output(module, module(entities), wanted, mistakes)


def _ign_f1(gold: set[Any], predicted: set[Any], seen: set[Any]) -> float:
    return docred.score(gold, predicted, seen.__contains__)["ign_f1"] / 100


def check_ign_f1(answer: Any) -> None:
    for sides in [("abcdefg", "abcdxyz", "aefx"), ("ab", "a", "a"), ("ab", "", ""), ("a", "b", "")]:
        gold, predicted, seen = map(set, sides)
        right, new = len(gold & predicted), len(gold & predicted - seen)
        precision = new / max(1, len(predicted) - right + new)
        mistakes = {
            "That is plain F1.": _ign_f1(gold, predicted, set()),
            "Recall is unchanged: a seen fact still counts there.": f1_of(
                precision, new / len(gold)
            ),
            "Recall is unchanged: divide all correct facts by all gold ones.": (
                f1_of(precision, new / max(1, len(gold - seen)))
            ),
            **{
                f"c counts the facts that are seen and correct, not all seen {kind} ones.": f1_of(
                    (right - len(side & seen)) / max(1, len(predicted) - len(side & seen)),
                    right / len(gold),
                )
                for kind, side in {"predicted": predicted, "gold": gold}.items()
            },
            "A wrong prediction still counts against precision, even if it was seen.": (
                f1_of(new / max(1, len(predicted - seen)), right / len(gold))
            ),
        }
        call = "ign_f1, for gold {!r}, predicted {!r} and seen {!r} (a letter is a fact),"
        wanted = _ign_f1(gold, predicted, seen)
        compare(answer(gold, predicted, seen), wanted, call.format(*sides), mistakes)


def _log_counts(cosines: Tensor, mu: Tensor, sigma: float, least: float = 1e-10) -> Tensor:
    return (-0.5 * ((cosines[..., None] - mu) / sigma) ** 2).exp().sum(-2).clamp(min=least).log()


def check_kernel_features(answer: Any) -> None:
    row = torch.tensor([0.9, 0.5, 0.6])
    for cosines, centres in [(row, [0.9, 0.5]), (row, [-1.0, 0.5]), (torch.rand(2, 4, 3), [0.7])]:
        mu = torch.tensor(centres)
        wanted = _log_counts(cosines, mu, 0.1)
        mistakes = {
            "Take the logarithm of each count.": wanted.exp(),
            "Divide by 2σ², not by σ².": _log_counts(cosines, mu, 0.1 / 2**0.5),
            "Sum over the tokens: it is a count, not a mean.": wanted - torch.tensor(3).log(),
            "The log of 0 is -inf. Clamp the count first.": wanted.where(wanted > -23, -torch.inf),
            "The count was not clamped.": _log_counts(cosines, mu, 0.1, least=0),
        }
        call = f"kernel_features, for cosines of shape {tuple(cosines.shape)} and mu={centres},"
        compare(read_only(answer)(cosines, mu, 0.1), wanted, call, mistakes)
    expect_gradient(answer(row.requires_grad_(), mu, 0.1))


def check_verdict(answer: Any) -> None:
    logits, scores = 2 * torch.randn(2, 4, 3), torch.randn(2, 4)

    def mixed(weights: Tensor, values: Tensor) -> Tensor:
        return (weights[..., None] * values).sum(1)

    pi, node_p = scores.softmax(1), logits.softmax(2)
    mistakes = {
        "Mix the nodes' probabilities, not their logits.": mixed(pi, logits).softmax(1),
        "Weigh the nodes by π.": node_p.mean(1),
        "π is the softmax of the scores.": mixed(scores, node_p),
        "The softmax for π is over the nodes.": mixed(scores.softmax(0), node_p),
        "A node's softmax is over its labels.": mixed(pi, logits.softmax(1)),
    }
    compare(read_only(answer)(logits, scores), mixed(pi, node_p), "verdict", mistakes)
    expect_gradient(answer(logits, scores.requires_grad_()))
