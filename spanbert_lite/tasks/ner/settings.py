"""The settings of `spanbert-lite finetune ner`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.tasks.settings import (
    DescriptionSettings,
    FinetuneSettings,
    Length,
    QuerySettings,
    SpanSettings,
    pmr_preset,
)


@dataclass(frozen=True, kw_only=True)
class NerSettings(DescriptionSettings, SpanSettings, QuerySettings, FinetuneSettings):
    """Fine-tune an encoder to find named entities."""

    ONLY_FOR_HEADS: ClassVar = {
        "labels": ("matrix",),
        "max_query_length": ("matrix",),
        "max_answer_length": ("matrix",),
        "matrix_loss": ("matrix",),
    }
    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "pmr": pmr_preset(
            32, 192, batch_size=32, epochs=10, matrix_loss="bce", max_answer_length=30
        )
    }

    preset: Literal["pmr"] | None = None
    """Use the paper's settings for CoNLL-2003 as the defaults of the other flags."""
    head: Literal["tags", "crf", "matrix"] = "tags"
    """tags and crf give each word a tag. matrix asks one query for each type, so it also finds
    nested entities."""
    max_seq_length: Length | None = None
    """The number of tokens in a sliding window. Default: 192, or more if the data needs it."""
