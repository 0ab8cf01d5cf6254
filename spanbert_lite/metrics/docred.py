"""DocRED's micro-F1 over facts, and Ign F1, whose precision ignores facts seen in training."""

from collections.abc import Callable, Set
from typing import Any

import numpy as np

from spanbert_lite.metrics.labels import f1_of


def score(
    gold: Set[Any], predicted: Set[Any], in_training: Callable[[Any], bool] | None = None
) -> dict[str, float]:
    correct = gold & predicted
    precision, recall = len(correct) / max(1, len(predicted)), len(correct) / max(1, len(gold))
    scores = {"precision": precision, "recall": recall, "f1": f1_of(precision, recall)}
    if in_training:  # the official scorer leaves recall unchanged
        seen = sum(map(in_training, correct))
        scores["ign_f1"] = f1_of((len(correct) - seen) / max(1, len(predicted) - seen), recall)
    return {name: 100 * value for name, value in scores.items()}


def best_threshold(scores: np.ndarray, is_correct: np.ndarray, gold: int) -> float:
    """Find the threshold on candidates' scores that gives the best F1, with `gold` true facts."""
    order = np.argsort(-scores, stable=True)
    ranked = np.append(scores[order].astype(float), 0)
    # f1[k] is the F1 if we accept the k + 1 best candidates.
    f1 = 2 * np.cumsum(is_correct[order]) / (np.arange(1, len(order) + 1) + gold)
    last = np.argmax(np.where(ranked[:-1] > ranked[1:], f1, -1))  # never cut between equal scores
    return float(ranked[last] + ranked[last + 1]) / 2
