"""CorefBERT's head for Quoref (§4.2): a reasoning layer, then starts, ends and how many answers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spanbert_lite.heads.start_end import SpanScores, start_end_loss, start_end_scores


class ReasoningLayer(nn.Module):
    """A new BERT layer, with a quarter of the attention heads and 256 FFN units for each head."""

    def __init__(self, H: int, encoder_heads: int):
        super().__init__()
        self.heads = max(n for n in range(1, max(1, encoder_heads // 4) + 1) if H % n == 0)
        self.qkv, self.mix = nn.Linear(H, 3 * H), nn.Linear(H, H)
        self.up, self.down = nn.Linear(H, 256 * self.heads), nn.Linear(256 * self.heads, H)
        self.layer_norm1, self.layer_norm2 = (nn.LayerNorm(H, eps=1e-12) for _ in range(2))
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: Tensor, attention_mask: Tensor) -> Tensor:  # (B, T, H) -> (B, T, H)
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        is_token = attention_mask[:, None, None].bool()
        mixed = functional.scaled_dot_product_attention(q, k, v, is_token)  # (B, heads, T, size)
        x = self.layer_norm1(x + self.dropout(self.mix(mixed.transpose(1, 2).flatten(2))))
        return self.layer_norm2(x + self.dropout(self.down(functional.gelu(self.up(x)))))


class MultiSpanHead(nn.Module):
    def __init__(self, hidden_size: int, encoder_heads: int, max_answers: int = 2):
        super().__init__()
        self.reasoning = ReasoningLayer(hidden_size, encoder_heads)
        self.start_end = nn.Linear(hidden_size, 2)
        self.count = nn.Linear(hidden_size, max_answers + 1)  # 0, 1, 2 … answers in the window
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)

    def forward(self, states: Tensor, attention_mask: Tensor) -> tuple[SpanScores, Tensor]:
        """Span scores, and (B, max_answers + 1) logits for the count, read from [CLS]."""
        x = self.reasoning(states, attention_mask)
        return start_end_scores(*self.start_end(x).float().unbind(-1)), self.count(x[:, 0]).float()


def multi_span_loss(
    scores: SpanScores, count_logits: Tensor, attention_mask: Tensor, spans: Tensor
) -> Tensor:
    """(B,): Σ over spans (CE_start + CE_end) + CE_count. `spans` is (B, S, 2), padded with (0, 0).

    A window with no span has the one target [CLS].
    """
    is_span = spans[..., 1] > 0  # (B, S)
    span_losses = [2 * start_end_loss(scores, attention_mask, span) for span in spans.unbind(1)]
    has_loss = is_span | (torch.arange(spans.shape[1], device=spans.device) == 0)
    count = is_span.sum(1).clamp(max=count_logits.shape[1] - 1)
    count_loss = functional.cross_entropy(count_logits, count, reduction="none")
    return torch.stack(span_losses, dim=1).where(has_loss, 0).sum(1) + count_loss
