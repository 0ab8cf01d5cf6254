"""Named entities: micro-F1 on exact spans and types, as CoNLL and WNUT score them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from spanbert_lite.metrics.labels import f1_of

Entity = tuple[int, int, str]  # a start, an end and a type. Both sides must count in the same way


def score(
    gold: Sequence[Iterable[Entity]], predicted: Sequence[Iterable[Entity]]
) -> dict[str, float]:
    """Each argument lists the entities of every sentence. `f1_TYPE` is the F1 of one gold type."""
    wanted = {(k, *entity) for k, sentence in enumerate(gold) for entity in sentence}
    guessed = {(k, *entity) for k, sentence in enumerate(predicted) for entity in sentence}
    correct = wanted & guessed
    precision, recall = len(correct) / max(len(guessed), 1), len(correct) / max(len(wanted), 1)
    scores = {"precision": precision, "recall": recall, "f1": f1_of(precision, recall)}
    n_gold, n_guessed, n_correct = (Counter(e[-1] for e in s) for s in (wanted, guessed, correct))
    for kind in sorted(n_gold):
        scores[f"f1_{kind}"] = 2 * n_correct[kind] / (n_gold[kind] + n_guessed[kind])
    return {name: 100 * value for name, value in scores.items()}
