"""`sl.load`: open a run or a hub model, ready to use on text."""

from pathlib import Path

import torch

from spanbert_lite.pretraining.fill import SpanFiller
from spanbert_lite.pretraining.model import SpanBertForPreTraining
from spanbert_lite.pretraining.saving import load_model
from spanbert_lite.pretraining.weights import tokenizer_for
from spanbert_lite.report import InputError
from spanbert_lite.training.hardware import choose_device
from spanbert_lite.training.runs import Run

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def load(
    model: Run | str | Path,
    *,
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "fp32",
) -> SpanFiller:
    """Open a run, a model folder or a hub model.

    fill = load("runs/mine")
    fill("The ferry leaves the harbour at dawn.", "the harbour")
    """
    name = model.path if isinstance(model, Run) else model
    if dtype not in (*_DTYPES, *_DTYPES.values()):
        raise InputError(f"dtype must be one of {', '.join(_DTYPES)}, not {dtype!r}.")
    device = choose_device(str(device))
    network = load_model(SpanBertForPreTraining, name, sbo_weight=1, nsp=False, announce=False)
    if "mlm" in network.new_heads:
        raise InputError(
            "has no trained MLM head, so its guesses would be random. Pre-train it first: "
            "spanbert-lite pretrain --model …",
            name,
        )
    if "sbo" in network.new_heads:
        network.sbo = None
    network.to(device, _DTYPES[dtype] if isinstance(dtype, str) else dtype)
    return SpanFiller(network, tokenizer_for(name, len(network.embeddings)))
