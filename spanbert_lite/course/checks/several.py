"""Lesson 24."""

from typing import Any

import numpy as np
import torch

from spanbert_lite.course.exercises import compare, expect, read_only, same
from spanbert_lite.tasks.pronoun import task as model
from spanbert_lite.tasks.qa.decoding import distinct_spans

Span = tuple[int, int]


def paired_f1(f1: np.ndarray) -> float:
    from scipy.optimize import linear_sum_assignment

    return float(f1[linear_sum_assignment(f1, maximize=True)].sum() / max(f1.shape))


def answer_f1(answer: Any) -> None:
    for rows in ([[0.9, 0.8], [0.7, 0.0]], [[0.2, 1.0, 0.0]], [[0.5], [1.0]]):
        f1 = np.array(rows)
        total = paired_f1(f1) * max(f1.shape)
        mistakes = {
            "Divide by the larger of the two counts.": total / min(f1.shape),
            "Each span may be in only one pair.": f1.max(1).sum() / max(f1.shape),
            "Find the best pairing, whatever the order.": f1.trace() / max(f1.shape),
            "That pairing is the worst. Ask for the maximum.": -paired_f1(-f1),
        }
        compare(read_only(answer)(f1), paired_f1(f1), f"answer_f1({rows})", mistakes)


def picked(text: str, ranked: list[Span], count: int) -> list[str]:
    return [text[a:b] for a, b, _ in distinct_spans(text, [(*span, 0) for span in ranked], count)]


def pick_answers(answer: Any) -> None:
    text = "Oda Marsh met Ilse; Oda left"
    cases = [  # with what one mistake would give, and that mistake
        ([(14, 18), (0, 9), (24, 28)], 2, ["Ilse", "Oda Marsh", "left"], "Stop at `count`."),
        ([(0, 9), (4, 13), (14, 18)], 2, ["Oda Marsh", "Marsh met"], "Skip one that overlaps."),
        ([(0, 9), (20, 23), (14, 18)], 2, ["Oda Marsh", "Oda"], "Its text is inside a chosen one."),
        ([(20, 23), (0, 9), (14, 18)], 2, ["Oda", "Oda Marsh"], "Its text holds a chosen one."),
        ([(4, 13), (0, 9), (14, 18)], 2, ["Marsh met", "Oda Marsh"], "It overlaps from the left."),
        (
            [(0, 9), (14, 18), (20, 23), (10, 18), (24, 28)],
            3,
            ["Oda Marsh", "Ilse", "Oda"],
            "Compare with every chosen span.",
        ),
        ([(14, 18), (18, 19)], 2, ["Ilse"], "Ends are exclusive, so these spans do not overlap."),
    ]
    for ranked, count, wrong, hint in cases:
        call, got = (
            f"pick_answers({text!r}, {ranked}, {count})",
            read_only(answer)(text, ranked, count),
        )
        compare(got, picked(text, ranked, count), call, {hint: wrong})


def mean_log_p(logits: torch.Tensor, tokens: list[int]) -> torch.Tensor:
    return -torch.nn.functional.cross_entropy(logits, torch.tensor(tokens))


def candidate_score(answer: Any) -> None:
    logits, tokens = torch.tensor([[1.0, 0.0, 3.0], [2.0, -1.0, 0.5]]), [2, 1]
    mistakes = {
        "That is the sum. Take the mean.": 2 * mean_log_p(logits, tokens),
        "Turn the logits into log-probabilities first.": logits[[0, 1], tokens].mean(),
        "The softmax is over the vocabulary.": logits.log_softmax(0)[[0, 1], tokens].mean(),
        "Token k is read at mask k only.": logits.log_softmax(1)[:, tokens].mean(),
        "A log-probability is negative: this is no loss.": -mean_log_p(logits, tokens),
    }
    call = f"candidate_score({logits.tolist()}, {tokens})"
    compare(read_only(answer)(logits, tokens), mean_log_p(logits, tokens), call, mistakes)
    got = answer(logits.requires_grad_(), tokens)
    expect(getattr(got, "requires_grad", False), "Return a tensor: training needs its gradient.")


def hinged(right: torch.Tensor, wrong: torch.Tensor, alpha: float = 10, beta: float = 0.2) -> Any:
    s = torch.stack([right, wrong])[None]
    return model.pronoun_loss(s, torch.ones_like(s).bool(), torch.tensor([0]), alpha, beta)[0]


def pronoun_loss(answer: Any) -> None:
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
        compare(got, hinged(right, wrong), f"pronoun_loss({a}, {b})", mistakes)
        expect(getattr(got, "requires_grad", False), "Stay in tensors, or there is no gradient.")
    right, wrong = torch.tensor(-3.0, requires_grad=True), torch.tensor(-2.0, requires_grad=True)
    got = answer(right, wrong, 2, 0.5)
    expect(same(got, 6), "Use the arguments alpha and beta, not their default values.")
    got.backward()
    expect(same(wrong.grad, 2), "The hinge has no gradient. Stay in tensors, with no `.item()`.")


EXERCISES = {c.__name__: c for c in (answer_f1, pick_answers, candidate_score, pronoun_loss)}
