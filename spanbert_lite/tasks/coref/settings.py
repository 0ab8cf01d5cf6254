"""The settings of `spanbert-lite finetune coref`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from spanbert_lite.tasks.settings import FinetuneSettings, Length
from spanbert_lite.training.settings import Dropout

_PAPER = {"epochs": 20, "ffnn_size": 3000, "mention_weight": 0, "word_embeddings": "trained"}
SPAN_WIDTH = 30  # tokens, as in the paper. Longer mentions in the data raise it
_PAPER["max_span_width"] = SPAN_WIDTH


@dataclass(frozen=True, kw_only=True)
class CorefSettings(FinetuneSettings):
    """Fine-tune an encoder to find the mentions in a document that name the same thing."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "spanbert-base": _PAPER
        | {"max_seq_length": 384, "learning_rate": 2e-5, "head_learning_rate": 1e-4},
        "spanbert-large": _PAPER
        | {"max_seq_length": 512, "learning_rate": 1e-5, "head_learning_rate": 3e-4},
    }

    preset: Literal["spanbert-base", "spanbert-large"] | None = None
    """Use the paper's settings as the defaults of the other flags."""
    head: Literal["span-ranking"] = "span-ranking"
    """span-ranking prunes the spans, then scores each one's antecedents, coarse to fine."""
    batch_size: PositiveInt = 1
    """The number of documents in one update, over all processes."""
    max_seq_length: Length = 256
    """The number of tokens in a segment. The encoder reads each segment alone."""
    train_segments: PositiveInt = 3
    """Training sees this many consecutive segments of a document, drawn anew in each epoch."""
    max_span_width: PositiveInt | None = None
    """The largest number of tokens in a mention. Default: 30, or the longest in the data."""
    spans_per_piece: PositiveFloat = 0.4
    """How many candidate spans survive pruning, for each token of the document."""
    antecedents: PositiveInt = 50
    """How many earlier spans the coarse score passes on to the fine one."""
    ffnn_size: PositiveInt | None = None
    """The width of the head's hidden layers. Default: the encoder's hidden size."""
    mention_weight: NonNegativeFloat = 1.0
    """The weight of a loss that teaches the mention score directly. The paper has none."""
    head_learning_rate: PositiveFloat = 1e-3
    """The peak learning rate of the head. It has no warm-up and no weight decay."""
    dropout: Dropout = "always"
    """When to use dropout. after-first-epoch leaves it off during the first pass."""
    dev_examples: PositiveInt = 100
    """Evaluate on at most this many validation documents during the run. The final scores use all
    of them."""
