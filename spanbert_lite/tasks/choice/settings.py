"""The settings of `spanbert-lite finetune choice`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.tasks.settings import FinetuneSettings, QuerySettings, pmr_preset


@dataclass(frozen=True, kw_only=True)
class ChoiceSettings(QuerySettings, FinetuneSettings):
    """Fine-tune an encoder to choose among the options of a question about a passage."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "pmr": pmr_preset(128, 512, batch_size=32, epochs=4)  # 8 questions of 4 options
    }

    preset: Literal["pmr"] | None = None
    """Use the paper's settings for RACE as the defaults of the other flags."""
    head: Literal["cls", "matrix"] = "cls"
    """cls takes a softmax over the options. matrix judges each alone, and gives a rationale."""
