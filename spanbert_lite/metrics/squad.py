"""Exact match (EM) and F1, as SQuAD 1.1, SQuAD 2.0 and MRQA define them."""

import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence

References = Mapping[str, Sequence[str]]  # gold answers by question id. Empty if unanswerable

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def normalise(text: str) -> str:
    """Lower-case, delete ASCII punctuation, drop articles, and collapse white space."""
    text = text.lower().translate(_NO_PUNCTUATION)
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", text).split())


def token_f1(prediction: str, reference: str) -> float:
    """Return F1, from 0 to 1, over the two texts' words. A repeated word counts each time."""
    predicted, wanted = normalise(prediction).split(), normalise(reference).split()
    shared = (Counter(predicted) & Counter(wanted)).total()
    return 2 * shared / (len(predicted) + len(wanted)) if shared else 0.0


def score_question(prediction: str, references: Sequence[str], v2: bool) -> tuple[float, float]:
    """Return the best EM and the best F1 over the references, each from 0 to 1."""
    if v2:
        references = [reference for reference in references if normalise(reference)]
        if not references or not normalise(prediction):
            both_empty = float(not references and not normalise(prediction))
            return both_empty, both_empty
    exact = max(normalise(prediction) == normalise(reference) for reference in references)
    return float(exact), max(token_f1(prediction, reference) for reference in references)


def score(references: References, predictions: Mapping[str, str]) -> dict[str, float]:
    """SQuAD 2.0's rules apply if any question is unanswerable. A missing prediction scores 0."""
    v2 = not all(references.values())
    by_question = {
        key: score_question(predictions[key], answers, v2) if key in predictions else (0, 0)
        for key, answers in references.items()
    }
    groups = {"": list(references)}
    if v2:
        groups["has_answer_"] = [key for key in references if references[key]]
        groups["no_answer_"] = [key for key in references if not references[key]]
    scores: dict[str, float] = {}
    for prefix, keys in groups.items():
        if keys:
            exact, f1 = zip(*(by_question[key] for key in keys), strict=True)
            scores[f"{prefix}exact_match"] = 100 * sum(exact) / len(keys)
            scores[f"{prefix}f1"] = 100 * sum(f1) / len(keys)
            scores[f"{prefix}total"] = len(keys)
    return scores


def raw_exact_match(references: References, predictions: Mapping[str, str]) -> float:
    """Return EM as the CRF report defines it: string equality with the first reference."""
    hits = [
        predictions.get(key) == (texts[0] if texts else "") for key, texts in references.items()
    ]
    return 100 * sum(hits) / len(hits)


def best_threshold(
    references: References,
    answers: Mapping[str, str],
    null_scores: Mapping[str, float],
    measure: str = "f1",
) -> tuple[float, float | None]:
    """Return the best score that abstaining above a null score can reach, and that threshold.

    `answers` holds each question's best non-empty answer. The threshold is None when nothing
    beats always abstaining; the official scorer prints 0.0 there, which would not reproduce it.
    """
    column = ("exact_match", "f1").index(measure)
    # Start by abstaining everywhere. Then answer one more question at a time, surest first.
    best = total = float(sum(not texts for texts in references.values()))
    threshold = None
    for key in sorted(references, key=lambda key: null_scores[key]):
        if references[key]:
            total += score_question(answers[key], references[key], v2=True)[column]
        elif answers[key]:
            total -= 1
        if total > best:
            best, threshold = total, null_scores[key]
    return 100 * best / len(references), threshold
