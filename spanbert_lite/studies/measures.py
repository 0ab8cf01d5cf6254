"""Measure what a pre-trained encoder knows about masked spans. Every model gets the same masks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from spanbert_lite.masking.collator import IGNORE, SpanMaskingCollator
from spanbert_lite.report import InputError

Rows = Sequence[np.ndarray]  # each is [CLS] block [SEP]
PENALTY = 100.0  # the L2 penalty of the probe's ridge regression. It was not tuned


def _encoded(
    model: Any, tokenizer: Any, rows: Rows, masking: str
) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
    """Yield batches and hidden states (B, T, H). Every target is [MASK], so none can be copied."""
    collator = SpanMaskingCollator(tokenizer, masking=masking, seed=0)
    rows = sorted(rows, key=len)
    for first in range(0, len(rows), 16):
        batch = {name: t.to(model.device) for name, t in collator(rows[first : first + 16]).items()}
        ids = batch["input_ids"].where(batch["labels"] == IGNORE, tokenizer.mask_token_id)
        yield batch, model.encoder(ids, attention_mask=batch["attention_mask"])[0]


@torch.no_grad()
def recovery(model: Any, tokenizer: Any, rows: Rows, masking: str = "span") -> float:
    """Masked-token accuracy: the percentage of masked tokens that MLM predicts correctly."""
    right = []
    for batch, states in _encoded(model, tokenizer, rows, masking):
        masked = batch["labels"] != IGNORE
        logits = linear(model.mlm(states[masked]), model.embeddings, model.mlm.bias)  # (M, V)
        right.append(logits.argmax(1) == batch["labels"][masked])
    return 100 * torch.cat(right).float().mean().item()


@torch.no_grad()
def boundary_states(model: Any, tokenizer: Any, rows: Rows) -> tuple[Tensor, Tensor]:
    """For N masked spans: their boundaries' hidden states (N, 2H), and their end tokens (N, 2)."""
    features, ends = [], []
    for batch, states in _encoded(model, tokenizer, rows, "span"):
        left, right = batch["boundaries"].unbind(-1)  # each (B, M)
        opens = (left >= 0) & (batch["masked_positions"] == left + 1)  # true once for each span
        b, left, right = opens.nonzero()[:, 0], left[opens], right[opens]
        features.append(torch.cat([states[b, left], states[b, right]], dim=1))
        ends.append(torch.stack([batch["labels"][b, left + 1], batch["labels"][b, right - 1]], 1))
    return torch.cat(features).cpu(), torch.cat(ends).cpu()


def probe(train_x: Tensor, train_y: Tensor, dev_x: Tensor) -> Tensor:
    """Fit a linear map from hidden states (N, D) to tokens (N,), and predict for `dev_x`.

    Ridge regression has a closed form, so the probe adds no seed and no schedule of its own.
    """
    mean, deviation = train_x.mean(0), train_x.std(0) + 1e-6
    train_x, dev_x = (train_x - mean) / deviation, (dev_x - mean) / deviation
    tokens, classes, counts = train_y.unique(return_inverse=True, return_counts=True)
    xty = torch.zeros(len(tokens), len(mean)).index_add_(0, classes, train_x).T  # XᵀY, (D, C)
    weights = torch.linalg.solve(train_x.T @ train_x + PENALTY * torch.eye(len(mean)), xty)
    return tokens[(dev_x @ weights + counts / len(train_y)).argmax(1)]


def boundary_probe(model: Any, tokenizer: Any, train: Rows, dev: Rows) -> float:
    """How often, in percent, a probe predicts a span's first and last token from its boundaries."""
    train_x, train_y = boundary_states(model, tokenizer, train)
    dev_x, dev_y = boundary_states(model, tokenizer, dev)
    if min(len(train_x), len(dev_x)) < 2:
        raise InputError("The text has too few spans to measure. Give it more text.")
    guesses = torch.stack([probe(train_x, tokens, dev_x) for tokens in train_y.T], dim=1)
    return 100 * (guesses == dev_y).float().mean().item()
