"""An encoder that reads a claim with each evidence sentence, and KGAT over those nodes."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from spanbert_lite.heads.kgat import Kgat
from spanbert_lite.models.encoders import encode_rows, load_encoder
from spanbert_lite.models.folder import TaskModel

CLAIM, EVIDENCE = 1, 2


class KgatModel(TaskModel):
    def __init__(self, folder: Path, labels: int, keep_head: bool):
        super().__init__()
        self.encoder = load_encoder(folder)
        self.kgat = Kgat(self.encoder.config.hidden_size, labels)
        self.had_head = keep_head and self.load_own_head(folder, may_grow=True)

    def own_head(self) -> tuple[str, nn.Module]:
        return "kgat.", self.kgat

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, N, T): [CLS] claim [SEP] title [SEP] sentence [SEP]
        attention_mask: Tensor,
        side: Tensor,  # (B, N, T): CLAIM, EVIDENCE or 0. RoBERTa has no segment ids to tell by
        target: Tensor,  # (B, 1): the label's index, or NaN
    ) -> dict[str, Any]:
        states = encode_rows(self.encoder, input_ids, attention_mask, (side == EVIDENCE).long())
        graphs, kgat = [], self.kgat.float()
        with torch.autocast(states.device.type, enabled=False):  # 16 bits would blur the kernels
            for b, lengths in enumerate(attention_mask.sum(-1).tolist()):
                own = b, slice(sum(map(bool, lengths))), slice(max(lengths))  # no absent node
                sides = side[own] == CLAIM, side[own] == EVIDENCE
                graphs.append(kgat(states[own].float(), *sides))
        log_p = torch.stack([graph.log_p for graph in graphs])  # (B, labels)
        losses = -log_p.gather(1, target.nan_to_num().long())
        outputs = tuple(map(list, zip(*graphs, strict=True)))
        return {"label": losses.where(~target.isnan(), 0).sum(), "outputs": outputs}
