"""PMR's extractor: one score for every span at once. Rows are starts, and columns are ends.

Cell (0, 0), from [CLS] to [CLS], says whether the context answers the query at all.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, gelu, pad

from spanbert_lite.heads.start_end import IMPOSSIBLE


class SpanMatrixHead(nn.Module):
    """logit(i, j) = FFN(h_i) · h_j. The layers are named as in the released checkpoints."""

    def __init__(self, hidden_size: int, inner_size: int = 1024):
        super().__init__()
        self.classifier1 = nn.Linear(hidden_size, inner_size)
        self.dropout = nn.Dropout(0.1)
        self.classifier2 = nn.Linear(inner_size, hidden_size)
        for layer in (self.classifier1, self.classifier2):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def forward(self, states: Tensor) -> Tensor:  # (B, T, H) -> (B, T, T)
        starts = self.classifier2(self.dropout(gelu(self.classifier1(states))))
        with torch.autocast(states.device.type, enabled=False):  # bf16 would tie many cells
            return starts.float() @ states.float().mT


def valid_cells(enabled: Tensor) -> Tensor:
    """(B, T) -> (B, T, T): both ends are enabled, and the start is not after the end."""
    return (enabled[:, :, None] & enabled[:, None, :]).triu()


def gold_cells(answers: Tensor, T: int) -> Tensor:
    """(B, S, 2) -> (B, T, T). Answers are inclusive (s, e), padded with (0, 0)."""
    cells = answers[..., 0] * T + answers[..., 1]  # (B, S)
    flat = torch.zeros(len(answers), T * T, dtype=torch.bool, device=answers.device)
    return flat.scatter(1, cells, cells > 0).view(-1, T, T)


def bce_loss(logits: Tensor, valid: Tensor, gold: Tensor) -> Tensor:
    """(B,): a yes-or-no question for each valid cell, summed. PMR's code takes their mean."""
    losses = binary_cross_entropy_with_logits(logits, gold.float(), reduction="none")
    return losses.where(valid, 0).sum((1, 2))


def softmax_loss(logits: Tensor, valid: Tensor, gold: Tensor) -> Tensor:
    """(B,): log(1 + Σ exp(wrong)) + log(1 + Σ exp(-right)), from Su and others (2022).

    Each term is a softmax against a cell fixed at 0. So it allows any number of answers, and the
    few right cells weigh as much as the thousands of wrong ones.
    """

    def against_zero(scores: Tensor, cells: Tensor) -> Tensor:
        return pad(scores.where(cells, IMPOSSIBLE).flatten(1), (0, 1)).logsumexp(1)

    return against_zero(logits, valid & ~gold) + against_zero(-logits, valid & gold)


def diagonal_band(matrix: Tensor, width: int) -> Tensor:
    """(B, T, T) -> (B, T, width): [s, k] is the cell (s, s + k), or -inf past the end."""
    starts, extra = (torch.arange(n, device=matrix.device) for n in (matrix.shape[1], width))
    ends = (starts[:, None] + extra).expand(len(matrix), -1, -1)
    return pad(matrix, (0, width), value=-torch.inf).gather(2, ends)
