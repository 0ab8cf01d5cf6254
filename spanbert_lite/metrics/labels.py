"""Scores for classification and regression, which together cover the GLUE tasks."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

# The score that GLUE reports for each classification task that does not use accuracy.
GLUE_METRICS = {"CoLA": "matthews_correlation", "MRPC": "f1_and_accuracy", "QQP": "f1_and_accuracy"}


def f1_of(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def accuracy(gold: Sequence[str], predicted: Sequence[str]) -> float:
    return sum(g == p for g, p in zip(gold, predicted, strict=True)) / len(gold)


def score_classes(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, float]:
    """Score a classifier. If the labels are 0 and 1, `f1` is the F1 of class 1."""
    wanted, guessed, n = Counter(gold), Counter(predicted), len(gold)
    correct = Counter(g for g, p in zip(gold, predicted, strict=True) if g == p)
    f1 = {c: 2 * correct[c] / (wanted[c] + guessed[c]) for c in sorted(wanted | guessed)}
    # The Matthews correlation for any number of classes, computed from the counts.
    covariance = correct.total() * n - sum(wanted[c] * guessed[c] for c in wanted)
    variances = math.prod(n * n - sum(k * k for k in side.values()) for side in (wanted, guessed))
    scores = {
        "accuracy": accuracy(gold, predicted),
        "macro_f1": sum(f1.values()) / len(f1),
        "matthews_correlation": covariance / math.sqrt(variances) if variances else 0.0,
    }
    if wanted.keys() <= {"0", "1"}:
        scores["f1"] = f1.get("1", 0.0)
        scores["f1_and_accuracy"] = (scores["f1"] + scores["accuracy"]) / 2
    return {name: 100 * value for name, value in scores.items()}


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
    """Return Pearson's correlation as a percentage. It is undefined for a constant, so use 0."""
    return 100 * float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else 0.0
