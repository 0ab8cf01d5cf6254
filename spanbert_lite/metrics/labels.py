"""Scores for classes and for quantities, which between them cover GLUE."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

# The figure that GLUE reports for a task of classes, where it is not accuracy.
GLUE_METRICS = {"CoLA": "matthews_correlation", "MRPC": "f1_and_accuracy", "QQP": "f1_and_accuracy"}


def f1_of(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def accuracy(gold: Sequence[str], predicted: Sequence[str]) -> float:
    return sum(g == p for g, p in zip(gold, predicted, strict=True)) / len(gold)


def score_classes(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, float]:
    """With the labels 0 and 1 there is also `f1`, which is class 1's."""
    wanted, guessed, n = Counter(gold), Counter(predicted), len(gold)
    right = Counter(g for g, p in zip(gold, predicted, strict=True) if g == p)
    f1 = {c: 2 * right[c] / (wanted[c] + guessed[c]) for c in sorted(wanted | guessed)}
    covariance = right.total() * n - sum(wanted[c] * guessed[c] for c in wanted)
    variances = math.prod(n * n - sum(k * k for k in side.values()) for side in (wanted, guessed))
    figures = {
        "accuracy": accuracy(gold, predicted),
        "macro_f1": sum(f1.values()) / len(f1),
        "matthews_correlation": covariance / math.sqrt(variances) if variances else 0.0,
    }
    if wanted.keys() <= {"0", "1"}:
        figures["f1"] = f1.get("1", 0.0)
        figures["f1_and_accuracy"] = (figures["f1"] + figures["accuracy"]) / 2
    return {name: 100 * value for name, value in figures.items()}


def score_numbers(gold: Sequence[float], predicted: Sequence[float]) -> dict[str, float]:
    from scipy.stats import rankdata

    pearson = _correlation(np.array(gold), np.array(predicted))
    spearman = _correlation(rankdata(gold), rankdata(predicted))
    return {
        "pearson": pearson,
        "spearman": spearman,
        "pearson_and_spearman": (pearson + spearman) / 2,
        "mean_absolute_error": float(np.abs(np.subtract(gold, predicted)).mean()),
    }


def _correlation(x: np.ndarray, y: np.ndarray) -> float:
    """In percent. A constant says nothing, so it gets 0."""
    return 100 * float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else 0.0
