"""An encoder with a head that scores answer spans."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForQuestionAnswering

from spanbert_lite.heads.crf import OneAnswerCrf
from spanbert_lite.heads.start_end import start_end_loss, start_end_scores
from spanbert_lite.training.checkpoints import save_tensors
from spanbert_lite.training.encoders import load_stock_model, segment_inputs
from spanbert_lite.training.runs import HEADS_FILE, read_heads


class CrfHead(nn.Module):
    def __init__(self, hidden_size: int):
        super().__init__()
        self.emissions = nn.Sequential(nn.Dropout(0.1), nn.Linear(hidden_size, 3))
        self.chain = OneAnswerCrf()
        nn.init.normal_(self.get_parameter("emissions.1.weight"), std=0.02)
        nn.init.zeros_(self.get_parameter("emissions.1.bias"))


class QaModel(nn.Module):
    """The start/end head is transformers' own linear layer, so any hub reader loads as it is."""

    def __init__(self, folder: Path, head: str):
        super().__init__()
        self.stock, missing = load_stock_model(AutoModelForQuestionAnswering, folder)
        self.had_head = not any(key.startswith("qa_outputs") for key in missing)
        self.crf = None
        if head == "crf":
            self.stock.qa_outputs = None
            self.crf = CrfHead(self.stock.config.hidden_size)
            stored = {key[4:]: t for key, t in read_heads(folder).items() if key.startswith("crf.")}
            self.had_head = bool(stored)
            if stored:
                self.crf.load_state_dict(stored)

    @property
    def encoder(self) -> Any:
        return self.stock.base_model

    def forward(
        self,
        input_ids: Tensor,  # (B, T): [CLS] question [SEP] window [SEP]
        attention_mask: Tensor,  # (B, T)
        context: Tensor,  # (B, 2): the window's [start, end) in the input
        span: Tensor,  # (B, 2): the answer's (s, e); (0, 0) for none, (-1, -1) if unlabelled
    ) -> dict[str, Any]:
        positions = torch.arange(input_ids.shape[1], device=input_ids.device)
        second_segment = (positions >= context[:, :1]) * attention_mask
        inputs = {"attention_mask": attention_mask, **segment_inputs(self.encoder, second_segment)}
        if self.crf is None:
            logits = self.stock(input_ids, **inputs)
            scores = start_end_scores(logits.start_logits.float(), logits.end_logits.float())
            losses = start_end_loss(scores, attention_mask, span.clamp(min=0))
        else:
            emissions = self.crf.emissions(self.encoder(input_ids, **inputs)[0])  # (B, T, 3)
            on_chain = (positions >= context[:, :1]) & (positions < context[:, 1:])
            scores = self.crf.chain.margins(emissions, on_chain)
            losses = self.crf.chain.span_loss(scores, span.clamp(min=0))
        return {"qa": losses.where(span[:, 0] >= 0, 0).sum(), "outputs": tuple(scores)}

    def save(self, folder: Path) -> None:
        save_tensors(self.stock.state_dict(), folder / "model.safetensors")
        if self.crf is not None:
            save_tensors(self.crf.state_dict(prefix="crf."), folder / HEADS_FILE)
        loadable = self.stock if self.crf is None else self.encoder
        self.stock.config.architectures = [type(loadable).__name__]
        self.stock.config.save_pretrained(folder)
