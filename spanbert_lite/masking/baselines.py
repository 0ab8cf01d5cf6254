"""The masking schemes that SpanBERT is compared with (§6.1). spans.py says what a sampler is.

Their spans are left unmerged, so each token, word or phrase gets an 80/10/10 draw of its own.
"""

from itertools import pairwise

import numpy as np

from spanbert_lite.masking.spans import mask_budget
from spanbert_lite.text.spans import TokenSpan
from spanbert_lite.text.tags import INSIDE, OUTSIDE


def sample_pieces(
    word_starts: np.ndarray, rng: np.random.Generator, rate: float = 0.15
) -> list[TokenSpan]:
    """BERT's masking: choose single subword tokens uniformly, without replacement."""
    n = len(word_starts)
    chosen = rng.choice(n, size=mask_budget(n, rate), replace=False)
    return [(i, i) for i in sorted(chosen.tolist())]


def sample_words(
    word_starts: np.ndarray, rng: np.random.Generator, rate: float = 0.15
) -> list[TokenSpan]:
    """Whole-word masking. A word that would pass the budget is skipped, unless it is the first."""
    words, budget = _cut_at(word_starts), mask_budget(len(word_starts), rate)
    spans: list[TokenSpan] = []
    for word in rng.permutation(len(words)).tolist():
        if budget <= 0:
            break
        s, e = words[word]
        if e - s < budget or not spans:
            spans.append((s, e))
            budget -= e - s + 1
    return sorted(spans)


def sample_tagged(
    word_starts: np.ndarray, rng: np.random.Generator, rate: float = 0.15, *, tags: np.ndarray
) -> list[TokenSpan]:
    """Each draw is a tagged entity or noun phrase half the time, and otherwise a word.

    After the first, a draw is skipped if it would pass the budget or overlap a masked token.
    """
    n = len(word_starts)
    phrases = [(s, e) for s, e in _cut_at(tags != INSIDE) if tags[s] != OUTSIDE]
    words = _cut_at(word_starts)
    rng.shuffle(phrases)
    rng.shuffle(words)
    masked, budget = np.zeros(n, bool), mask_budget(n, rate)
    spans: list[TokenSpan] = []
    while budget > 0 and words:
        s, e = (phrases if phrases and rng.random() < 0.5 else words).pop()
        if not spans or (e - s < budget and not masked[s : e + 1].any()):
            spans.append((s, e))
            masked[s : e + 1] = True
            budget -= e - s + 1
    return sorted(spans)


def _cut_at(starts: np.ndarray) -> list[TokenSpan]:
    """Cut a block into spans, starting a new one wherever `starts` is True."""
    edges = [0, *(1 + np.flatnonzero(starts[1:])).tolist(), len(starts)]
    return [(s, stop - 1) for s, stop in pairwise(edges) if s < stop]
