"""Lesson 25."""

from typing import Any

import torch
from torch import Tensor

from spanbert_lite.course.exercises import compare, read_only
from spanbert_lite.heads import bilinear, kgat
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


def ignoring(gold: set[Any], predicted: set[Any], seen: set[Any]) -> float:
    return docred.score(gold, predicted, seen.__contains__)["ign_f1"] / 100


def ign_f1(answer: Any) -> None:
    for sides in [("abcdefg", "abcdxyz", "aefx"), ("ab", "a", "a"), ("ab", "", "")]:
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


def soft_counts(cosines: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return (-0.5 * ((cosines[:, None] - mu) / sigma) ** 2).exp().sum(0).clamp(min=1e-10).log()


def kernel_features(answer: Any) -> None:
    cosines, kernels = torch.tensor([0.9, 0.5, 0.6]), (kgat.MU[[1, 5]], kgat.SIGMA[[1, 5]])
    for mu, sigma in (kernels, (kgat.MU[[0, 1]], kgat.SIGMA[[0, 1]])):
        wanted = soft_counts(cosines, mu, sigma)
        mistakes = {
            "Take the logarithm of each count.": wanted.exp(),
            "Divide by 2σ², not by σ².": soft_counts(cosines, mu, sigma / 2**0.5),
            "Sum over the tokens: it is a count, not a mean.": wanted - torch.tensor(3).log(),
            "The log of 0 is -inf. Clamp the count first.": wanted.where(wanted > -23, -torch.inf),
        }
        call = f"kernel_features([0.9, 0.5, 0.6], mu={[round(m, 2) for m in mu.tolist()]}, …)"
        compare(read_only(answer)(cosines, mu, sigma), wanted, call, mistakes)


def mixture(node_logits: Tensor, node_scores: Tensor) -> Tensor:
    return node_scores.softmax(0) @ node_logits.softmax(1)


def verdict(answer: Any) -> None:
    logits, scores = torch.tensor([[4.0, 0.0, 0.0], [0.0, 1.0, 0.0]]), torch.tensor([0.0, 1.0])
    mistakes = {
        "Mix the nodes' probabilities, not their logits.": (scores.softmax(0) @ logits).softmax(0),
        "Weigh the nodes by π.": logits.softmax(1).mean(0),
        "π is the softmax of the scores.": scores @ logits.softmax(1),
        "A node's softmax is over its labels.": scores.softmax(0) @ logits.softmax(0),
    }
    call = f"verdict({logits.tolist()}, {scores.tolist()})"
    compare(read_only(answer)(logits, scores), mixture(logits, scores), call, mistakes)


EXERCISES = {c.__name__: c for c in (entity_vector, ign_f1, kernel_features, verdict)}
READY_MADE = {
    "entity_vector": mean_of_means,
    "ign_f1": ignoring,
    "kernel_features": soft_counts,
    "verdict": mixture,
}
