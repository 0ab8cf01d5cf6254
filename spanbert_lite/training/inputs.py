"""Giving inputs to an encoder of any family."""

from pathlib import Path
from typing import Any

import torch

from spanbert_lite.report import InputError


def max_positions(encoder: Any) -> int:
    """The longest input. RoBERTa numbers its positions from after the padding id."""
    padding = getattr(getattr(encoder, "embeddings", None), "padding_idx", None)
    return encoder.config.max_position_embeddings - (0 if padding is None else padding + 1)


def require_embeddings(encoder: Any, tokenizer: Any, model: str | Path) -> None:
    rows = encoder.get_input_embeddings().num_embeddings
    if len(tokenizer) > rows:
        raise InputError(
            f"has {len(tokenizer):,} tokens in its tokenizer, but only {rows:,} embeddings. After "
            "add_tokens, call resize_token_embeddings and save the model again.",
            model,
        )


def segment_inputs(encoder: Any, token_type_ids: torch.Tensor | None) -> dict[str, torch.Tensor]:
    """RoBERTa and DistilBERT have no embedding for a second segment."""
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
