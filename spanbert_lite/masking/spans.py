"""Geometric span masking (SpanBERT, §3.1).

A sampler takes `word_starts`, which is True at the first piece of each word of a block without
its special tokens. It returns sorted spans (s, e) of pieces, both ends inclusive.
"""

import math
from collections.abc import Callable, Iterable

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
    n = len(word_starts)
    edges = [*np.flatnonzero(word_starts).tolist(), n]  # word w is pieces edges[w] … edges[w+1]-1
    word_of = np.cumsum(word_starts) - 1  # (n,)
    cumulative = np.cumsum(span_length_probabilities(p, max_words))
    masked = [False] * n
    left = min(mask_budget(n, rate), n)
    spans = []
    while left > 0:
        anchor = int(rng.integers(n))
        if masked[anchor]:
            continue
        words = 1 + int(np.searchsorted(cumulative[:-1], rng.random()))
        first = word_of[anchor]
        s = edges[first]
        for e in range(s, edges[min(first + words, len(edges) - 1)]):
            left -= not masked[e]  # a piece that is already masked costs nothing
            masked[e] = True
            if left <= 0 and (not whole_words or e + 1 == n or word_starts[e + 1]):
                break
        spans.append((s, e))
    return merge_spans(spans)
