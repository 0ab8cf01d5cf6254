"""Load the weights of a BERT or a DistilBERT into the learner's own classes."""

import re
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import AutoModelForMaskedLM, AutoModelForQuestionAnswering

from spanbert_lite.course.mine import my
from spanbert_lite.models.encoders import load_hf_model
from spanbert_lite.models.hub import model_folder

# Each key matches a name in transformers (BERT's, then DistilBERT's). Its value is the lessons'.
_NAMES = {
    "word_embeddings": "words",
    "position_embeddings": "positions",
    "token_type_embeddings": "segments",
    "embeddings.LayerNorm": "embeddings.norm",
    "encoder.layer|transformer.layer": "layers",
    "self.query|q_lin": "query",
    "self.key|k_lin": "key",
    "self.value|v_lin": "value",
    "attention.output.LayerNorm|sa_layer_norm": "norm1",
    "output.LayerNorm|output_layer_norm": "norm2",
    "attention.output.dense|attention.out_lin": "attention.output",
    "intermediate.dense|ffn.lin1": "expand",
    "output.dense|ffn.lin2": "contract",
}


def our_name(name: str) -> str:
    """Return the lessons' name for a weight of an encoder from transformers."""
    for pattern, ours in _NAMES.items():
        name = re.sub(pattern, ours, name)
    return name


def _encoder_like(hf_model: Any) -> Any:
    config = hf_model.config
    encoder = my.Encoder(
        config.vocab_size,
        config.hidden_size,
        config.num_attention_heads,
        config.num_hidden_layers,
        config.max_position_embeddings,
    )
    weights: dict[str, Tensor] = {our_name(key): t for key, t in hf_model.state_dict().items()}
    # DistilBERT has no segment embeddings, which is the same as adding zeros.
    weights.setdefault("embeddings.segments.weight", 0 * weights["embeddings.words.weight"][:2])
    encoder.load_state_dict(weights)
    return encoder


def load_encoder(model: str | Path) -> Any:
    """Return `my.Encoder`, with the weights of a hub model, a folder or a run."""
    hf_model, _ = load_hf_model(AutoModelForQuestionAnswering, model_folder(model))
    return _encoder_like(hf_model.base_model)


def load_mlm_head(model: str | Path) -> Any:
    """Return `my.MlmHead`, with the weights of a BERT's MLM head."""
    hf_head = load_hf_model(AutoModelForMaskedLM, model_folder(model))[0].cls.predictions
    head = my.MlmHead(hf_head.transform.dense.in_features, len(hf_head.bias))
    transform = hf_head.transform.state_dict()
    weights = {key.replace("LayerNorm", "norm"): tensor for key, tensor in transform.items()}
    head.load_state_dict(weights | {"bias": hf_head.bias})
    return head


def load_reader(model: str | Path) -> Any:
    """Return `my.Reader`, with the weights of a model fine-tuned for question answering."""
    hf_model, _ = load_hf_model(AutoModelForQuestionAnswering, model_folder(model))
    reader = my.Reader(_encoder_like(hf_model.base_model), hf_model.config.hidden_size)
    reader.head.load_state_dict(hf_model.qa_outputs.state_dict())
    return reader.eval()
