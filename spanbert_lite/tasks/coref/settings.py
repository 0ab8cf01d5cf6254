"""The settings of `spanbert-lite finetune coref`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.tasks.settings import FinetuneSettings
from spanbert_lite.training.settings import Dropout

_PAPER = {"epochs": 20, "ffnn_size": 3000, "mention_weight": 0, "word_embeddings": "trained"}
SPAN_WIDTH = 30  # tokens, as in the paper. Longer mentions in the data raise it
_PAPER["max_span_width"] = SPAN_WIDTH


@dataclass(kw_only=True)
class CorefSettings(FinetuneSettings):
    """Fine-tune an encoder to find the mentions in a document that name the same thing."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "spanbert-base": _PAPER
        | {"max_seq_length": 384, "learning_rate": 2e-5, "head_learning_rate": 1e-4},
        "spanbert-large": _PAPER
        | {"max_seq_length": 512, "learning_rate": 1e-5, "head_learning_rate": 3e-4},
    }

    preset: Literal["spanbert-base", "spanbert-large"] | None = None
    """The paper's settings, as defaults for the other flags."""
    head: Literal["span-ranking"] = "span-ranking"
    """span-ranking prunes the spans, then scores each one's antecedents, coarse to fine."""
    batch_size: int = 1
    """Documents in one update, over all processes."""
    max_seq_length: int = 256
    """Tokens in a segment. The encoder reads each segment alone."""
    train_segments: int = 3
    """Training sees this many consecutive segments of a document, drawn anew in each epoch."""
    max_span_width: int | None = None
    """The most tokens in a mention. None is 30, or the data's longest."""
    spans_per_piece: float = 0.4
    """How many candidate spans survive pruning, for each piece of the document."""
    antecedents: int = 50
    """How many earlier spans the coarse score passes on to the fine one."""
    ffnn_size: int | None = None
    """The width of the head's hidden layers. None is the encoder's."""
    mention_weight: float = 1.0
    """The weight of a loss that teaches the mention score directly. The paper has none."""
    head_learning_rate: float = 1e-3
    """The head's peak rate. It has no warm-up and no weight decay."""
    dropout: Dropout = "always"
    """after-first-epoch leaves it off during the first pass."""
    dev_examples: int = 100
    """The most dev documents to measure during the run. The final figures use them all."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive(
            *("train_segments", "max_span_width", "spans_per_piece", "antecedents"),
            *("ffnn_size", "head_learning_rate"),
        )
        self.require_zero_or_more("mention_weight")
