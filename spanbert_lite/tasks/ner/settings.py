"""The settings of `spanbert-lite finetune ner`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.tasks.settings import DescribedSettings, SpanSettings, pmr_preset


@dataclass(kw_only=True)
class NerSettings(DescribedSettings, SpanSettings):
    """Fine-tune an encoder to find named entities."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "pmr": pmr_preset(
            32, 192, batch_size=32, epochs=10, matrix_loss="bce", max_answer_length=30
        )
    }

    preset: Literal["pmr"] | None = None
    """The paper's settings for CoNLL-2003, as defaults for the other flags."""
    head: Literal["tags", "crf", "matrix"] = "tags"
    """tags and crf tag each word. matrix asks a query for each type, and finds nested ones too."""
    max_seq_length: int | None = None
    """Tokens in a window. None is 192, or more if the data needs it."""
