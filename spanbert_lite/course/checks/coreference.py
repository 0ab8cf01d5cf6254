"""Checks on coreference: mentions, antecedents and clusters (lesson 22), and pronouns (lesson 24).

A span (s, e) counts words, and e is inclusive.
"""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy, pad

from spanbert_lite.course.checks.common import (
    Span,
    compare,
    expect,
    expect_gradient,
    expect_output,
    expect_result,
    linear_shapes,
    read_only,
    same,
    set_random_weights,
)
from spanbert_lite.heads import span_ranking
from spanbert_lite.metrics import coreference


def _prune(spans: list[Span], scores: list[float], k: int) -> list[Span]:
    return [spans[i] for i in span_ranking.prune(np.array(spans), np.array(scores), k)]


def check_prune(answer: Any) -> None:
    cases = [
        ([(4, 4), (0, 0), (2, 2)], [3.0, 2.0, 1.0], 2),
        ([(0, 3), (1, 1), (0, 1), (2, 3)], [4.0, 3.0, 2.0, 1.0], 4),
        ([(0, 1), (1, 2), (3, 3)], [3.0, 2.0, 1.0], 2),
        ([(0, 2), (2, 3), (4, 4)], [2.0, 3.0, 1.0], 3),
        ([(0, 0), (1, 1), (2, 2)], [1.0, -1.0, -2.0], 2),
    ]
    for spans, scores, k in cases:
        best_first = [span for _, span in sorted(zip(scores, spans, strict=True), reverse=True)]
        wanted, disjoint = _prune(spans, scores, k), list[Span]()
        for s, e in best_first:
            if all(e < a or b < s for a, b in disjoint):
                disjoint.append((s, e))
        top_k = sorted(best_first[:k])
        positive = [span for span in wanted if scores[spans.index(span)] > 0]
        mistakes = {
            "Return them in order of position.": sorted(wanted, key=best_first.index),
            "Take the highest scores first.": _prune(spans, [-x for x in scores], k),
            "Stop once k are kept.": _prune(spans, scores, 99),
            "A span may lie inside another. Only crossing is forbidden.": sorted(disjoint[:k]),
            "Two of those cross. Ends are inclusive, and either may come first.": top_k,
            "A span with a negative score is kept too, while there is room.": positive,
            "A rejected span does not count: go on until k are kept.": [
                span for span in wanted if span in top_k
            ],
        }
        expect_result(answer, [spans, scores, k], wanted, mistakes)


def check_AntecedentScorer(answer: Any) -> None:
    module = answer(9)
    shapes = linear_shapes("query", 9, 9) | linear_shapes("nearness", 9, 1)
    weights, g = set_random_weights(module, shapes, "a size of 9"), torch.randn(5, 9)
    match, slope = weights.linear("query", g) @ g.T, weights.linear("nearness", g)
    distance = (torch.arange(5)[:, None] - torch.arange(5)).clamp(min=1)
    log_distance = distance.log()
    mistakes = {
        "Divide the product by the square root of G.": match + slope * log_distance,
        "The query is for span i, the row.": match.T / 3 + slope * log_distance,
        "The weight of the distance is that of span i, the row.": match / 3
        + slope.T * log_distance,
        "Take the logarithm of the distance.": match / 3 + slope * distance,
        "The distance is i - j, which is positive for an earlier span.": match / 3,
    }
    got = module(g)
    expect(getattr(got, "shape", None) == (5, 5), "For K spans, forward must return (K, K).")
    expect(got.isfinite().all(), "Some scores are not finite. Clamp the distance to 1 or more.")
    # Only the cells below the diagonal count, because an antecedent comes before its mention.
    earlier = {hint: scores.tril(-1) for hint, scores in mistakes.items()}
    expect_output(module, got.tril(-1), (match / 3 + slope * log_distance).tril(-1), earlier)


def check_antecedent_loss(answer: Any) -> None:
    for values, gold in [([1.0, -1.0, 2.0], [0, 2]), ([0.5, -2.0], []), ([300.0, 100.0], [1])]:
        scores = torch.tensor(values)
        log_p = pad(scores, (1, 0)).log_softmax(0)  # the dummy antecedent comes first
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
        compare(got, -chosen.logsumexp(0), call, mistakes)
    loss = answer(torch.tensor([1.0, 2.0], requires_grad=True), [0])
    expect_gradient(loss)


