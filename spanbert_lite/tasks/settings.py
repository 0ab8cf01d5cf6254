"""The settings that every fine-tuning task shares."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from spanbert_lite.report import InputError
from spanbert_lite.training.settings import BUDGETS, Dropout, MatrixLoss, TrainingSettings

MIN_STEPS = 400  # three epochs of a few hundred examples are too few updates to learn from
AS_PUBLISHED = {"dropout": "always", "word_embeddings": "trained"}  # in every paper's preset
ANSWER_LENGTH = 30  # tokens, as in BERT. Longer answers in the data raise it
FROM_THE_DATA = (
    "max_seq_length",
    "max_query_length",
    "max_answer_length",
    "max_evidence",
    "max_span_width",
)
CLS_PRESETS = {  # TACRED and GLUE
    "spanbert": {"max_seq_length": 128, "epochs": 10, "batch_size": 32, "learning_rate": 2e-5}
    | AS_PUBLISHED
}


def pmr_preset(max_query_length: int, max_seq_length: int, **own: Any) -> dict[str, Any]:
    shared = {"head": "matrix", "learning_rate": 2e-5, "warmup": 0.06, "weight_decay": 0}
    lengths = {"max_query_length": max_query_length, "max_seq_length": max_seq_length}
    return shared | AS_PUBLISHED | lengths | own


@dataclass(kw_only=True)
class FinetuneSettings(TrainingSettings):
    DATA: ClassVar[tuple[str, ...]] = ("train_file", "dev_file", "test_file", "labels")

    model: str
    """A hub name, a folder or a pre-training run."""
    tokenizer: str | None = None
    """A hub name, a folder or a vocab.txt, for a model that has no vocabulary of its own."""
    train_file: Path
    """The examples to learn from."""
    dev_file: Path
    """The examples that choose the checkpoint and any threshold, and give the validation score."""
    test_file: Path | None = None
    """Examples that choose nothing, and are scored once at the end."""
    min_steps: int | None = None
    """The fewest updates that --epochs may come to. When no budget is given, it is 400."""
    dev_examples: int = 1000
    """The most dev examples to measure during the run. The final figures use them all."""
    select_by: str | None = None
    """The dev figure that chooses the checkpoint. None is the task's official one."""
    max_seq_length: int | None = None
    """Cut each input to this many tokens. None cuts nothing."""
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

    @classmethod
    def recipe_defaults(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        defaults: dict[str, Any] = {
            name: None for name in FROM_THE_DATA if getattr(cls, name, 0) is None
        }
        if not any(keywords.get(name) for name in BUDGETS):
            defaults["min_steps"] = MIN_STEPS
        return defaults

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("dev_examples")
        if self.max_seq_length is not None and self.max_seq_length < 16:
            self.refuse("max_seq_length", "16 or more")

    def identity(self) -> dict[str, Any]:
        # The examples are compared by content instead, so their files may move.
        return {name: value for name, value in super().identity().items() if name not in self.DATA}


@dataclass(kw_only=True)
class QuerySettings(FinetuneSettings):
    max_query_length: int | None = None
    """Cut each question or query to this many tokens. None allows all that fit."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("max_query_length")


@dataclass(kw_only=True)
class SpanSettings(QuerySettings):
    max_answer_length: int | None = None
    """The most tokens in an answer, or a matrix head's entity. None is 30, or the data's most."""
    matrix_loss: MatrixLoss = "softmax"
    """For the matrix head. bce is the authors' mean over all cells, which is slow to find any."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("max_answer_length")


@dataclass(kw_only=True)
class DescribedSettings(QuerySettings):
    labels: Path | None = None
    """For the matrix head, a file with `label: description` on each line."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels is not None and vars(self)["head"] != "matrix":
            raise InputError("Only --head matrix reads the descriptions in --labels.")
