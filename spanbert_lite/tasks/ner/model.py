"""An encoder with a head that tags each word: a linear layer, or a CRF over its logits."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import AutoModelForTokenClassification

from spanbert_lite.heads.crf import Crf
from spanbert_lite.models.encoders import load_stock_model, read_config
from spanbert_lite.models.families import stored_weights
from spanbert_lite.models.folder import (
    load_first_labels,
    load_head,
    save_stock_model,
)
from spanbert_lite.training.checkpoints import save_tensors
from spanbert_lite.training.runs import HEADS_FILE


class TagModel(nn.Module):
    """The tags head is transformers' own linear layer. The CRF takes its logits as emissions."""

    def __init__(self, folder: Path, tags: list[str], crf: bool, keep_head: bool):
        super().__init__()
        config = read_config(folder)
        has_new_tags = keep_head and len(tags) > config.num_labels
        config.id2label, config.label2id = dict(enumerate(tags)), {t: k for k, t in enumerate(tags)}
        self.stock, missing = load_stock_model(AutoModelForTokenClassification, folder, config)
        self.had_head = keep_head and not any("classifier" in key for key in missing)
        if has_new_tags and (stored := stored_weights(folder, "classifier.")):
            load_first_labels(self.stock.classifier, stored)
            self.had_head = True
        elif not self.had_head:
            nn.init.normal_(self.stock.classifier.weight, std=0.02)
            nn.init.zeros_(self.stock.classifier.bias)
        self.crf = Crf(types=len(tags) // 2) if crf else None
        if self.crf:
            self.had_head = keep_head and load_head(
                self._crf_head(), "tag_crf.", folder, may_grow=True
            )

    @property
    def encoder(self) -> Any:
        return self.stock.base_model

    def _crf_head(self) -> nn.Module:
        assert self.crf is not None
        return nn.ModuleDict({"emissions": self.stock.classifier, "chain": self.crf})

    def forward(
        self,
        input_ids: Tensor,  # (B, T)
        attention_mask: Tensor,  # (B, T)
        firsts: Tensor,  # (B, W): the position of each word's first piece, then zeros
        tags: Tensor,  # (B, W): each word's tag; -1 if unlabelled
        later_tags: Tensor,  # (B, T): 1 + the tag of each piece that is not a word's first, else 0
    ) -> dict[str, Any]:
        logits = self.stock(input_ids, attention_mask=attention_mask).logits.float()  # (B, T, tags)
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

    def save(self, folder: Path) -> None:
        """With a CRF too, since some families have more layers than the classifier on top."""
        save_stock_model(self.stock, folder)
        if self.crf:
            head = self._crf_head().state_dict(prefix="tag_crf.")
            save_tensors(head, folder / HEADS_FILE)
