"""An encoder with a head that tags each word: a linear layer, or a CRF over its logits."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import AutoModelForTokenClassification

from spanbert_lite.heads.crf import Crf
from spanbert_lite.tasks.models import HfTaskModel


class TagModel(HfTaskModel):
    """The tags head is transformers' own linear layer. The CRF takes its logits as emissions."""

    def __init__(self, folder: Path, tags: list[str], crf: bool, keep_head: bool):
        super().__init__()
        self.load_classifier(AutoModelForTokenClassification, folder, tags, keep_head)
        self.crf = Crf(types=len(tags) // 2) if crf else None
        if self.crf:
            self.had_head = keep_head and self.load_own_head(folder, may_grow=True)

    def own_head(self) -> tuple[str, nn.Module] | None:
        if self.crf is None:
            return None
        return "tag_crf.", nn.ModuleDict({"emissions": self.hf_model.classifier, "chain": self.crf})

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, T)
        attention_mask: Tensor,  # (B, T)
        firsts: Tensor,  # (B, W): the position of each word's first piece, then zeros
        tags: Tensor,  # (B, W): each word's tag; -1 if unlabelled
        later_tags: Tensor,  # (B, T): 1 + the tag of each piece that is not a word's first, else 0
    ) -> dict[str, Any]:
        logits = self.hf_model(
            input_ids, attention_mask=attention_mask
        ).logits.float()  # (B, T, tags)
        emissions = logits.gather(1, firsts[..., None].expand(-1, -1, logits.shape[2]))
        is_word, gold = firsts > 0, tags.clamp(min=0)
        if self.crf is None:
            losses = cross_entropy(emissions.mT, gold, reduction="none").where(is_word, 0).sum(1)
        else:
            losses = self.crf.loss(emissions, is_word, gold)
        sums: dict[str, Any] = {"tag": losses.where(tags[:, 0] >= 0, 0).sum()}
        # We read only a word's first piece, but transformers' pipeline reads them all.
        later = cross_entropy(logits.mT, later_tags - 1, ignore_index=-1, reduction="sum")
        sums["tag"] = sums["tag"] + later
        if not torch.is_grad_enabled():
            path = self.crf.viterbi(emissions, is_word) if self.crf else emissions.argmax(2)
            sums["outputs"] = path, emissions.softmax(2).gather(2, path[..., None])[..., 0]
        return sums
