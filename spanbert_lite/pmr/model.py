"""An encoder with PMR's extractor (the span matrix). Pre-training and every task share it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from spanbert_lite.heads import span_matrix
from spanbert_lite.models.encoders import load_encoder, segment_inputs
from spanbert_lite.models.families import stored_weights
from spanbert_lite.models.folder import TaskModel, read_manifest
from spanbert_lite.report import InputError
from spanbert_lite.text.spans import TokenSpan
from spanbert_lite.text.tokenizer import Frame

PREFIX = "span_transfer."  # the extractor's name in the released checkpoints
UNKNOWN = -1  # a target that is not trained on


class PmrModel(TaskModel):
    def __init__(self, folder: Path, loss: Literal["softmax", "bce"], max_answer_length: int = 30):
        super().__init__()
        self.encoder, self.loss, self.width = load_encoder(folder), loss, max_answer_length
        config = self.encoder.config
        vars(config).pop("auto_map", None)  # the released models name code that we do not save
        inner_size = getattr(config, "projection_intermediate_hidden_size", 1024)
        self.extractor = span_matrix.SpanMatrixHead(config.hidden_size, inner_size)
        self.had_head = self.load_own_head(folder)
        released = {} if read_manifest(folder) else stored_weights(folder, PREFIX)
        if released:
            try:
                self.extractor.load_state_dict(released)
            except RuntimeError:
                raise InputError("has an extractor that its config does not fit.", folder) from None
            self.had_head = True

    def own_head(self) -> tuple[str, nn.Module]:
        return PREFIX, self.extractor

    def logits(self, input_ids: Tensor, attention_mask: Tensor, context: Tensor) -> Tensor:
        """(B, T, T): the logit of the span from each start (row) to each end (column)."""
        positions = torch.arange(input_ids.shape[1], device=input_ids.device)
        segments = segment_inputs(self.encoder, (positions >= context[:, :1]) * attention_mask)
        return self.extractor(self.encoder(input_ids, attention_mask=attention_mask, **segments)[0])

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, T): [CLS] query [SEP] context [SEP]
        attention_mask: Tensor,  # (B, T)
        context: Tensor,  # (B, 2): the context's [start, end) among the tokens
        answers: Tensor,  # (B, 2·S): each answer's first and last token, then zeros; or UNKNOWN
        relevant: Tensor,  # (B, 1): 1 if the context answers the query, 0 if not, or UNKNOWN
    ) -> dict[str, Any]:
        logits, T = self.logits(input_ids, attention_mask, context), input_ids.shape[1]
        positions = torch.arange(T, device=input_ids.device)
        in_context = (positions >= context[:, :1]) & (positions < context[:, 1:])  # (B, T)
        has_spans, has_relevance = answers[:, :1] != UNKNOWN, relevant != UNKNOWN  # (B, 1)
        gold = span_matrix.gold_cells(answers.clamp(min=0).unflatten(1, (-1, 2)), T)
        enabled, span_loss = in_context & has_spans, span_matrix.softmax_loss
        if self.loss == "bce":  # as in the authors' code, (0, 0) is then one cell among the rest
            span_loss = span_matrix.bce_loss
            enabled = enabled | ((positions == 0) & has_spans & has_relevance)
            gold[:, 0, 0] = relevant[:, 0] > 0
            has_relevance = has_relevance & ~has_spans
        relevance = logits[:, 0, :1]  # (B, 1)
        target = (relevant > 0).float()
        relevance_loss = binary_cross_entropy_with_logits(relevance, target, reduction="none")
        sums: dict[str, Any] = {
            "span": span_loss(logits, span_matrix.valid_cells(enabled), gold).sum(),
            "relevance": relevance_loss.where(has_relevance, 0).sum(),
        }
        if not torch.is_grad_enabled():
            scores = logits.where(span_matrix.valid_cells(in_context), -torch.inf)
            sums["outputs"] = span_matrix.diagonal_band(scores, self.width), relevance[:, 0]
        return sums


def has_extractor(folder: Path) -> bool:
    if manifest := read_manifest(folder):
        return "matrix" in manifest.get("heads", [])
    return bool(stored_weights(folder, PREFIX))


def reading(
    frame: Frame,
    query: np.ndarray,
    context: np.ndarray,
    answers: Iterable[TokenSpan] | None = None,  # positions among the context's tokens
    relevant: bool | None = None,
) -> dict[str, np.ndarray]:
    """Make one row of the model's inputs. A target that is None is not trained on."""
    before = len(frame.before) + len(query) + len(frame.between)
    ends = [UNKNOWN] * 2 if answers is None else [before + k for span in answers for k in span]
    return {
        "input_ids": frame.pair(query, context)["input_ids"],
        "context": np.array([before, before + len(context)]),
        "answers": np.array(ends or [0, 0]),
        "relevant": np.array([UNKNOWN if relevant is None else int(relevant)]),
    }


def target_counts(row: dict[str, np.ndarray], loss: str) -> dict[str, int]:
    """The number of targets of each loss term: one for each input, or for bce its valid cells."""
    spans, relevance = (int(row[name][0] != UNKNOWN) for name in ("answers", "relevant"))
    if loss == "softmax" or not spans:
        return {"span": spans, "relevance": relevance}
    enabled = int(row["context"][1] - row["context"][0]) + relevance  # [CLS] is one more position
    return {"span": enabled * (enabled + 1) // 2, "relevance": 0}
