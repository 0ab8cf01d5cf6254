"""Load the weights of a BERT or a DistilBERT into the learner's own classes."""

import re
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import AutoModelForMaskedLM, AutoModelForQuestionAnswering

from spanbert_lite.course.mine import my
from spanbert_lite.models.encoders import load_hf_model
from spanbert_lite.models.hub import model_folder

# A pattern of transformers' names (BERT's, then DistilBERT's), and the name in the lessons.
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
    """The lessons' name for a weight of a transformers encoder."""
    for pattern, ours in _NAMES.items():
        name = re.sub(pattern, ours, name)
    return name


def _encoder_like(theirs: Any) -> Any:
    config = theirs.config
    encoder = my.Encoder(
        config.vocab_size,
        config.hidden_size,
        config.num_attention_heads,
        config.num_hidden_layers,
        config.max_position_embeddings,
    )
    weights: dict[str, Tensor] = {our_name(key): t for key, t in theirs.state_dict().items()}
    # DistilBERT has no segment embeddings, which is the same as adding zeros.
    weights.setdefault("embeddings.segments.weight", 0 * weights["embeddings.words.weight"][:2])
    encoder.load_state_dict(weights)
    return encoder


def load_encoder(model: str | Path) -> Any:
    """`my.Encoder`, with the weights of a hub model, a folder or a run."""
    theirs, _ = load_hf_model(AutoModelForQuestionAnswering, model_folder(model))
    return _encoder_like(theirs.base_model)


def load_mlm_head(model: str | Path) -> Any:
    """`my.MlmHead`, with a BERT's weights."""
    theirs = load_hf_model(AutoModelForMaskedLM, model_folder(model))[0].cls.predictions
    head = my.MlmHead(theirs.transform.dense.in_features, len(theirs.bias))
    weights = {k.replace("LayerNorm", "norm"): t for k, t in theirs.transform.state_dict().items()}
    head.load_state_dict(weights | {"bias": theirs.bias})
    return head


def load_reader(model: str | Path) -> Any:
    """`my.Reader` on `my.Encoder`, with the weights of a finished reader."""
    theirs, _ = load_hf_model(AutoModelForQuestionAnswering, model_folder(model))
    reader = my.Reader(_encoder_like(theirs.base_model), theirs.config.hidden_size)
    reader.head.load_state_dict(theirs.qa_outputs.state_dict())
    return reader.eval()
