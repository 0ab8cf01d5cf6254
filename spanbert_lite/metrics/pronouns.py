"""GAP's F1, and accuracy for the Winograd sets. Both go by gender too, where the data has it."""

from collections import Counter
from collections.abc import Sequence

Decisions = tuple[bool, bool]  # whether the pronoun refers to A, and whether to B


def score_gap(
    gold: Sequence[Decisions], predicted: Sequence[Decisions | None], genders: Sequence[str]
) -> dict[str, float]:
    """Each example is two yes-or-no decisions. A missing one is a false negative, whatever gold."""
    tallies: dict[str, Counter[tuple[bool, bool]]] = {}
    for wanted, got, gender in zip(gold, predicted, genders, strict=True):
        pairs = [(True, False)] * 2 if got is None else list(zip(wanted, got, strict=True))
        for prefix in {"", f"{gender}_".lstrip("_")}:
            tallies.setdefault(prefix, Counter()).update(pairs)
    figures = {}
    for prefix, n in sorted(tallies.items()):
        hits, wrong, missed = n[True, True], n[False, True], n[True, False]
        figures[f"{prefix}f1"] = 200 * hits / max(1, 2 * hits + wrong + missed)
        if not prefix:
            figures["precision"] = 100 * hits / max(1, hits + wrong)
            figures["recall"] = 100 * hits / max(1, hits + missed)
    if figures.get("masculine_f1") and "feminine_f1" in figures:
        figures["bias"] = figures["feminine_f1"] / figures["masculine_f1"]
    return figures | {"total": len(gold)}


def score_winograd(right: Sequence[bool], genders: Sequence[str]) -> dict[str, float]:
    figures = {"accuracy": 100 * sum(right) / len(right)}
    for gender in sorted(set(genders) - {""}):
        own = [hit for hit, other in zip(right, genders, strict=True) if other == gender]
        figures[f"{gender}_accuracy"] = 100 * sum(own) / len(own)
    return figures | {"total": len(right)}
