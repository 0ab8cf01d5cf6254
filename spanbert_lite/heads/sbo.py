"""The span boundary objective (SBO) head (SpanBERT, §3.2)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

POSITION_SIZE = 200


class SboHead(nn.Module):
    """Predicts token i of the span (s, e) from the two hidden states just outside the span.

    Hide the name in "designed by Oda Fenwright in 1851". SBO must predict the whole name from the
    hidden states x of "by" and "in". It can do so only if they describe the text between them. A
    position embedding p tells it which token of the span to predict: the first, the second, and so
    on.

        h0 = [x(s-1); x(e+1); p(i-s)]
        h1 = LayerNorm(GELU(W1·h0 + b1))
        y  = LayerNorm(GELU(W2·h1 + b2))

    heads/vocabulary_loss.py turns y and `bias` into a score for each token of the vocabulary. Only
    the first `max_positions` tokens of a span have an embedding p, so only they are predicted.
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
        self.bias = nn.Parameter(torch.zeros(vocab_size))  # (V,), added to the logits
        # Initialise the layers as BERT does.
        for layer in (self.position_embeddings, self.linear1, self.linear2):
            nn.init.normal_(layer.weight, std=0.02)
        for layer in (self.linear1, self.linear2):
            nn.init.zeros_(layer.bias)

    def forward(
        self,
        left: Tensor,  # (M, H): x(s-1). Here M counts the masked tokens of the whole batch
        right: Tensor,  # (M, H): x(e+1)
        offset: Tensor,  # (M,): i - s, which is 0 for the first token of a span
    ) -> Tensor:
        h0 = torch.cat([left, right, self.position_embeddings(offset)], dim=-1)  # (M, 2H + 200)
        h1 = self.layer_norm1(gelu(self.linear1(h0)))  # (M, H)
        return self.layer_norm2(gelu(self.linear2(h1)))  # (M, E)
