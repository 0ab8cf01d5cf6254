"""EM and F1 for an answer of several spans, as DROP defines them and Quoref uses them."""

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
    """As SQuAD does, but a hyphen divides words, and 2 is 2.0."""
    words = []
    for word in re.split("[ -]", text.lower()):
        word = word if _is_number(word) else word.translate(_NO_PUNCTUATION)
        word = str(float(word)) if _is_number(word) else word
        words += re.sub(r"\b(a|an|the)\b", " ", word).split()
    return " ".join(words)


def span_f1(prediction: str, reference: str) -> float:
    """Over sets of words. It is 0 if the reference has numbers, and the prediction none of them."""
    predicted, wanted = set(normalise(prediction).split()), set(normalise(reference).split())
    numbers = set(filter(_is_number, wanted))
    if numbers and not numbers & predicted:
        return 0.0
    return 2 * len(predicted & wanted) / (len(predicted) + len(wanted)) if predicted | wanted else 1


def score_question(predicted: Sequence[str], gold: Sequence[str]) -> tuple[float, float]:
    """EM and F1 from 0 to 1. Spans are paired one to one, and each left over earns 0."""
    from scipy.optimize import linear_sum_assignment

    predicted, gold = predicted or [""], gold or [""]
    exact = len(predicted) == len(gold) and {*map(normalise, predicted)} == {*map(normalise, gold)}
    f1 = np.array([[span_f1(p, g) for p in predicted] for g in gold])
    paired = f1[linear_sum_assignment(f1, maximize=True)]
    return float(exact), float(round(paired.sum() / max(f1.shape), 2))


def score(
    references: Mapping[str, Sequence[str]], predictions: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """A missing prediction scores 0. `multi_span_…` are over the questions with several spans."""
    scores = {
        key: score_question(predictions[key], gold) if key in predictions else (0, 0)
        for key, gold in references.items()
    }
    several = [key for key, gold in references.items() if len(gold) > 1]
    figures: dict[str, float] = {}
    for prefix, keys in {"": list(references), "multi_span_": several}.items():
        if keys:
            exact, f1 = 100 * np.mean([scores[key] for key in keys], axis=0)
            figures |= {f"{prefix}exact_match": float(exact), f"{prefix}f1": float(f1)}
            figures[f"{prefix}total"] = len(keys)
    return figures
