"""How often a hidden mention is copied rightly, by the copy head and by a rule of thumb.

Only mentions that show wholly as [MASK] count. The others can be found by their own spelling.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spanbert_lite.masking.collator import IGNORE, SpanMaskingCollator
from spanbert_lite.text.tokenizer import structural_ids


def hidden_mentions(batch: Mapping[str, Tensor], mask_id: int) -> Tensor:
    """(B, N) of bool."""
    s, e = batch["mentions"].unbind(-1)
    j = torch.arange(batch["input_ids"].shape[1], device=s.device)
    inside = (j >= s[..., None]) & (j <= e[..., None])  # (B, N, T)
    return (s >= 0) & ~(inside & (batch["input_ids"] != mask_id)[:, None]).any(-1)


@torch.no_grad()
def head_hits(model: Any, batch: Mapping[str, Tensor], tokenizer: Any) -> np.ndarray:
    """For each hidden mention: 1 if its first piece's likeliest source begins a referent.

    It chooses among visible pieces. Otherwise an untrained head would always choose itself.
    """
    ids, first = batch["input_ids"], batch["mentions"][..., 0].clamp(min=0)
    states = model.states(ids, batch["attention_mask"], batch.get("token_type_ids"))
    is_visible = ~torch.isin(ids, ids.new_tensor(structural_ids(tokenizer)))
    choice = model.copy(states, first, is_visible).argmax(-1, keepdim=True)  # (B, N, 1)
    hits = batch["referents"][:, :, 0].gather(-1, choice)[..., 0]
    return hits[hidden_mentions(batch, tokenizer.mask_token_id)].float().cpu().numpy()


def frequent_noun_hits(
    collator: SpanMaskingCollator, rows: Sequence[Mapping[str, Any]], batch: Mapping[str, Tensor]
) -> np.ndarray:
    """The same for always choosing the block's most frequent unmasked noun. A tie shares the 1."""
    hidden, hits = hidden_mentions(batch, collator.tokenizer.mask_token_id), []
    for b, row in enumerate(rows):
        groups, labels = collator.noun_groups(row["input_ids"], row["nouns"]), batch["labels"][b]
        counts = [sum(int(labels[s]) == IGNORE for s, _ in group) for group in groups]
        best = [group for group, n in zip(groups, counts, strict=True) if n == max(counts)]
        for s, e in batch["mentions"][b][hidden[b]].tolist():
            hits.append(sum((s, e) in group for group in best) / len(best))
    return np.array(hits)
