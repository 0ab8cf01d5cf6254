"""An encoder that reads a document in windows, and the bilinear head over its entities."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from spanbert_lite.heads.bilinear import BilinearHead, entity_states
from spanbert_lite.models.encoders import encode_rows, load_encoder
from spanbert_lite.models.folder import TaskModel

PAIRS_AT_ONCE = 1800  # also the most that training draws from one document


class DocRelationModel(TaskModel):
    """Class 0 is Na, which is on for a pair with no relation."""

    def __init__(self, folder: Path, classes: int, keep_head: bool):
        super().__init__()
        self.encoder = load_encoder(folder)
        self.bilinear = BilinearHead(self.encoder.config.hidden_size, classes)
        self.had_head = keep_head and self.load_own_head(folder, may_grow=True)

    def own_head(self) -> tuple[str, nn.Module]:
        return "bilinear.", self.bilinear

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, N, T): each document's windows
        attention_mask: Tensor,
        mentions: Tensor,  # (B, M, 4): entity, window, s, e
        first: Tensor,  # (B, entities): each one's first mention, in pieces of the document
        pairs: Tensor,  # (B, P, 2): head, tail
        facts: Tensor,  # (B, F, 3): head, tail, class
        sizes: Tensor,  # (B, 4): M, P and F without padding, and whether it is labelled
    ) -> dict[str, Any]:
        states, T = encode_rows(self.encoder, input_ids, attention_mask), input_ids.shape[-1]
        total, scores = states.new_zeros((), dtype=torch.float32), []
        for b, (M, P, F, labelled) in enumerate(sizes.tolist()):
            entity, window, s, e = mentions[b, :M].unbind(1)
            flat = torch.stack([entity, window * T + s, window * T + e], dim=1)
            x = entity_states(states[b].flatten(0, 1), flat, first.shape[1])
            parts = pairs[b, :P].split(PAIRS_AT_ONCE)
            logits = torch.cat([self.bilinear(x, first[b], part) for part in parts])  # (P, classes)

            pair, fact = (pairs[b, :P, None] == facts[b, :F, :2]).all(-1).nonzero(as_tuple=True)
            wanted = torch.zeros_like(logits)
            wanted[pair, facts[b, fact, 2]] = 1
            wanted[:, 0] = wanted.sum(1) == 0
            loss = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
            total = total + labelled * loss / logits.shape[1]
            scores.append(logits[:, 1:].sigmoid())
        return {"relation": total, "outputs": (scores,)}
