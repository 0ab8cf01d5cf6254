import os
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

from spanbert_lite.storage import bundled

ROOT = Path(__file__).parent.parent
ARTICLES = bundled("data", "samples", "articles.txt")
QUESTIONS = bundled("data", "samples", "questions.squad.json")
LINES = [line for line in ARTICLES.read_text(encoding="utf-8").splitlines() if line]
FAMILIES = ["bert", "roberta", "distilbert", "albert", "electra"]


def tiny_stock(family, tokenizer, head="AutoModelForMaskedLM", dropout=0.1, positions=130):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    if family == "distilbert":
        sizes |= {"hidden_dim": 64, "dropout": dropout, "attention_dropout": dropout}
    else:
        sizes |= {"intermediate_size": 64, "hidden_dropout_prob": dropout}
        sizes |= {"attention_probs_dropout_prob": dropout}
    if family in ("albert", "electra"):
        sizes["embedding_size"] = 16
    if family == "roberta":
        sizes["type_vocab_size"] = 1
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        max_position_embeddings=positions,
        **sizes,
    )
    torch.manual_seed(0)
    model = getattr(transformers, head).from_config(config)
    with torch.no_grad():  # biases and LayerNorm too, so that a weight left unloaded shows
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model


def weights(folder):
    files = [Path(folder) / name for name in ("model.safetensors", "heads.safetensors")]
    return {key: t.clone() for file in files if file.exists() for key, t in load_file(file).items()}


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {name: parameter.grad.clone() for name, parameter in model.named_parameters()}


def as_flags(keywords):
    return [
        str(x) for key, value in keywords.items() for x in (f"--{key.replace('_', '-')}", value)
    ]


def without_network(folder):
    """An environment with no model hub, no cached model and no data."""
    paths = ("HF_HOME", "HF_HUB_CACHE", "SPANBERT_LITE_DATA")
    return {"HF_HUB_OFFLINE": "1", **{name: str(folder / "nothing") for name in paths}}


def unavailable(reason):
    """Skip a test that needs real data or a hub model, unless they are meant to be here."""
    (pytest.fail if os.environ.get("SPANBERT_LITE_REQUIRE_REAL") else pytest.skip)(reason)


def qa_row(context, answer, start="found", id="q", question="Which?"):
    """One question in the Hugging Face layout. With no answer it is unanswerable."""
    starts = [context.index(answer) if start == "found" else start] if answer else []
    answers = {"text": [answer] if answer else [], "answer_start": starts}
    return {"id": id, "context": context, "question": question, "answers": answers}
