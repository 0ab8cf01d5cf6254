"""Score each candidate in the pronoun's place with the MLM head (CorefBERT, §4.5)."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from spanbert_lite.models.encoders import encode_rows
from spanbert_lite.models.folder import TaskModel
from spanbert_lite.pretraining.model import SpanBertForPreTraining
from spanbert_lite.report import InputError, briefly
from spanbert_lite.tasks.pronoun.settings import PronounSettings


def pronoun_loss(s: Tensor, present: Tensor, label: Tensor, alpha: float, beta: float) -> Tensor:
    """(B,): -s(a) + alpha · Σ over wrong b of max(0, s(b) - s(a) + beta). `s` is (B, N)."""
    right = s.gather(1, label[:, None])  # (B, 1)
    wrong = present & (torch.arange(s.shape[1], device=s.device) != label[:, None])
    return -right[:, 0] + alpha * (s - right + beta).relu().where(wrong, 0).sum(1)


class PronounModel(TaskModel):
    def __init__(self, folder: Path, settings: PronounSettings):
        super().__init__()
        with briefly():
            self.lm = SpanBertForPreTraining.from_pretrained(folder, sbo_weight=0)
        self.settings, self.had_head = settings, True
        if self.lm.new_heads:
            raise InputError(
                "The model has no trained MLM head, so its choice of candidate would be random. "
                "Use one that has, such as google-bert/bert-base-cased, or give it one with "
                "`spanbert-lite pretrain --model …`."
            )

    @property
    def encoder(self) -> Any:  # type: ignore[override]
        return self.lm.encoder

    def save(self, folder: Path) -> None:
        self.lm.save(folder)

    def restore(self, folder: Path) -> None:
        self.lm.restore(folder)

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, N, T): the text once for each candidate, with a [MASK] per piece
        attention_mask: Tensor,
        pieces: Tensor,  # (B, N, T): 1 + the candidate's piece under each [MASK], and 0 elsewhere
        label: Tensor,  # (B, 1): the right candidate; negative if there is none to learn
    ) -> dict[str, Any]:
        masked = pieces > 0
        y = self.lm.mlm(encode_rows(self.encoder, input_ids, attention_mask)[masked])  # (M, E)
        logits = functional.linear(y, self.lm.embeddings, self.lm.mlm.bias).float()  # (M, V)
        log_p = -functional.cross_entropy(logits, pieces[masked] - 1, reduction="none")
        s = log_p.new_zeros(masked.shape).masked_scatter(masked, log_p).sum(-1)  # (B, N)
        if self.settings.candidate_score == "mean":
            s = s / masked.sum(-1).clamp(min=1)
        hinge = self.settings.hinge_weight, self.settings.hinge_margin
        losses = pronoun_loss(s, masked.any(-1), label[:, 0].clamp(min=0), *hinge)
        return {"pronoun": losses.where(label[:, 0] >= 0, 0).sum(), "outputs": (s,)}
