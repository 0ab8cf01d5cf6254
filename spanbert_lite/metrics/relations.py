"""Relation scores, as TACRED and SemEval-2010 Task 8 define them. The negative label earns none."""

import re
from collections.abc import Sequence

from spanbert_lite.metrics.labels import accuracy, f1_of


def undirected(label: str) -> str:
    """`Cause-Effect(e2,e1)` is `Cause-Effect`."""
    return re.sub(r"\(e[12],e[12]\)$", "", label)


def score(gold: Sequence[str], predicted: Sequence[str], negative: str | None) -> dict[str, float]:
    """`f1` is TACRED's micro-average, and `macro_f1` is SemEval's official score."""
    right = [g for g, p in zip(gold, predicted, strict=True) if g == p != negative]
    wanted, guessed = ([x for x in labels if x != negative] for labels in (gold, predicted))
    precision = len(right) / len(guessed) if guessed else 1.0
    recall = len(right) / len(wanted) if wanted else 0.0

    # The two directions of a relation are pooled, but the wrong direction is still a mistake.
    hits, in_gold, in_guess = (list(map(undirected, x)) for x in (right, wanted, guessed))
    each = [
        2 * hits.count(name) / (in_gold.count(name) + in_guess.count(name))
        for name in sorted(set(in_gold))
    ]
    figures = {
        "precision": precision,
        "recall": recall,
        "f1": f1_of(precision, recall),
        "macro_f1": sum(each) / max(1, len(each)),
        "accuracy": accuracy(gold, predicted),
    }
    return {name: 100 * value for name, value in figures.items()}
