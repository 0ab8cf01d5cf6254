"""The settings of `spanbert-lite finetune classify`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.tasks.settings import (
    CLS_PRESETS,
    DescriptionSettings,
    FinetuneSettings,
    QuerySettings,
    pmr_preset,
)


@dataclass(frozen=True, kw_only=True)
class ColumnSettings:
    text_column: str | None = None
    """The column that holds the text. Default: one named text, sentence or similar."""
    pair_column: str | None = None
    """The column of the second text, if each example is a pair."""
    label_column: str | None = None
    """The column that holds the label. Default: one named label, score or similar."""


@dataclass(frozen=True, kw_only=True)
class ClassifySettings(ColumnSettings, DescriptionSettings, QuerySettings, FinetuneSettings):
    """Fine-tune an encoder to give a text, or a pair of texts, a class or a number."""

    ONLY_FOR_HEADS: ClassVar = {
        "labels": ("matrix",),
        "max_query_length": ("matrix",),
    }
    PRESETS: ClassVar[dict[str, dict[str, Any]]] = CLS_PRESETS | {
        "pmr": pmr_preset(64, 192, batch_size=32, epochs=2)  # 16 texts of 2 labels
    }

    preset: Literal["spanbert", "pmr"] | None = None
    """Use a paper's settings as the defaults of the other flags."""
    head: Literal["cls", "matrix"] = "cls"
    """cls classifies the hidden state of [CLS]. matrix asks one query for each label, and also
    returns the span that supports its choice."""
    target: Literal["auto", "class", "number"] = "auto"
    """Whether a label is a class or a quantity. auto takes the labels as quantities in STS-B, or
    if any of them has a fraction."""
