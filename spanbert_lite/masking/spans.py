"""Geometric span masking (SpanBERT, §3.1).

A sampler takes `word_starts`, which is True at the first piece of each word of a block without
its special tokens. It returns sorted spans (s, e) of pieces, both ends inclusive.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

Span = tuple[int, int]
Sampler = Callable[[np.ndarray, np.random.Generator], list[Span]]


def mask_budget(pieces: int, rate: float = 0.15) -> int:
    return math.ceil(round(rate * pieces, 9))  # rounded first: 0.07 * 100 is 7.000000000000001


def span_length_probabilities(p: float = 0.2, max_words: int = 10) -> np.ndarray:
    """P(l) for l = 1 … max_words words: geometric, truncated and renormalised.

    The paper says "clipped", but only truncating gives its mean of 3.8 words.
    """
    weights = p * (1 - p) ** np.arange(max_words)
    return weights / weights.sum()


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Join spans that overlap or touch, so that no boundary piece is itself masked."""
    merged: list[Span] = []
    for s, e in sorted(spans):
        if merged and s <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(e, merged[-1][1]))
        else:
            merged.append((s, e))
    return merged


def sample_spans(
    word_starts: np.ndarray,
    rng: np.random.Generator,
    rate: float = 0.15,
    p: float = 0.2,
    max_words: int = 10,
    whole_words: bool = False,
) -> list[Span]:
    """Mask spans of words until ceil(rate · n) pieces are hidden.

    The last span stops the moment the budget is met, even inside a word. With `whole_words` it
    finishes that word, and may pass the budget.
    """
    n, starts = len(word_starts), np.asarray(word_starts).tolist()  # a list is faster to index
    thresholds = _length_thresholds(p, max_words)
    masked = [False] * n
    left = min(mask_budget(n, rate), n)
    spans = []
    while left > 0:
        s = int(n * rng.random())  # the anchor: a uniform piece
        if masked[s]:
            continue
        words = 1 + bisect_left(thresholds, rng.random())
        while s > 0 and not starts[s]:
            s -= 1
        for e in range(s, n):
            left -= not masked[e]  # a piece that is already masked costs nothing
            masked[e] = True
            word_ends = e + 1 == n or starts[e + 1]
            words -= word_ends
            if words == 0 or (left <= 0 and (word_ends or not whole_words)):
                break
        spans.append((s, e))
    return merge_spans(spans)


def sample_mixed(
    word_starts: np.ndarray, rng: np.random.Generator, rate: float = 0.3
) -> list[Span]:
    """Spend a sixth of the budget on spans, and the rest on single tokens. Not in the paper.

    A small model learns more from one pass when most of its targets have visible neighbours.
    """
    spans = sample_spans(word_starts, rng, rate / 6)
    is_free = np.ones(len(word_starts), bool)
    for s, e in spans:
        is_free[s : e + 1] = False
    left = mask_budget(len(word_starts), rate) - np.count_nonzero(~is_free)
    singles = rng.choice(np.flatnonzero(is_free), left, replace=False).tolist()
    return sorted(spans + [(i, i) for i in singles])


@cache
def _length_thresholds(p: float, max_words: int) -> list[float]:
    """A uniform draw that passes k of these gives a span of k + 1 words."""
    return np.cumsum(span_length_probabilities(p, max_words))[:-1].tolist()
