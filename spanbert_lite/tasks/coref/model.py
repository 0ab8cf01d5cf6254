"""An encoder that reads a document segment by segment, and the span-ranking head over them all."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from spanbert_lite.heads.span_ranking import Ranking, SpanRanker, antecedent_loss
from spanbert_lite.models.encoders import load_encoder
from spanbert_lite.models.folder import TaskModel, read_heads
from spanbert_lite.tasks.coref.settings import SPAN_WIDTH, CorefSettings

SEGMENTS_AT_ONCE = 8
PREFIX = "span_ranking."


class CorefModel(TaskModel):
    def __init__(self, folder: Path, settings: CorefSettings):
        super().__init__()
        self.encoder, self.settings = load_encoder(folder), settings
        H = self.encoder.config.hidden_size
        stored = read_heads(folder)
        size = settings.ffnn_size or len(stored.get(f"{PREFIX}from_i.bias", range(H)))
        # Spans that are wider than the table of widths share its last embedding.
        widths = settings.max_span_width or SPAN_WIDTH
        widths = len(stored.get(f"{PREFIX}width.weight", range(widths)))
        self.span_ranking = SpanRanker(H, size, widths)
        self.had_head = self.load_own_head(folder)

    def encode(self, input_ids: Tensor, segment: Tensor) -> Tensor:
        """(T,) -> (T, H). No token attends outside its own segment."""
        rows, states = input_ids.split(segment.bincount().tolist()), []
        for first in range(0, len(rows), SEGMENTS_AT_ONCE):
            part = list(rows[first : first + SEGMENTS_AT_ONCE])
            ids = pad_sequence(part, True, self.encoder.config.pad_token_id or 0)
            mask = pad_sequence([torch.ones_like(row) for row in part], batch_first=True)
            states.append(self.encoder(ids, attention_mask=mask)[0][mask.bool()])
        return torch.cat(states)

    def own_head(self) -> tuple[str, nn.Module]:
        return PREFIX, self.span_ranking

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, T): each row is a document, its segments one after another
        attention_mask: Tensor,
        segment: Tensor,  # (B, T)
        speaker: Tensor,  # (B, T)
        starts: Tensor,  # (B, N): the candidates' first tokens, like `ends` and `cluster`
        ends: Tensor,
        cluster: Tensor,  # numbered from 1; 0 for a span that is no mention
        sizes: Tensor,  # (B, 3): T, N and K without padding
        genre: Tensor,  # (B, 1)
    ) -> dict[str, Any]:
        rankings, link_losses, mention_losses = [], [], []
        for b, (T, N, K) in enumerate(sizes.tolist()):
            x = self.encode(input_ids[b, :T], segment[b, :T])
            spans, gold = torch.stack([starts[b, :N], ends[b, :N]], dim=1), cluster[b, :N]
            C = self.settings.antecedents
            ranking = self.span_ranking(x, spans, speaker[b], segment[b], genre[b], K, C)
            rankings.append(ranking)
            link_losses.append(
                antecedent_loss(ranking.scores, ranking.antecedents, gold[ranking.kept])
            )
            mention_losses.append(self.mention_loss(x, spans, gold > 0, ranking))
        return {
            "antecedent": torch.stack(link_losses).sum(),
            "mention": torch.stack(mention_losses).sum() * self.settings.mention_weight,
            "outputs": tuple(map(list, zip(*rankings, strict=True))),
        }

    def mention_loss(self, x: Tensor, spans: Tensor, gold: Tensor, ranking: Ranking) -> Tensor:
        """Binary cross-entropy on the kept spans, and on the gold mentions that pruning lost.

        The antecedent loss cannot reach those, and gives the sign of m no meaning.
        """
        head, lost = self.span_ranking, spans[gold.index_fill(0, ranking.kept, False)]
        m = torch.cat([ranking.mention_scores, head.mention_scores(head.represent(x, lost), lost)])
        wanted = functional.pad(gold[ranking.kept].float(), (0, len(lost)), value=1)
        return functional.binary_cross_entropy_with_logits(m, wanted, reduction="sum")
