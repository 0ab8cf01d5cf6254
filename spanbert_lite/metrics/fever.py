"""The FEVER score: the right label, and for a claim that can be checked, the evidence for it."""

from collections.abc import Sequence

import numpy as np

from spanbert_lite.metrics.labels import f1_of, score_classes

NOT_ENOUGH_INFO = "NOT ENOUGH INFO"
MOST_SENTENCES = 5
Sentence = tuple[str, int]  # a page and a line
Groups = Sequence[Sequence[Sentence]]  # any one group, if whole, is enough
Verdict = tuple[str, Sequence[Sentence]]


def normalise_label(label: str) -> str:
    """FEVER's labels get one spelling. Others stay as they are."""
    plain = label.upper().replace("_", " ").replace("NEI", NOT_ENOUGH_INFO)
    return plain if plain in ("SUPPORTS", "REFUTES", "DISPUTED", NOT_ENOUGH_INFO) else label


def score(
    gold: Sequence[tuple[str, Groups | None]], predicted: Sequence[Verdict]
) -> dict[str, float]:
    """The FEVER score and the evidence figures need gold groups for every checkable claim."""
    figures = score_classes([label for label, _ in gold], [label for label, _ in predicted])
    figures = {name: figures[name] for name in ("accuracy", "macro_f1")}
    strict, precisions, recalls = [], [], []
    for (label, groups), (guess, evidence) in zip(gold, predicted, strict=True):
        if label == NOT_ENOUGH_INFO:
            strict.append(guess == label)
            continue
        if groups is None:
            return figures
        given = evidence[:MOST_SENTENCES]
        is_gold = [any(sentence in group for group in groups) for sentence in given]
        has_a_group = any(set(group) <= set(given) for group in groups)
        strict.append(guess == label and has_a_group)
        precisions.append(sum(is_gold) / len(given) if given else 1.0)
        recalls.append(has_a_group or not any(groups))
    precision, recall = (
        100 * float(np.mean(precisions or [1])),
        100 * float(np.mean(recalls or [False])),
    )
    return {
        "fever_score": 100 * float(np.mean(strict)),
        **figures,
        "evidence_precision": precision,
        "evidence_recall": recall,
        "evidence_f1": f1_of(precision, recall),
    }
