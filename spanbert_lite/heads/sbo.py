"""The span boundary objective (SBO) head (SpanBERT, §3.2)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

POSITION_SIZE = 200


class SboHead(nn.Module):
    """Predicts piece i of the span (s, e) from the two states just outside it.

        h0 = [x(s-1); x(e+1); p(i-s)]
        h1 = LayerNorm(GELU(W1·h0 + b1))
        y  = LayerNorm(GELU(W2·h1 + b2))

    The logits are E·y + bias, where E is the encoder's word embedding matrix. Only a span's first
    `max_positions` pieces have an embedding p, so only they are predicted.
    """

    def __init__(
        self,
        hidden_size: int,
        vocab_size: int,
        embedding_size: int | None = None,  # differs from the hidden size in ALBERT
        max_positions: int = 20,
    ):
        super().__init__()
        embedding_size = embedding_size or hidden_size
        self.position_embeddings = nn.Embedding(max_positions, POSITION_SIZE)
        self.linear1 = nn.Linear(2 * hidden_size + POSITION_SIZE, hidden_size)
        self.layer_norm1 = nn.LayerNorm(hidden_size, eps=1e-12)
        self.linear2 = nn.Linear(hidden_size, embedding_size)
        self.layer_norm2 = nn.LayerNorm(embedding_size, eps=1e-12)
        self.bias = nn.Parameter(torch.zeros(vocab_size))
        for layer in (self.position_embeddings, self.linear1, self.linear2):
            nn.init.normal_(layer.weight, std=0.02)
        for layer in (self.linear1, self.linear2):
            nn.init.zeros_(layer.bias)

    def forward(self, left: Tensor, right: Tensor, offset: Tensor) -> Tensor:
        """left = x(s-1) and right = x(e+1), each (M, H); offset = i - s, (M,). Gives (M, E)."""
        h0 = torch.cat([left, right, self.position_embeddings(offset)], dim=-1)  # (M, 2H + 200)
        h1 = self.layer_norm1(gelu(self.linear1(h0)))  # (M, H)
        return self.layer_norm2(gelu(self.linear2(h1)))  # (M, E)
