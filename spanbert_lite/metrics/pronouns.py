"""GAP's F1, and accuracy for the Winograd sets. Both are also given by gender, if it is known."""

from collections import Counter
from collections.abc import Sequence

Decisions = tuple[bool, bool]  # whether the pronoun refers to A, and whether to B


def score_gap(
    gold: Sequence[Decisions], predicted: Sequence[Decisions | None], genders: Sequence[str]
) -> dict[str, float]:
    """Score two yes-or-no decisions for each example.

    As in the official scorer, a missing prediction is two false negatives, whatever the gold is.
    """
    counts: dict[str, Counter[tuple[bool, bool]]] = {}  # of (gold, predicted), by a name's prefix
    for wanted, guessed, gender in zip(gold, predicted, genders, strict=True):
        pairs = [(True, False)] * 2 if guessed is None else list(zip(wanted, guessed, strict=True))
        for prefix in ["", f"{gender}_"] if gender else [""]:
            counts.setdefault(prefix, Counter()).update(pairs)
    scores = {}
    for prefix, n in sorted(counts.items()):
        correct, wrong, missed = n[True, True], n[False, True], n[True, False]
        scores[f"{prefix}f1"] = 200 * correct / max(1, 2 * correct + wrong + missed)
        if not prefix:
            scores["precision"] = 100 * correct / max(1, correct + wrong)
            scores["recall"] = 100 * correct / max(1, correct + missed)
    if scores.get("masculine_f1") and "feminine_f1" in scores:
        scores["bias"] = scores["feminine_f1"] / scores["masculine_f1"]
    return scores | {"total": len(gold)}


def score_winograd(right: Sequence[bool], genders: Sequence[str]) -> dict[str, float]:
    scores = {"accuracy": 100 * sum(right) / len(right)}
    for gender in sorted(set(genders) - {""}):
        subset = [hit for hit, other in zip(right, genders, strict=True) if other == gender]
        scores[f"{gender}_accuracy"] = 100 * sum(subset) / len(subset)
    return scores | {"total": len(right)}
