"""The copy objective (CorefBERT, §3.2): a hidden mention points at its other occurrences."""

import torch
from torch import Tensor, nn

from spanbert_lite.heads.start_end import IMPOSSIBLE


class CopyHead(nn.Module):
    """P(j | i) = softmax over j of (v ⊙ h_j) · h_i. Its only weights are the vector v."""

    def __init__(self, hidden_size: int):
        super().__init__()
        self.v = nn.Parameter(torch.full((hidden_size,), 1 / hidden_size))

    def forward(
        self,
        states: Tensor,  # (B, T, H)
        positions: Tensor,  # (B, N): the positions i that copy
        attention_mask: Tensor,  # (B, T): padding cannot be copied
    ) -> Tensor:  # (B, N, T): log P(j | i)
        h_i = states.gather(1, positions[..., None].expand(-1, -1, states.shape[-1]))  # (B, N, H)
        scores = ((self.v * h_i) @ states.mT).float()
        return scores.masked_fill(attention_mask[:, None] == 0, IMPOSSIBLE).log_softmax(-1)


def copying_ends(mentions: Tensor) -> Tensor:
    """(B, N, 2) of bool. A mention's first token copies, and its last too if that is another."""
    s, e = mentions.unbind(-1)
    return torch.stack([s >= 0, e > s], dim=-1)


def copy_loss(log_p: Tensor, referents: Tensor) -> Tensor:
    """-log Σ P(referent), summed over the last axis. Pointing at any referent is right."""
    return -log_p.masked_fill(referents == 0, IMPOSSIBLE).logsumexp(-1)
