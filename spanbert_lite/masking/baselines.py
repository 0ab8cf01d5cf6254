"""The schemes that SpanBERT is compared with (§6.1). See spans.py for what a sampler is.

Their spans are left unmerged, so each piece or word gets an 80/10/10 draw of its own.
"""

import numpy as np

from spanbert_lite.masking.spans import Span, mask_budget


def sample_pieces(
    word_starts: np.ndarray, rng: np.random.Generator, rate: float = 0.15
) -> list[Span]:
    """BERT's masking: uniform pieces, without replacement."""
    n = len(word_starts)
    chosen = rng.choice(n, size=mask_budget(n, rate), replace=False)
    return [(i, i) for i in sorted(chosen.tolist())]


def sample_words(
    word_starts: np.ndarray, rng: np.random.Generator, rate: float = 0.15
) -> list[Span]:
    """Uniform words with all their pieces. After the first, one that does not fit is skipped."""
    edges = [*np.flatnonzero(word_starts).tolist(), len(word_starts)]
    left = mask_budget(len(word_starts), rate)
    spans: list[Span] = []
    for word in rng.permutation(len(edges) - 1).tolist():
        if left <= 0:
            break
        length = edges[word + 1] - edges[word]
        if length <= left or not spans:
            spans.append((edges[word], edges[word + 1] - 1))
            left -= length
    return sorted(spans)