def _link(best: list[int | None]) -> list[list[int]]:
    antecedents = np.array([[j or 0] for j in best])
    return span_ranking.link(antecedents, np.array([[j is None, j is not None] for j in best]))


def check_link(answer: Any) -> None:
    cases: list[list[int | None]] = [[None, None, 0, 1], [None, 0, None], [None, 0, 1, None, 2, 3]]
    for best in cases:
        wanted = _link(best)
        alone = [[i] for i in range(len(best)) if not any(i in cluster for cluster in wanted)]
        mistakes = {
            "Leave out spans that are linked to nothing.": sorted(wanted + alone),
            "Span 0 is an antecedent too: test `is None`.": _link([j or None for j in best]),
        }
        if best is cases[-1]:
            chain = "Links chain: if 2 picks 1, and 1 picks 0, all are one cluster."
            mistakes[chain] = [[0, 1], [3, 5]]
            mistakes[chain + " Do not return the links."] = [[0, 1], [1, 2], [2, 4], [3, 5]]
        got = read_only(answer)(best)
        compare(got and sorted(map(sorted, got)), wanted, f"link({best})", mistakes)


def _b_cubed_recall(key: list[set[Any]], response: list[set[Any]]) -> float:
    found, wanted = coreference.b_cubed(key, response)
    return found / wanted


def check_b_cubed_recall(answer: Any) -> None:
    for sides in [(["abc", "defg"], ["ab", "cd", "fghi"]), (["ab", "cde"], ["abcde"])]:
        key, response = ([set(cluster) for cluster in side] for side in sides)
        shared, sizes = coreference.overlaps(key, response), np.array([*map(len, key)])
        wanted = _b_cubed_recall(key, response)
        total = wanted * sizes.sum()
        mistakes = {
            "That is precision: the roles are swapped.": _b_cubed_recall(response, key),
            "Each of the shared mentions earns the share, so the count is squared.": (
                (shared.sum(1) / sizes).sum() / sizes.sum()
            ),
            "A mention that the response lacks earns 0, but still counts in the mean.": (
                total / shared.sum()
            ),
            "Divide by the number of key mentions, not of clusters.": total / len(key),
        }
        call = f"b_cubed_recall, for the key {sides[0]} and the response {sides[1]},"
        compare(answer(key, response), wanted, call, mistakes)


def check_candidate_score(answer: Any) -> None:
    logits, tokens = torch.tensor([[1.0, 0.0, 3.0], [2.0, -1.0, 0.5]]), [2, 1]
    wanted = -cross_entropy(logits, torch.tensor(tokens))
    mistakes = {
        "That is the sum. Take the mean.": 2 * wanted,
        "Turn the logits into log-probabilities first.": logits[[0, 1], tokens].mean(),
        "The softmax is over the vocabulary.": logits.log_softmax(0)[[0, 1], tokens].mean(),
        "Token k is read at mask k only.": logits.log_softmax(1)[:, tokens].mean(),
        "A log-probability is negative: this is no loss.": -wanted,
    }
    expect_result(answer, [logits, tokens], wanted, mistakes)
    expect_gradient(answer(logits.requires_grad_(), tokens))


def check_pronoun_loss(answer: Any) -> None:
    for a, b in [(-3.0, -2.0), (-1.0, -4.0), (-2.0, -2.1)]:
        right, wrong = torch.tensor(a, requires_grad=True), torch.tensor(b)
        mistakes = {
            "Add -s(a), which keeps the right one likely.": 10 * max(0, b - a + 0.2),
            "A wrong candidate that is far behind earns nothing: use max(0, …).": (
                -a + 10 * (b - a + 0.2)
            ),
            "The margin is added to s(b) - s(a).": -a + 10 * max(0, b - a - 0.2),
            "The hinge is on s(b) - s(a), not the reverse.": -a + 10 * max(0, a - b + 0.2),
        }
        got = answer(right, wrong)
        compare(got, -a + 10 * max(0, b - a + 0.2), f"pronoun_loss({a}, {b})", mistakes)
        expect_gradient(got)
    right, wrong = torch.tensor(-3.0, requires_grad=True), torch.tensor(-2.0, requires_grad=True)
    got = answer(right, wrong, 2, 0.5)
    expect(same(got, 6), "Use the arguments alpha and beta, not their default values.")
    got.backward()
    expect(same(wrong.grad, 2), "The hinge has no gradient. Stay in tensors, with no `.item()`.")
