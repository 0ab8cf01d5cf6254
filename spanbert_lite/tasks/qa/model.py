"""An encoder with a head that scores answer spans."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForQuestionAnswering

from spanbert_lite.heads.crf import B, I, O, OneAnswerCrf
from spanbert_lite.heads.multi_span import MultiSpanHead, multi_span_loss
from spanbert_lite.heads.start_end import start_end_loss, start_end_scores
from spanbert_lite.models.encoders import load_hf_model, segment_inputs
from spanbert_lite.tasks.models import HfTaskModel


class CrfHead(nn.Module):
    def __init__(self, hidden_size: int):
        super().__init__()
        self.emissions = nn.Sequential(nn.Dropout(0.1), nn.Linear(hidden_size, 3))
        self.chain = OneAnswerCrf()
        nn.init.normal_(self.get_parameter("emissions.1.weight"), std=0.02)
        nn.init.zeros_(self.get_parameter("emissions.1.bias"))


def bio_tags(spans: Tensor, positions: Tensor) -> Tensor:
    """(B, S, 2) and (T,) -> (B, T). A padding span (0, 0) tags [CLS], which the CRF never reads."""
    s, e = spans[..., :1], spans[..., 1:]
    inside = ((positions > s) & (positions <= e)).any(1)
    return torch.where((positions == s).any(1), B, torch.where(inside, I, O))


class QaModel(HfTaskModel):
    """The start/end head is transformers' own linear layer, so a QA model from the hub loads."""

    def __init__(self, folder: Path, head: str, all_required: bool = False, max_answers: int = 2):
        super().__init__()
        self.hf_model, missing = load_hf_model(AutoModelForQuestionAnswering, folder)
        self.had_head = not any(key.startswith(("qa_outputs", "classifier")) for key in missing)
        self.all_required, config = all_required, self.hf_model.config
        self.crf = CrfHead(config.hidden_size) if head == "crf" else None
        sizes = config.hidden_size, config.num_attention_heads, max_answers
        self.multi_span = MultiSpanHead(*sizes) if head == "multi-span" else None
        if self.own_head():
            self.hf_model.qa_outputs = None
            self.had_head = self.load_own_head(folder)

    def own_head(self) -> tuple[str, nn.Module] | None:
        if self.crf:
            return "crf.", self.crf
        return ("multi_span.", self.multi_span) if self.multi_span else None

    def transformers_part(self) -> Any:
        return self.encoder if self.own_head() else self.hf_model

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, T): [CLS] question [SEP] window [SEP]
        attention_mask: Tensor,  # (B, T)
        context: Tensor,  # (B, 2): the window's [start, end) in the input
        span: Tensor,  # (B, 2·S): answers' first and last tokens; 0, 0 for none; -1 if unlabelled
    ) -> dict[str, Any]:
        positions = torch.arange(input_ids.shape[1], device=input_ids.device)
        second_segment = (positions >= context[:, :1]) * attention_mask
        inputs = {"attention_mask": attention_mask, **segment_inputs(self.encoder, second_segment)}
        spans = span.clamp(min=0).unflatten(1, (-1, 2))  # (B, S, 2)
        extra = []  # an output that tells how many parts the answer has
        if self.multi_span is not None:
            scores, counts = self.multi_span(self.encoder(input_ids, **inputs)[0], attention_mask)
            losses, extra = multi_span_loss(scores, counts, attention_mask, spans), [counts]
        elif self.crf is None:
            logits = self.hf_model(input_ids, **inputs)
            scores = start_end_scores(logits.start_logits.float(), logits.end_logits.float())
            losses = start_end_loss(scores, attention_mask, spans[:, 0])
        else:
            emissions = self.crf.emissions(self.encoder(input_ids, **inputs)[0])  # (B, T, 3)
            on_chain = (positions >= context[:, :1]) & (positions < context[:, 1:])
            scores = self.crf.chain.margins(emissions, on_chain)
            if self.all_required:  # allow every BIO path, and not only those with one span
                losses = self.crf.chain.loss(emissions, on_chain, bio_tags(spans, positions))
                if not torch.is_grad_enabled():
                    extra = [self.crf.chain.viterbi(emissions, on_chain)]
            else:
                losses = self.crf.chain.span_loss(scores, spans[:, 0])
        return {"qa": losses.where(span[:, 0] >= 0, 0).sum(), "outputs": (*scores, *extra)}
