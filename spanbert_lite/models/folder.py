"""A run's weights: a model for transformers, and a file of the heads that it has no class for."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from spanbert_lite.report import InputError
from spanbert_lite.training.checkpoints import (
    save_tensors,
)
from spanbert_lite.training.runs import HEADS_FILE, read_manifest

STOCK_HEADS = {"mlm", "nsp", "start-end", "cls", "concat", "tags"}  # in model.safetensors


def read_heads(folder: Path) -> dict[str, Tensor]:
    """The weights of the heads that transformers has no place for."""
    expected = set(read_manifest(folder).get("heads", [])) - STOCK_HEADS
    if not expected and not (folder / HEADS_FILE).exists():
        return {}
    try:
        return load_file(folder / HEADS_FILE)
    except (OSError, SafetensorError):
        raise InputError("is missing or damaged. Restore it.", folder / HEADS_FILE) from None


def load_head(head: nn.Module, prefix: str, folder: Path, may_grow: bool = False) -> bool:
    """Give a head its stored weights, if the folder has them at these sizes. Say if it did."""
    heads = read_heads(folder).items()
    stored = {key.removeprefix(prefix): t for key, t in heads if key.startswith(prefix)}
    shapes = [{key: t.shape for key, t in state.items()} for state in (stored, head.state_dict())]
    fits = shapes[0].keys() == shapes[1].keys() if may_grow else shapes[0] == shapes[1]
    if fits:
        load_first_labels(head, stored)
    return fits


def load_first_labels(head: nn.Module, stored: dict[str, Tensor]) -> None:
    """A head with new labels has more rows than were stored. Those keep their random start."""
    for key, tensor in head.state_dict().items():
        tensor[tuple(map(slice, stored[key].shape))] = stored[key]


def save_stock_model(stock: Any, folder: Path) -> None:
    save_tensors(stock.state_dict(), folder / "model.safetensors")
    stock.config.architectures = [type(stock).__name__]
    stock.config.save_pretrained(folder)


def save_encoder_and_head(encoder: Any, head: nn.Module, prefix: str, folder: Path) -> None:
    """For a head that transformers has no class for. `AutoModel` loads the encoder."""
    state = encoder.state_dict(prefix=f"{encoder.base_model_prefix}.")
    save_tensors(state, folder / "model.safetensors")
    save_tensors(head.state_dict(prefix=prefix), folder / HEADS_FILE)
    encoder.config.architectures = [type(encoder).__name__]
    encoder.config.save_pretrained(folder)
