"""The start/end head for extractive QA (SpanBERT, §4.1), and how any head scores a span."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

IMPOSSIBLE = -1e9  # finite, so that a row with nothing allowed gives no NaN


class SpanScores(NamedTuple):
    """A span (s, e) scores start[s] + end[e], or single[s] when s = e. No answer scores `null`."""

    start: Tensor  # (B, T)
    end: Tensor  # (B, T)
    single: Tensor  # (B, T)
    null: Tensor  # (B,)


def start_end_scores(start_logits: Tensor, end_logits: Tensor) -> SpanScores:
    """Pointing at [CLS], position 0, means no answer."""
    both = start_logits + end_logits
    return SpanScores(start_logits, end_logits, both, both[:, 0])


def start_end_loss(scores: SpanScores, attention_mask: Tensor, spans: Tensor) -> Tensor:
    """(B,): the mean of two cross-entropies. `spans` is (B, 2), with (0, 0) for no answer.

    Padding is left out of the softmax, so that a window's loss does not depend on its batch.
    """
    logits = torch.stack([scores.start, scores.end], dim=-1)  # (B, T, 2)
    logits = logits.masked_fill(attention_mask[..., None] == 0, IMPOSSIBLE)
    return cross_entropy(logits, spans, reduction="none").mean(-1)
