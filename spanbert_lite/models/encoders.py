"""Load a transformers encoder of any family, check its limits, and give it its inputs."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForQuestionAnswering, BertConfig
from transformers.utils import logging

from spanbert_lite.report import InputError
from spanbert_lite.storage import read_json

SIZES = {"tiny": (2, 128), "base": (12, 768), "large": (24, 1024)}  # layers, hidden size


def bert_config(layers: int, hidden_size: int, vocab_size: int, **options: Any) -> BertConfig:
    """BERT's proportions: attention heads of 64, and a feed-forward layer four times as wide."""
    return BertConfig(
        num_hidden_layers=layers,
        hidden_size=hidden_size,
        vocab_size=vocab_size,
        num_attention_heads=max(1, hidden_size // 64),
        **{"intermediate_size": 4 * hidden_size, **options},
    )


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence transformers' reports and progress bars. We report missing weights ourselves."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def from_folder(loader: Any, folder: Path, **options: Any) -> Any:
    """`loader.from_pretrained(folder)`, quietly, and with one clear error for any failure."""
    if not (folder / "config.json").is_file():
        hint = "Name a Hugging Face model folder."
        if (folder / "checkpoints").is_dir():
            hint = "This run is unfinished: resume it, or name a folder under its checkpoints."
        raise InputError(f"has no config.json. {hint}", folder)
    try:
        with quiet_transformers():
            return loader.from_pretrained(folder, trust_remote_code=False, **options)
    except Exception as error:  # from transformers, safetensors, pickle or the file system
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot be loaded as a BERT-family model ({reason})", folder) from None


def read_config(folder: Path) -> Any:
    """A config with no `model_type`, as in the SpanBERT authors' folders, is read as BERT's."""
    file = folder / "config.json"
    is_old = file.is_file() and "model_type" not in str(read_json(file))
    return from_folder(BertConfig if is_old else AutoConfig, folder)


def load_hf_model(auto_class: Any, folder: Path, config: Any = None) -> tuple[Any, set[str]]:
    """Return a transformers model in fp32, and the keys of the head weights that its files lack.

    If the caller gives a `config`, a stored weight of another shape counts as missing too.
    """
    model, info = from_folder(
        auto_class,
        folder,
        config=config or read_config(folder),
        ignore_mismatched_sizes=config is not None,
        dtype=torch.float32,
        output_loading_info=True,
    )
    missing = {*info["missing_keys"], *(key for key, *_ in info["mismatched_keys"])}
    require_encoder(model, missing, folder)
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()  # Windows cannot replace a file that is still mapped
    return model, missing


def load_encoder(folder: Path) -> Any:
    """Load the bare encoder. Every family's question answering model has one with no pooler."""
    return load_hf_model(AutoModelForQuestionAnswering, folder)[0].base_model


def require_encoder(model: Any, missing: set[str], source: Path) -> None:
    prefix = f"{model.base_model_prefix}."
    lacking = sorted(key for key in missing if key.startswith(prefix) and ".pooler." not in key)
    if lacking:
        raise InputError(
            f"lacks {len(lacking)} of the encoder's weights, such as {lacking[0]}. "
            "Check that its configuration and its weights belong together.",
            source,
        )


def weights_digest(encoder: Any) -> str:
    """Hash the weights, to recognise a starting model even if its folder has moved."""
    digest = hashlib.sha256()
    for weight in encoder.parameters():
        digest.update(weight.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]


def max_positions(encoder: Any) -> int:
    """The most tokens in one input. RoBERTa's position numbers start after its padding id."""
    padding = getattr(getattr(encoder, "embeddings", None), "padding_idx", None)
    return encoder.config.max_position_embeddings - (0 if padding is None else padding + 1)


def require_length(encoder: Any, max_seq_length: int | None) -> None:
    limit = max_positions(encoder)
    if max_seq_length and max_seq_length > limit:
        raise InputError(
            f"--max-seq-length must be at most {limit} for this model, not {max_seq_length}."
        )


def require_embeddings(encoder: Any, tokenizer: Any, model: str | Path) -> None:
    rows = encoder.get_input_embeddings().num_embeddings
    if len(tokenizer) > rows:
        raise InputError(
            f"has {len(tokenizer):,} tokens in its tokenizer, but only {rows:,} embeddings. After "
            "add_tokens, call resize_token_embeddings and save the model again.",
            model,
        )


def segment_inputs(encoder: Any, token_type_ids: torch.Tensor | None) -> dict[str, torch.Tensor]:
    """The segment ids as keywords, if the encoder uses them. RoBERTa and DistilBERT do not."""
    has_segments = getattr(encoder.config, "type_vocab_size", 0) > 1
    return {"token_type_ids": token_type_ids} if has_segments and token_type_ids is not None else {}


def encode_rows(
    encoder: Any,
    input_ids: torch.Tensor,  # (B, N, T): N sequences for each example, some of them only padding
    attention_mask: torch.Tensor,
    token_type_ids: torch.Tensor | None = None,
) -> torch.Tensor:  # (B, N, T, H), with zeros for the absent sequences
    present = attention_mask.any(-1)  # (B, N)
    segments = segment_inputs(encoder, None if token_type_ids is None else token_type_ids[present])
    states = encoder(input_ids[present], attention_mask=attention_mask[present], **segments)[0]
    return states.new_zeros(*input_ids.shape, states.shape[-1]).index_put((present,), states)
