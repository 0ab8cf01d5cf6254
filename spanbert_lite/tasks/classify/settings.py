"""The settings of `spanbert-lite finetune classify`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.tasks.settings import CLS_PRESETS, DescribedSettings, pmr_preset


@dataclass(kw_only=True)
class ColumnSettings:
    text_column: str | None = None
    """In a table of texts, the text's column. None looks for text, sentence and the like."""
    pair_column: str | None = None
    """The column of the second text, if each example is a pair."""
    label_column: str | None = None
    """The label's column. None looks for label, score and the like."""


@dataclass(kw_only=True)
class ClassifySettings(ColumnSettings, DescribedSettings):
    """Fine-tune an encoder to give a text, or a pair of texts, a class or a number."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = CLS_PRESETS | {
        "pmr": pmr_preset(64, 192, batch_size=32, epochs=2)  # 16 texts of 2 labels
    }

    preset: Literal["spanbert", "pmr"] | None = None
    """A paper's settings, as defaults for the other flags."""
    head: Literal["cls", "matrix"] = "cls"
    """cls reads the first token's state. matrix asks a query for each label, and says why."""
    target: Literal["auto", "class", "number"] = "auto"
    """What a label is. auto takes it for a number in STS-B, or if any has a fraction."""
