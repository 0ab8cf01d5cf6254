"""Exact match (EM) and F1 for answers with several spans, as DROP and Quoref define them."""

import re
import string
from collections.abc import Mapping, Sequence

import numpy as np

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def normalise(text: str) -> str:
    """Normalise as SQuAD does, except that a hyphen separates words, and 2 equals 2.0."""
    words = []
    for word in re.split("[ -]", text.lower()):
        word = word if _is_number(word) else word.translate(_NO_PUNCTUATION)
        word = str(float(word)) if _is_number(word) else word
        words += re.sub(r"\b(a|an|the)\b", " ", word).split()
    return " ".join(words)


def span_f1(prediction: str, reference: str) -> float:
    """Return F1 over sets of words, or 0 if the prediction has none of the reference's numbers."""
    predicted, wanted = set(normalise(prediction).split()), set(normalise(reference).split())
    numbers = set(filter(_is_number, wanted))
    if numbers and not numbers & predicted:
        return 0.0
    if not predicted and not wanted:
        return 1
    return 2 * len(predicted & wanted) / (len(predicted) + len(wanted))


def score_question(predicted: Sequence[str], gold: Sequence[str]) -> tuple[float, float]:
    """Return EM and F1, from 0 to 1. Spans are paired one to one, and an unpaired span gets 0."""
    from scipy.optimize import linear_sum_assignment

    predicted, gold = predicted or [""], gold or [""]
    exact = len(predicted) == len(gold) and {*map(normalise, predicted)} == {*map(normalise, gold)}
    f1 = np.array([[span_f1(p, g) for p in predicted] for g in gold])
    paired = f1[linear_sum_assignment(f1, maximize=True)]
    return float(exact), float(round(paired.sum() / max(f1.shape), 2))


def score(
    references: Mapping[str, Sequence[str]], predictions: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """A missing prediction scores 0. `multi_span_…` cover the questions with several spans."""
    by_question = {
        key: score_question(predictions[key], gold) if key in predictions else (0, 0)
        for key, gold in references.items()
    }
    several = [key for key, gold in references.items() if len(gold) > 1]
    scores: dict[str, float] = {}
    for prefix, keys in {"": list(references), "multi_span_": several}.items():
        if keys:
            exact, f1 = 100 * np.mean([by_question[key] for key in keys], axis=0)
            scores |= {f"{prefix}exact_match": float(exact), f"{prefix}f1": float(f1)}
            scores[f"{prefix}total"] = len(keys)
    return scores
