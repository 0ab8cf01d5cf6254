"""The FEVER score, which needs the right label and, for a verifiable claim, the evidence."""

from collections.abc import Sequence

import numpy as np

from spanbert_lite.metrics.labels import f1_of, score_classes

NOT_ENOUGH_INFO = "NOT ENOUGH INFO"
MAX_SENTENCES = 5  # only this many predicted sentences of evidence count
Sentence = tuple[str, int]  # a page's title and a line number
Groups = Sequence[Sequence[Sentence]]  # gold evidence. Any one complete group is enough
Verdict = tuple[str, Sequence[Sentence]]  # a predicted label and its evidence


def normalise_label(label: str) -> str:
    """Give each of FEVER's labels one spelling, and leave other labels unchanged."""
    plain = label.upper().replace("_", " ").replace("NEI", NOT_ENOUGH_INFO)
    return plain if plain in ("SUPPORTS", "REFUTES", "DISPUTED", NOT_ENOUGH_INFO) else label


def score(
    gold: Sequence[tuple[str, Groups | None]], predicted: Sequence[Verdict]
) -> dict[str, float]:
    """Score the labels, and the evidence too if every verifiable claim has gold evidence."""
    scores = score_classes([label for label, _ in gold], [label for label, _ in predicted])
    scores = {name: scores[name] for name in ("accuracy", "macro_f1")}
    strict, precisions, recalls = [], [], []
    for (label, groups), (guess, evidence) in zip(gold, predicted, strict=True):
        if label == NOT_ENOUGH_INFO:
            strict.append(guess == label)
            continue
        if groups is None:
            return scores
        given = evidence[:MAX_SENTENCES]
        is_gold = [any(sentence in group for group in groups) for sentence in given]
        has_a_group = any(set(group) <= set(given) for group in groups)
        strict.append(guess == label and has_a_group)
        precisions.append(sum(is_gold) / len(given) if given else 1.0)
        recalls.append(has_a_group or not any(groups))
    precision = 100 * float(np.mean(precisions)) if precisions else 100.0
    recall = 100 * float(np.mean(recalls)) if recalls else 0.0
    return {
        "fever_score": 100 * float(np.mean(strict)),
        **scores,
        "evidence_precision": precision,
        "evidence_recall": recall,
        "evidence_f1": f1_of(precision, recall),
    }
