"""Lesson 22."""

from typing import Any

import numpy as np
import torch

from spanbert_lite.course.checks.modules import (
    expect_output,
    linear,
    linear_shapes,
    randomised,
)
from spanbert_lite.course.exercises import compare, expect, read_only
from spanbert_lite.heads import span_ranking
from spanbert_lite.metrics import coreference

Span = tuple[int, int]


def pruned(spans: list[Span], scores: list[float], k: int) -> list[Span]:
    return [spans[i] for i in span_ranking.prune(np.array(spans), np.array(scores), k)]


def prune(answer: Any) -> None:
    cases = [
        ([(4, 4), (0, 0), (2, 2)], [3.0, 2.0, 1.0], 2),
        ([(0, 3), (1, 1), (0, 1), (2, 3)], [4.0, 3.0, 2.0, 1.0], 4),
        ([(0, 1), (1, 2), (3, 3)], [3.0, 2.0, 1.0], 2),
        ([(0, 2), (2, 3), (4, 4)], [2.0, 3.0, 1.0], 3),
        ([(0, 0), (1, 1), (2, 2)], [1.0, -1.0, -2.0], 2),
    ]
    for spans, scores, k in cases:
        best_first = [span for _, span in sorted(zip(scores, spans, strict=True), reverse=True)]
        wanted, apart = pruned(spans, scores, k), list[Span]()
        for s, e in best_first:
            apart += [(s, e)] * all(e < a or b < s for a, b in apart)
        mistakes = {
            "Return them in order of position.": sorted(wanted, key=best_first.index),
            "Take the highest scores first.": pruned(spans, [-x for x in scores], k),
            "Stop once k are kept.": pruned(spans, scores, 99),
            "A span may lie inside another. Only crossing is forbidden.": sorted(apart[:k]),
            "Two of those cross. Ends are inclusive, and either may come first.": sorted(
                best_first[:k]
            ),
            "A span with a negative score is kept too, while there is room.": [
                span for span in wanted if scores[spans.index(span)] > 0
            ],
            "A rejected span does not count: go on until k are kept.": [
                span for span in wanted if span in best_first[:k]
            ],
        }
        call = f"prune({spans}, {scores}, {k})"
        compare(read_only(answer)(spans, scores, k), wanted, call, mistakes)


def antecedent_scorer(answer: Any) -> None:
    module = answer(9)
    shapes = linear_shapes("query", 9, 9) | linear_shapes("nearness", 9, 1)
    weights, g = randomised(module, shapes, "a size of 9"), torch.randn(5, 9)
    match, slope = linear(weights, "query", g) @ g.T, linear(weights, "nearness", g)
    distance = (torch.arange(5)[:, None] - torch.arange(5)).clamp(min=1)
    mistakes = {
        "Divide the product by the square root of G.": match + slope * distance.log(),
        "The query is for span i, the row.": match.T / 3 + slope * distance.log(),
        "The weight of the distance is that of span i, the row.": match / 3
        + slope.T * distance.log(),
        "Take the logarithm of the distance.": match / 3 + slope * distance,
        "The distance is i - j, which is positive for an earlier span.": match / 3,
    }
    got = module(g)
    expect(getattr(got, "shape", None) == (5, 5), "For K spans, forward must return (K, K).")
    expect(got.isfinite().all(), "Some scores are not finite. Clamp the distance to 1 or more.")
    earlier = {text: scores.tril(-1) for text, scores in mistakes.items()}
    expect_output(module, got.tril(-1), (match / 3 + slope * distance.log()).tril(-1), earlier)


def span_loss(scores: torch.Tensor, gold: list[int]) -> torch.Tensor:
    log_p = torch.nn.functional.pad(scores, (1, 0)).log_softmax(0)
    return -log_p[[j + 1 for j in gold] or [0]].logsumexp(0)


