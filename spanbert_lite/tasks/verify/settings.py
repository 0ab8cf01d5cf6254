"""The settings of `spanbert-lite finetune verify`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import PositiveInt

from spanbert_lite.tasks.settings import AS_PUBLISHED, FinetuneSettings


@dataclass(frozen=True, kw_only=True)
class VerifySettings(FinetuneSettings):
    """Fine-tune an encoder to say whether given evidence supports or refutes a claim."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "corefbert": {
            "head": "kgat",
            "max_seq_length": 130,
            "max_evidence": 5,
            "epochs": 3,
            "batch_size": 32,
            "learning_rate": 5e-5,
            **AS_PUBLISHED,
        }
    }

    preset: Literal["corefbert"] | None = None
    """Use the paper's settings as the defaults of the other flags."""
    head: Literal["concat", "kgat"] = "concat"
    """concat reads all of the evidence in one input. kgat reads each sentence, and weighs them."""
    batch_size: PositiveInt = 8
    """The number of claims in one update, over all processes."""
    max_evidence: PositiveInt | None = None
    """Read only this many of a claim's sentences, from the first on. Default: all of them."""
    pages: Path | None = None
    """FEVER's wiki-pages, for files that give evidence only by page and line."""

    def identity(self) -> dict[str, Any]:
        return {name: value for name, value in super().identity().items() if name != "pages"}

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"pages": None}  # its name alone would not find it
