"""Lesson 25."""

from typing import Any

import torch
from torch import Tensor

from spanbert_lite.course.checks.modules import (
    expect_output,
    linear,
    linear_shapes,
    randomised,
)
from spanbert_lite.course.exercises import compare, expect, read_only
from spanbert_lite.heads import bilinear
from spanbert_lite.metrics import docred
from spanbert_lite.metrics.labels import f1_of


def mean_of_means(states: Tensor, mentions: list[tuple[int, int]]) -> Tensor:
    return bilinear.entity_states(states, torch.tensor([(0, s, e) for s, e in mentions]), 1)[0]


def entity_vector(answer: Any) -> None:
    states, mentions = torch.tensor([[t, t * t] for t in range(7)]).float(), [(0, 3), (5, 6)]
    mistakes = {
        "Ends are inclusive.": mean_of_means(states, [(0, 2), (5, 5)]),
        "Average each mention first, or a long one outweighs a short one.": (
            states[[0, 1, 2, 3, 5, 6]].mean(0)
        ),
        "Take the mean of the mentions, not their sum.": 2 * mean_of_means(states, mentions),
    }
    call = f"entity_vector, for the states {states.tolist()} and the mentions {mentions},"
    compare(read_only(answer)(states, mentions), mean_of_means(states, mentions), call, mistakes)
    _expect_gradient(answer(states.requires_grad_(), mentions))


def _expect_gradient(got: Any) -> None:
    expect(getattr(got, "requires_grad", False), "Stay in tensors, or there is no gradient.")


def pair_scorer(answer: Any) -> None:
    module = answer(6, 4, 5)
    shapes = linear_shapes("project", 6, 4) | {"weight": (5, 4, 4), "bias": (5,)}
    weights = randomised(module, shapes, "a hidden size of 6, a size of 4 and 5 relations")
    entities = torch.randn(3, 6)
    x = linear(weights, "project", entities)
    wanted = torch.einsum("hi,rij,tj->htr", x, weights["weight"], x) + weights["bias"]
    mistakes = {
        "The head entity is the first axis, and stands left of the matrix.": wanted.transpose(0, 1),
        "Add the bias.": wanted - weights["bias"],
        "Return the logits, with no sigmoid.": wanted.sigmoid(),
    }
    expect_output(module, module(entities), wanted, mistakes)


def ignoring(gold: set[Any], predicted: set[Any], seen: set[Any]) -> float:
    return docred.score(gold, predicted, seen.__contains__)["ign_f1"] / 100


def ign_f1(answer: Any) -> None:
    for sides in [("abcdefg", "abcdxyz", "aefx"), ("ab", "a", "a"), ("ab", "", ""), ("a", "b", "")]:
        gold, predicted, seen = map(set, sides)
        right, new = len(gold & predicted), len(gold & predicted - seen)
        mistakes = {
            "That is plain F1.": ignoring(gold, predicted, set()),
            "Recall is unchanged: a seen fact still counts there.": (
                f1_of(new / max(1, len(predicted) - right + new), new / len(gold))
            ),
            "Recall is unchanged: divide all correct facts by all gold ones.": (
                f1_of(new / max(1, len(predicted) - right + new), new / max(1, len(gold - seen)))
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
        wanted = ignoring(gold, predicted, seen)
        compare(answer(gold, predicted, seen), wanted, call.format(*sides), mistakes)


def soft_counts(cosines: Tensor, mu: Tensor, sigma: float) -> Tensor:
    return (-0.5 * ((cosines[..., None] - mu) / sigma) ** 2).exp().sum(-2).clamp(min=1e-10).log()


def kernel_features(answer: Any) -> None:
    row = torch.tensor([0.9, 0.5, 0.6])
    for cosines, centres in [(row, [0.9, 0.5]), (row, [-1.0, 0.5]), (torch.rand(2, 4, 3), [0.7])]:
        mu = torch.tensor(centres)
        wanted = soft_counts(cosines, mu, 0.1)
        mistakes = {
            "Take the logarithm of each count.": wanted.exp(),
            "Divide by 2σ², not by σ².": soft_counts(cosines, mu, 0.1 / 2**0.5),
            "Sum over the tokens: it is a count, not a mean.": wanted - torch.tensor(3).log(),
            "The log of 0 is -inf. Clamp the count first.": wanted.where(wanted > -23, -torch.inf),
            "The count was not clamped.": (
                (-50 * (cosines[..., None] - mu) ** 2).exp().sum(-2).log()
            ),
        }
        call = f"kernel_features, for cosines of shape {tuple(cosines.shape)} and mu={centres},"
        compare(read_only(answer)(cosines, mu, 0.1), wanted, call, mistakes)
    _expect_gradient(answer(row.requires_grad_(), mu, 0.1))


def verdict(answer: Any) -> None:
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
    _expect_gradient(answer(logits, scores.requires_grad_()))


EXERCISES = {
    "entity_vector": entity_vector,
    "PairScorer": pair_scorer,
    "ign_f1": ign_f1,
    "kernel_features": kernel_features,
    "verdict": verdict,
}
