"""Read and write `SpanBertForPreTraining` as a Hugging Face model folder."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForMaskedLM, AutoModelForPreTraining

from spanbert_lite.models.cards import inherited_licence, lineage, write_model_card
from spanbert_lite.models.encoders import from_folder, load_stock_model
from spanbert_lite.models.families import (
    BERT_NSP_KEYS,
    authors_file,
    load_authors_model,
    stored_weights,
)
from spanbert_lite.models.folder import read_heads
from spanbert_lite.models.hub import model_folder
from spanbert_lite.report import InputError, say, shown
from spanbert_lite.training.checkpoints import save_tensors
from spanbert_lite.training.runs import (
    HEADS_FILE,
    read_manifest,
    warn_if_superseded,
    write_manifest,
)


def load_model(
    cls: Any, name: str | Path, sbo_weight: float, nsp: bool, announce: bool, copy_weight: float = 0
) -> Any:
    folder = model_folder(name)
    if file := authors_file(folder):
        stock, missing, heads = load_authors_model(file)
        licence: str | None = "cc-by-nc-4.0"
    else:
        warn_if_superseded(folder)
        heads = read_heads(folder)
        stock_nsp = nsp and from_folder(AutoConfig, folder).model_type == "bert"
        auto_class = AutoModelForPreTraining if stock_nsp else AutoModelForMaskedLM
        stock, missing = load_stock_model(auto_class, folder)
        if stock_nsp and missing.isdisjoint(BERT_NSP_KEYS.values()):
            heads |= {ours: stock.get_parameter(key) for ours, key in BERT_NSP_KEYS.items()}
        licence = inherited_licence(name, folder)

    positions = len(heads.get("sbo.position_embeddings.weight", range(20)))
    model = cls(stock, sbo_weight, nsp, positions, copy_weight)
    has_mlm = missing.isdisjoint(model.stock_keys.values())
    found = ["mlm"] if has_mlm and not read_manifest(folder).get("mlm_is_untrained") else []
    for head in model.heads:
        prefix = f"{head}."
        if state := {key[len(prefix) :]: t for key, t in heads.items() if key.startswith(prefix)}:
            try:
                getattr(model, head).load_state_dict(state)
            except RuntimeError:
                raise InputError(
                    f"its {_named(head)} head does not fit its encoder.", name
                ) from None
            found.append(head)
    model.mark_trained(found)
    if not file:
        pooler = f"{stock.base_model_prefix}.pooler."
        model.pooler_weights = {
            pooler + key: tensor.clone() for key, tensor in stored_weights(folder, pooler).items()
        }
    model.origin, model.licence = lineage(name, folder), licence
    if announce:
        states = [f"{_named(h)} head {'loaded' if h in found else 'new'}" for h in model.heads]
        say(f"Model: {shown(name)}, {model.num_parameters():,} parameters; {', '.join(states)}.")
    return model.eval()


def _named(head: str) -> str:
    return head if head == "copy" else head.upper()


def stock_keys(model: Any) -> dict[str, str]:
    """For each weight that transformers has a place for: our key, and the family's."""
    prefix = model.encoder.base_model_prefix
    keys = {f"encoder.{key}": f"{prefix}.{key}" for key in model.encoder.state_dict()}
    return keys | model.stock_keys | (BERT_NSP_KEYS if model.config.model_type == "bert" else {})


def save_model(model: Any, folder: Path, all_in_one: bool = False, **manifest: Any) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    keys, new = stock_keys(model), model.new_heads
    state = {
        key: tensor.detach().contiguous()
        for key, tensor in model.state_dict().items()
        if key.partition(".")[0] not in new
    }
    stock = {keys[key]: tensor for key, tensor in state.items() if key in keys}
    ours = {key: tensor for key, tensor in state.items() if key not in keys}
    save_tensors(
        stock | ours if all_in_one else model.pooler_weights | stock, folder / "model.safetensors"
    )
    (folder / HEADS_FILE).unlink(missing_ok=True)
    if ours:
        save_tensors(ours, folder / HEADS_FILE)
    model.config.architectures = [type(model.encoder).__name__.replace("Model", "ForMaskedLM")]
    model.config.save_pretrained(folder)
    heads = [head for head in model.heads if head not in new]
    write_manifest(folder, task="pretrain", heads=heads, **manifest)
    summary = (
        f"A {model.config.model_type} encoder pre-trained with spanbert-lite. "
        f"Trained heads: {', '.join(map(_named, heads)) or 'none'}. "
        "Open it with `spanbert_lite.load` or `transformers.AutoModel`."
    )
    write_model_card(folder, summary, model.origin, model.licence)


def restore_weights(model: Any, folder: Path) -> None:
    model.load_state_dict(
        load_file(folder / "model.safetensors") | read_heads(folder), strict=False
    )
