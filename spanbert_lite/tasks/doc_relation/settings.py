"""The settings of `spanbert-lite finetune doc-relation`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.tasks.settings import AS_PUBLISHED, FinetuneSettings


@dataclass(kw_only=True)
class DocRelationSettings(FinetuneSettings):
    """Fine-tune an encoder to find the relations between all of a document's entities."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "corefbert": {
            "epochs": 200,
            "batch_size": 32,
            "learning_rate": 4e-5,
            "head_learning_rate": 4e-5,
            "max_grad_norm": 0.1,
            **AS_PUBLISHED,
        }
    }

    preset: Literal["corefbert"] | None = None
    """The paper's settings, as defaults for the other flags."""
    head: Literal["bilinear"] = "bilinear"
    """bilinear scores every relation for every ordered pair of entities."""
    batch_size: int = 2
    """Documents in one update, over all processes."""
    max_seq_length: int = 512
    """Tokens in a window. A longer document is read in several, so no entity is lost."""
    negatives: int = 3
    """Unrelated pairs that training draws from a document, for each related one."""
    head_learning_rate: float = 1e-3
    """The head's peak rate."""
    dev_examples: int = 100
    """The most dev documents to measure during the run. The final figures use them all."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("negatives", "head_learning_rate")
