"""An encoder that reads each option with the passage, and scores it from [CLS]."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import AutoModelForMultipleChoice

from spanbert_lite.heads.start_end import IMPOSSIBLE
from spanbert_lite.models.encoders import load_hf_model, read_config, segment_inputs
from spanbert_lite.tasks.models import HfTaskModel


class ChoiceModel(HfTaskModel):
    def __init__(self, folder: Path):
        super().__init__()
        config = read_config(folder)
        self.hf_model, missing = load_hf_model(AutoModelForMultipleChoice, folder, config)
        self.had_head = not any("classifier" in key for key in missing)

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, N, T): a row for each option, and rows of padding
        attention_mask: Tensor,  # (B, N, T)
        token_type_ids: Tensor,  # (B, N, T)
        target: Tensor,  # (B, 1): the right option, or -1
    ) -> dict[str, Any]:
        present = attention_mask.any(-1)  # (B, N). All of these go through as one long question
        ids, mask, types = (x[present][None] for x in (input_ids, attention_mask, token_type_ids))
        flat = self.hf_model(ids, attention_mask=mask, **segment_inputs(self.encoder, types)).logits
        logits = torch.full_like(present, IMPOSSIBLE, dtype=torch.float32)
        logits = logits.index_put((present,), flat[0].float())  # (B, N)
        loss = cross_entropy(logits, target[:, 0], ignore_index=-1, reduction="sum")
        return {"choice": loss, "outputs": (logits,)}
