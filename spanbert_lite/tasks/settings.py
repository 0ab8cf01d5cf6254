"""The settings that every fine-tuning task shares."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from spanbert_lite.training.settings import Dropout, TrainingSettings

AS_PUBLISHED = {"dropout": "always", "word_embeddings": "trained"}  # in every paper's preset
CLS_PRESETS = {  # TACRED and GLUE
    "spanbert": {"epochs": 10, "batch_size": 32, "learning_rate": 2e-5, **AS_PUBLISHED}
}


@dataclass(kw_only=True)
class FinetuneSettings(TrainingSettings):
    model: str
    """A hub name, a folder or a pre-training run."""
    train_file: Path
    """The examples to learn from."""
    dev_file: Path
    """The examples that choose the checkpoint and any threshold, and give the final figures."""
    dev_examples: int = 1000
    """The most dev examples to measure during the run. The final figures use them all."""
    select_by: str | None = None
    """The dev figure that chooses the checkpoint. None is the task's official one."""
    max_seq_length: int = 128
    """The most tokens in an input."""
    batch_size: int = 16
    """Inputs in one update, over all processes."""
    warmup: float = 0.1
    """The share of the budget over which the rate rises. It then falls linearly to zero."""
    dropout: Dropout = "after-first-epoch"
    """after-first-epoch leaves it off while every example is new, which is faster on a CPU."""
    word_embeddings: Literal["fixed", "trained"] = "fixed"
    """Whether to train them too. A small data set would move only the words that it holds."""
    evaluations: int = 4
    """How many times to measure the dev set during the run."""

    def __post_init__(self) -> None:
        # From Python these two may be data sets, which their reader checks.
        sources, self.train_file, self.dev_file = (self.train_file, self.dev_file), Path(), Path()
        super().__post_init__()
        self.train_file, self.dev_file = sources
        self.require_positive("dev_examples")
        if self.max_seq_length < 16:
            self.refuse("max_seq_length", "16 or more")

    def identity(self) -> dict[str, Any]:
        # The examples are compared by content instead, so their files may move.
        files = ("train_file", "dev_file")
        return {name: value for name, value in super().identity().items() if name not in files}
