"""Cross-entropy against a sample of the vocabulary, in place of all of it (Jean et al., 2015).

In a small model, the product with the whole vocabulary costs more than the encoder does. The
softmax's denominator is a sum over the vocabulary, so a sample can estimate it: a token that is
drawn with probability p stands for 1/p tokens, and its logit is raised by -log p.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, linear


class Sample(NamedTuple):
    ids: Tensor  # (K,) distinct tokens
    log_p: Tensor  # (K,) the log of the probability that each had of being in the sample


def inclusion_probabilities(counts: np.ndarray, size: int) -> np.ndarray:
    """(V,) in proportion to count^0.75, but at most 1, and with a sum of `size`.

    So the most frequent tokens are in every sample, and a token outside the corpus is in none.
    """
    weights = counts.astype(float) ** 0.75
    if np.count_nonzero(weights) <= size:
        return (weights > 0).astype(float)
    certain = np.zeros(len(weights), bool)
    while True:
        p = weights * (size - certain.sum()) / weights[~certain].sum()
        too_likely = ~certain & (p > 1)
        if not too_likely.any():
            return np.where(certain, 1.0, p)
        certain |= too_likely


class VocabularySampler:
    """Draws exactly K distinct tokens, each with its own probability, by systematic sampling.

    It lays the probabilities end to end, and takes a token at every whole step from a random start.
    """

    def __init__(self, counts: np.ndarray, size: int):
        p = inclusion_probabilities(counts, size)
        self._ids = torch.from_numpy(np.flatnonzero(p))
        self._p = torch.from_numpy(p[p > 0])
        self._ends, self._size = self._p.cumsum(0), round(p.sum())

    def __call__(self, device: torch.device) -> Sample:
        """It draws from PyTorch's generator, as dropout does, so a resumed run draws the same."""
        points = torch.arange(self._size) + torch.rand((), dtype=torch.float64)
        chosen = torch.searchsorted(self._ends[:-1], points, right=True)
        ids, log_p = self._ids[chosen], self._p[chosen].log().float()
        is_cuda = device.type == "cuda"  # see Batch.on
        return Sample(ids.to(device, non_blocking=is_cuda), log_p.to(device, non_blocking=is_cuda))


class SampledLoss:
    """The summed loss of one batch's masked positions. MLM and SBO share the embeddings' lookup."""

    def __init__(self, embeddings: Tensor, sample: Sample, targets: Tensor, sparse: bool = False):
        self.sample, self.targets = sample, targets.clamp(min=0)  # (M,)
        rows = embedding(torch.cat([self.targets, sample.ids]), embeddings, sparse=sparse)
        self.of_targets, self.of_sample = rows.split([len(targets), len(sample.ids)])
        # A target counts in full, so it must not count again if it was also drawn.
        self.is_target = self.targets[:, None] == sample.ids  # (M, K)

    def __call__(self, y: Tensor, bias: Tensor, kept: Tensor) -> Tensor:
        """y is (M, E), and `kept` (M,) is False for a position that this head skips."""
        target = ((y * self.of_targets).sum(1) + bias[self.targets]).float()  # (M,)
        others = linear(y, self.of_sample, bias[self.sample.ids] - self.sample.log_p)  # (M, K)
        logits = torch.cat([target[:, None], others.masked_fill_(self.is_target, -torch.inf)], 1)
        return -logits.log_softmax(1)[:, 0].where(kept, 0).sum()
