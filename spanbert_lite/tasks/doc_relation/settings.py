"""The settings of `spanbert-lite finetune doc-relation`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import PositiveFloat, PositiveInt

from spanbert_lite.tasks.settings import AS_PUBLISHED, FinetuneSettings, Length


@dataclass(frozen=True, kw_only=True)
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
    """Use the paper's settings as the defaults of the other flags."""
    head: Literal["bilinear"] = "bilinear"
    """bilinear scores every relation for every ordered pair of entities."""
    batch_size: PositiveInt = 2
    """The number of documents in one update, over all processes."""
    max_seq_length: Length = 512
    """The number of tokens in a sliding window. A longer document is read in several windows."""
    negatives: PositiveInt = 3
    """The number of unrelated pairs that training draws, for each related pair."""
    head_learning_rate: PositiveFloat = 1e-3
    """The peak learning rate of the head."""
    dev_examples: PositiveInt = 100
    """Evaluate on at most this many validation documents during the run. The final scores use all
    of them."""
