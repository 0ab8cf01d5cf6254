"""Find the heads and the tokenizer in other people's checkpoints, whatever their family."""

import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForMaskedLM, AutoModelForPreTraining, BertForMaskedLM
from transformers.activations import get_activation

from spanbert_lite.models.cards import inherited_licence, lineage
from spanbert_lite.models.encoders import bert_config, from_folder, load_hf_model, require_encoder
from spanbert_lite.models.folder import read_heads, read_manifest, warn_if_superseded
from spanbert_lite.models.hub import model_folder
from spanbert_lite.report import InputError
from spanbert_lite.text.tokenizer import has_vocabulary, load_tokenizer

BERT_NSP_KEYS = {
    f"nsp.{ours}.{kind}": f"{theirs}.{kind}"
    for ours, theirs in [("pooler", "bert.pooler.dense"), ("classifier", "cls.seq_relationship")]
    for kind in ("weight", "bias")
}
AUTHORS_TOKENIZER = "google-bert/bert-base-cased"
_AUTHORS_SBO = "cls.pair_target_predictions."


def find_mlm_layers(hf_model: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """The layers of a transformers model's MLM head, and a map from our keys for them to its keys.

    Families name these layers differently, but each has one Linear and one LayerNorm between its
    encoder and its decoder. A trial input proves that we have put them together correctly.
    """
    decoder = hf_model.get_output_embeddings()
    skipped = {decoder, *hf_model.base_model.modules()}
    modules = [
        module
        for name, module in hf_model.named_modules()
        if module not in skipped and "seq_relationship" not in name
    ]
    dense = [module for module in modules if isinstance(module, nn.Linear)]
    norm = [module for module in modules if isinstance(module, nn.LayerNorm)]
    if len(dense) == len(norm) == 1 and getattr(decoder, "bias", None) is not None:
        config = hf_model.config
        name = getattr(config, "hidden_act", None) or getattr(config, "activation", "gelu")
        layers = OrderedDict(dense=dense[0], activation=get_activation(name), layer_norm=norm[0])
        head, trial = nn.Sequential(layers), torch.arange(4, 8)[None]
        with torch.no_grad():
            theirs = hf_model.eval()(trial)[0]
            y = head(hf_model.base_model(trial)[0])
            ours = y @ hf_model.get_input_embeddings().weight.T + decoder.bias
        if torch.allclose(ours, theirs, atol=1e-3):
            hf_keys = {parameter: key for key, parameter in hf_model.named_parameters()}
            parameters = {"bias": decoder.bias, **dict(head.named_parameters())}
            keys = {f"mlm.{key}": hf_keys[parameter] for key, parameter in parameters.items()}
            return {**layers, "bias": decoder.bias}, keys
    raise InputError(
        f"This {hf_model.config.model_type} model has no BERT-style MLM head with tied embeddings, "
        "or its weights are not finite. Use a BERT, RoBERTa, DistilBERT or ALBERT model."
    )


@dataclass(frozen=True)
class StoredMaskedLm:
    """What the files of a masked language model hold."""

    hf_model: Any
    missing: set[str]  # the keys of `hf_model` that the files lack
    heads: dict[str, Tensor]  # the weights of the other heads, under our keys
    pooler_weights: dict[str, Tensor]
    origin: tuple[str, str | None]  # its lineage and its licence, for a model card
    mlm_is_untrained: bool = False

    def has_trained(self, mlm_keys: Iterable[str]) -> bool:
        return self.missing.isdisjoint(mlm_keys) and not self.mlm_is_untrained

    def weights_of(self, head: str) -> dict[str, Tensor]:
        prefix = f"{head}."
        return {k.removeprefix(prefix): t for k, t in self.heads.items() if k.startswith(prefix)}


def read_masked_lm(name: str | Path, nsp: bool) -> StoredMaskedLm:
    """Read a hub model, a folder, one of our runs, or the SpanBERT authors' model.pt."""
    folder = model_folder(name)
    origin: tuple[str, str | None]
    if file := authors_file(folder):
        origin = lineage(name, folder), "cc-by-nc-4.0"
        return StoredMaskedLm(*load_authors_model(file), {}, origin)
    warn_if_superseded(folder)
    heads = read_heads(folder)
    may_have_nsp = nsp and from_folder(AutoConfig, folder).model_type == "bert"
    auto_class = AutoModelForPreTraining if may_have_nsp else AutoModelForMaskedLM
    hf_model, missing = load_hf_model(auto_class, folder)
    if may_have_nsp and missing.isdisjoint(BERT_NSP_KEYS.values()):
        heads |= {ours: hf_model.get_parameter(key) for ours, key in BERT_NSP_KEYS.items()}
    prefix = f"{hf_model.base_model_prefix}.pooler."
    pooler = {prefix + key: t.clone() for key, t in stored_weights(folder, prefix).items()}
    origin = lineage(name, folder), inherited_licence(name, folder)
    is_untrained = read_manifest(folder).get("mlm_is_untrained", False)
    return StoredMaskedLm(hf_model, missing, heads, pooler, origin, is_untrained)


def authors_file(path: Path) -> Path | None:
    """The SpanBERT authors' model.pt, which has their heads, if `path` is it or its folder."""
    if path.is_file():
        return path
    is_theirs = (path / "model.pt").is_file() and not (path / "model.safetensors").exists()
    return path / "model.pt" if is_theirs else None


def load_authors_model(file: Path) -> tuple[BertForMaskedLM, set[str], dict[str, Tensor]]:
    """The model, the keys that its file lacks, and the SBO head's weights under our keys."""
    try:
        stored = torch.load(file, map_location="cpu", weights_only=True)
        state = {_renamed(key): tensor.float() for key, tensor in stored.items()}
        vocab_size, hidden_size = state["bert.embeddings.word_embeddings.weight"].shape
        config = bert_config(  # the file has no config, so we work it out from the shapes
            layers=sum(key.endswith("attention.self.query.weight") for key in state),
            hidden_size=hidden_size,
            vocab_size=vocab_size,
            intermediate_size=len(state["bert.encoder.layer.0.intermediate.dense.weight"]),
            max_position_embeddings=len(state["bert.embeddings.position_embeddings.weight"]),
            type_vocab_size=len(state["bert.embeddings.token_type_embeddings.weight"]),
        )
        hf_model = BertForMaskedLM(config)
        missing = set(hf_model.load_state_dict(state, strict=False).missing_keys)
    except Exception as error:  # unpickling raises many kinds
        raise InputError(
            f"is not the authors' model.pt, a flat dict of tensors ({type(error).__name__}). "
            "Unpack their archive and name that file, or name a Hugging Face model's folder.",
            file,
        ) from None
    require_encoder(hf_model, missing, file)
    sbo = {
        "sbo." + key.removeprefix(_AUTHORS_SBO).removeprefix("mlp_layer_norm."): tensor
        for key, tensor in state.items()
        if key.startswith(_AUTHORS_SBO) and not key.endswith("decoder.weight")  # tied embeddings
    }
    return hf_model, missing, sbo


def stored_weights(folder: Path, prefix: str) -> dict[str, Tensor]:
    """Read the weights whose keys start with `prefix`, and remove it. transformers skips them."""
    found: dict[str, Tensor] = {}
    safe = sorted(folder.glob("model*.safetensors"))
    for file in safe or sorted(folder.glob("pytorch_model*.bin")):
        try:
            mapped = zipfile.is_zipfile(file)  # then only what we take is read
            if safe:
                state = load_file(file)
            else:
                state = torch.load(file, "cpu", weights_only=True, mmap=mapped)
            found |= {k[len(prefix) :]: t.float() for k, t in state.items() if k.startswith(prefix)}
        except Exception as error:  # unpickling raises many kinds
            problem = f"cannot be loaded ({type(error).__name__}). Restore it."
            raise InputError(problem, file) from None
    return found


def _renamed(key: str) -> str:
    """Turn a key of the authors' fairseq model into the key that transformers uses."""
    key = key.removeprefix("decoder.")
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", key))


def tokenizer_for(model: str | Path, vocab_size: int, named: str | Path | None = None) -> Any:
    """The tokenizer that goes with a model. The authors' model.pt comes without one."""
    folder = model_folder(model)
    if file := authors_file(folder):
        folder = file.parent
    has_own = has_vocabulary(folder)
    own = folder if file else model
    source = named or (AUTHORS_TOKENIZER if file and not has_own else own)
    tokenizer = load_tokenizer(source)
    if named and has_own and tokenizer.get_vocab() != load_tokenizer(own).get_vocab():
        raise InputError(
            "is not the vocabulary that the model was trained with, so its ids would mean other "
            "tokens. Leave out --tokenizer.",
            named,
        )
    if not 0.95 * vocab_size <= len(tokenizer) <= vocab_size:  # some models pad their matrix
        raise InputError(
            f"has {len(tokenizer):,} tokens, but the model embeds {vocab_size:,}. "
            "Name the model's own tokenizer with --tokenizer.",
            source,
        )
    return tokenizer
