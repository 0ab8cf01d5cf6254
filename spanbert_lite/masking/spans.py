"""Span masking: choose which tokens to hide (SpanBERT, §3.1).

This is the first of the eight core files. Read in this order, they explain one update of
pre-training:

    1. masking/spans.py          chooses the spans to hide
    2. masking/corruption.py     replaces their tokens
    3. masking/collator.py       makes a batch, with the position and boundaries of each target
    4. heads/sbo.py              predicts a hidden token from the boundaries of its span
    5. heads/vocabulary_loss.py  scores a prediction against the whole vocabulary
    6. pretraining/model.py      joins the encoder and the heads, and computes the loss
    7. pretraining/pretrain.py   joins the model and the text into a job
    8. training/loop.py          updates the weights

The comments give tensor shapes with these letters: B is the batch size, T the tokens in a row, H
the hidden size, E the embedding size, V the vocabulary size, and M the masked positions.

A *sampler* is a function `sampler(word_starts, rng)`. `word_starts` has one entry for each subword
token of a text, without [CLS] and [SEP]. It is True where the token begins a word. The sampler
returns sorted spans (s, e) of token positions, and both ends belong to the span. Our own samplers
also take the masking `rate`. A few names say "piece", which is WordPiece's word for a token.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from spanbert_lite.text.spans import TokenSpan

Sampler = Callable[[np.ndarray, np.random.Generator], list[TokenSpan]]


def mask_budget(tokens: int, rate: float = 0.15) -> int:
    """How many of the tokens to hide."""
    return math.ceil(round(rate * tokens, 9))  # round first, as 0.07 * 100 is 7.000000000000001


def span_length_probabilities(p: float = 0.2, max_words: int = 10) -> np.ndarray:
    """The probability of each span length, from 1 to `max_words` words.

    This is a geometric distribution, truncated and then normalised again. The paper says "clipped",
    but only truncating gives the mean of 3.8 words that it reports.
    """
    weights = p * (1 - p) ** np.arange(max_words)
    return weights / weights.sum()


def merge_spans(spans: Iterable[TokenSpan]) -> list[TokenSpan]:
    """Join spans that overlap or touch, so that the token beside a span is never itself hidden."""
    merged: list[TokenSpan] = []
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
) -> list[TokenSpan]:
    """Hide spans of words until the share `rate` of the tokens is hidden.

    The last span stops as soon as the budget is met, even inside a word. With `whole_words` it
    finishes that word, and so may pass the budget.
    """
    n, starts = len(word_starts), np.asarray(word_starts).tolist()  # a list is faster to index
    thresholds = _length_thresholds(p, max_words)
    masked = [False] * n
    budget = min(mask_budget(n, rate), n)
    spans = []
    while budget > 0:
        # Draw a token that is still visible, and a length in words.
        s = int(n * rng.random())
        if masked[s]:
            continue
        words_left = 1 + bisect_left(thresholds, rng.random())
        # Go back to the start of that token's word, and hide tokens from there on.
        while s > 0 and not starts[s]:
            s -= 1
        for e in range(s, n):
            if not masked[e]:  # a token that an earlier span has hidden costs nothing
                masked[e] = True
                budget -= 1
            word_ends = e + 1 == n or starts[e + 1]
            if word_ends:
                words_left -= 1
            may_stop_here = word_ends or not whole_words
            if words_left == 0 or (budget <= 0 and may_stop_here):
                break
        spans.append((s, e))
    return merge_spans(spans)


@cache
def _length_thresholds(p: float, max_words: int) -> list[float]:
    """The cumulative probabilities. A uniform draw above k of them gives a span of k + 1 words."""
    return np.cumsum(span_length_probabilities(p, max_words))[:-1].tolist()


def sample_mixed(
    word_starts: np.ndarray, rng: np.random.Generator, rate: float = 0.3
) -> list[TokenSpan]:
    """Spend a sixth of the budget on spans, and the rest on single tokens.

    This is not in the paper. Our own recipe uses it (see pretraining/pretrain.py), because a small
    model learns more from one pass over a text when most hidden tokens have visible neighbours.
    """
    spans = sample_spans(word_starts, rng, rate / 6)
    is_visible = np.ones(len(word_starts), bool)
    for s, e in spans:
        is_visible[s : e + 1] = False
    budget = mask_budget(len(word_starts), rate) - np.count_nonzero(~is_visible)
    singles = rng.choice(np.flatnonzero(is_visible), budget, replace=False).tolist()
    return sorted(spans + [(i, i) for i in singles])
