"""What the encoder sees in place of a hidden span: BERT's 80/10/10 rule.

[MASK] never occurs in real text. If every hidden token became [MASK], the encoder would only have
to work hard where it saw one. So some spans become random tokens, and some stay as they are. The
model must predict the original tokens in all three cases.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from spanbert_lite.text.spans import TokenSpan

DrawTokens = Callable[[int, np.random.Generator], np.ndarray]  # (n, rng) -> n token ids


def unigram_sampler(counts: np.ndarray) -> DrawTokens:
    """Return a function that draws token ids, each in proportion to its entry in `counts` (V,)."""
    return partial(_draw, np.cumsum(counts, dtype=np.float64))


def _draw(cumulative: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Lay the counts end to end, pick n points at random, and find the token under each point."""
    return cumulative.searchsorted(rng.random(n) * cumulative[-1], "right")


def corrupt_spans(
    ids: np.ndarray,
    spans: Iterable[TokenSpan],
    mask_id: int,
    draw_pieces: DrawTokens,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a copy of `ids` with the spans hidden. One random draw decides for a whole span."""
    corrupted = np.array(ids)
    for s, e in spans:
        draw = rng.random()
        if draw < 0.8:  # 80% of the spans become [MASK]
            corrupted[s : e + 1] = mask_id
        elif draw < 0.9:  # 10% become random tokens, and the other 10% stay unchanged
            corrupted[s : e + 1] = draw_pieces(e - s + 1, rng)
    return corrupted
