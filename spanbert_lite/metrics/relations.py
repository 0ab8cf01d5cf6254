"""Scores for relation classification, as TACRED and SemEval-2010 Task 8 define them."""

import re
from collections import Counter
from collections.abc import Sequence

from spanbert_lite.metrics.labels import accuracy, f1_of


def undirected(label: str) -> str:
    """Drop the direction, so that `Cause-Effect(e2,e1)` becomes `Cause-Effect`."""
    return re.sub(r"\(e[12],e[12]\)$", "", label)


def score(gold: Sequence[str], predicted: Sequence[str], negative: str | None) -> dict[str, float]:
    """`f1` is TACRED's micro-average, and `macro_f1` is SemEval's official score.

    `negative` is the label for "no relation". Predicting it correctly counts only in `accuracy`.
    """
    correct = [g for g, p in zip(gold, predicted, strict=True) if g == p and g != negative]
    wanted = [label for label in gold if label != negative]
    guessed = [label for label in predicted if label != negative]
    precision = len(correct) / len(guessed) if guessed else 1.0
    recall = len(correct) / len(wanted) if wanted else 0.0

    # The two directions of a relation are pooled, but the wrong direction is still a mistake.
    n_correct, n_gold, n_guessed = (Counter(map(undirected, x)) for x in (correct, wanted, guessed))
    f1s = [2 * n_correct[name] / (n_gold[name] + n_guessed[name]) for name in sorted(n_gold)]
    scores = {
        "precision": precision,
        "recall": recall,
        "f1": f1_of(precision, recall),
        "macro_f1": sum(f1s) / max(1, len(f1s)),
        "accuracy": accuracy(gold, predicted),
    }
    return {name: 100 * value for name, value in scores.items()}
