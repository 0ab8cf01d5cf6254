"""What the encoder sees in place of a masked span: the 80/10/10 rule."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from spanbert_lite.masking.spans import Span

DrawPieces = Callable[[int, np.random.Generator], np.ndarray]


def unigram_sampler(counts: np.ndarray) -> DrawPieces:
    """A function that draws n piece ids, each in proportion to its count."""
    return partial(_draw, np.cumsum(counts, dtype=np.float64))


def _draw(cumulative: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    return cumulative.searchsorted(rng.random(n) * cumulative[-1], "right")


def corrupt_spans(
    ids: np.ndarray,
    spans: Iterable[Span],
    mask_id: int,
    draw_pieces: DrawPieces,
    rng: np.random.Generator,
) -> np.ndarray:
    """A copy of `ids`, after one draw per span: 80% [MASK], 10% random pieces, 10% unchanged."""
    corrupted = np.array(ids)
    for s, e in spans:
        draw = rng.random()
        if draw < 0.8:
            corrupted[s : e + 1] = mask_id
        elif draw < 0.9:
            corrupted[s : e + 1] = draw_pieces(e - s + 1, rng)
    return corrupted