def antecedent_loss(answer: Any) -> None:
    for values, gold in [([1.0, -1.0, 2.0], [0, 2]), ([0.5, -2.0], []), ([300.0, 100.0], [1])]:
        scores = torch.tensor(values)
        log_p = torch.nn.functional.pad(scores, (1, 0)).log_softmax(0)
        chosen = log_p[[j + 1 for j in gold] or [0]]
        mistakes = {
            "Add the probabilities, not their logarithms: any one will do.": -chosen.sum(),
            "Add up all the gold antecedents, not the best alone.": -chosen.max(),
            "The loss is minus the logarithm.": chosen.logsumexp(0),
            "The dummy, with a score of 0, is in the softmax too.": (
                scores.logsumexp(0) - scores[gold].logsumexp(0)
            ),
            "The dummy comes first, so antecedent j is now at j + 1.": (
                -log_p[gold or [0]].logsumexp(0)
            ),
        }
        call, got = f"antecedent_loss({values}, {gold})", read_only(answer)(scores, gold)
        expect(gold or got != torch.inf, "With no gold antecedent, the dummy is the right choice.")
        expect(got is None or np.isfinite(float(got)), f"{call} is not finite. Use `logsumexp`.")
        compare(got, span_loss(scores, gold), call, mistakes)
    loss = answer(torch.tensor([1.0, 2.0], requires_grad=True), [0])
    expect(getattr(loss, "requires_grad", False), "Return a tensor: training needs its gradient.")


def clusters_from(best: list[int | None]) -> list[list[int]]:
    antecedents = np.array([[j or 0] for j in best])
    return span_ranking.link(antecedents, np.array([[j is None, j is not None] for j in best]))


def link(answer: Any) -> None:
    cases: list[list[int | None]] = [[None, None, 0, 1], [None, 0, None], [None, 0, 1, None, 2, 3]]
    for best in cases:
        wanted = clusters_from(best)
        alone = [[i] for i in range(len(best)) if not any(i in cluster for cluster in wanted)]
        mistakes = {
            "Leave out spans that are linked to nothing.": sorted(wanted + alone),
            "Span 0 is an antecedent too: test `is None`.": clusters_from(
                [j or None for j in best]
            ),
        }
        if best is cases[-1]:
            chain = "Links chain: if 2 picks 1, and 1 picks 0, all are one cluster."
            mistakes[chain] = [[0, 1], [3, 5]]
            mistakes[chain + " Do not return the links."] = [[0, 1], [1, 2], [2, 4], [3, 5]]
        got = read_only(answer)(best)
        compare(got and sorted(map(sorted, got)), wanted, f"link({best})", mistakes)


def b_cubed_of(key: list[set[Any]], response: list[set[Any]]) -> float:
    found, wanted = coreference.b_cubed(key, response)
    return found / wanted


def b_cubed_recall(answer: Any) -> None:
    for sides in [(["abc", "defg"], ["ab", "cd", "fghi"]), (["ab", "cde"], ["abcde"])]:
        key, response = ([set(cluster) for cluster in side] for side in sides)
        shared, sizes = coreference.overlaps(key, response), np.array([*map(len, key)])
        mistakes = {
            "That is precision: the roles are swapped.": b_cubed_of(response, key),
            "Each of the shared mentions earns the share, so the count is squared.": (
                (shared.sum(1) / sizes).sum() / sizes.sum()
            ),
            "A mention that the response lacks earns 0, but still counts in the mean.": (
                b_cubed_of(key, response) * sizes.sum() / shared.sum()
            ),
            "Divide by the number of key mentions, not of clusters.": (
                b_cubed_of(key, response) * sizes.sum() / len(key)
            ),
        }
        call = f"b_cubed_recall, for the key {sides[0]} and the response {sides[1]},"
        compare(answer(key, response), b_cubed_of(key, response), call, mistakes)


EXERCISES = {
    "prune": prune,
    "AntecedentScorer": antecedent_scorer,
    "antecedent_loss": antecedent_loss,
    "link": link,
    "b_cubed_recall": b_cubed_recall,
}
