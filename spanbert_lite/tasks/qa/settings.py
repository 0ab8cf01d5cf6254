"""The settings of `spanbert-lite finetune qa`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from spanbert_lite.report import InputError
from spanbert_lite.tasks.settings import (
    AS_PUBLISHED,
    FinetuneSettings,
    Length,
    QuerySettings,
    SpanSettings,
    pmr_preset,
)

WINDOW = 384
_PAPERS_LENGTHS = {"max_query_length": 64, "max_answer_length": 30}


@dataclass(frozen=True, kw_only=True)
class QaSettings(SpanSettings, QuerySettings, FinetuneSettings):
    """Fine-tune an encoder to find the answer to a question in a text."""

    ONLY_FOR_HEADS: ClassVar = {"matrix_loss": ("matrix",), "max_answers": ("multi-span",)}
    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "spanbert": {
            "max_seq_length": 512,
            "epochs": 4,
            "batch_size": 32,
            "learning_rate": 2e-5,
            **AS_PUBLISHED,
            **_PAPERS_LENGTHS,
        },
        "corefbert": {
            "head": "multi-span",
            "max_seq_length": 512,
            "epochs": 6,
            "batch_size": 32,
            "learning_rate": 2e-5,
            **AS_PUBLISHED,
            **_PAPERS_LENGTHS,
        },
        "pmr": pmr_preset(
            64, 384, batch_size=16, epochs=4, matrix_loss="bce", max_answer_length=30
        ),
        "crf-report": {
            "max_seq_length": WINDOW,
            "overlap": 128,
            "epochs": 6,
            "evaluations": 6,
            "batch_size": 8,
            "learning_rate": 3e-5,
            "warmup_steps": 500,
            **AS_PUBLISHED,
            **_PAPERS_LENGTHS,
        },
    }

    preset: Literal["spanbert", "corefbert", "pmr", "crf-report"] | None = None
    """Use a paper's settings as the defaults of the other flags."""
    head: Literal["start-end", "crf", "multi-span", "matrix"] = "start-end"
    """start-end predicts the two ends of the answer. crf tags each token. multi-span also predicts
    how many answers there are. matrix scores every span."""
    answers: Literal["auto", "any", "all"] = "auto"
    """If a question lists several answers: whether any one is right (SQuAD), or all are required
    (Quoref)."""
    max_answers: PositiveInt = 2
    """The largest number of answers that the multi-span head gives."""
    head_learning_rate: PositiveFloat | None = None
    """The peak learning rate of the head. A higher one helps a new head in a short run. Default:
    --learning-rate."""
    max_seq_length: Length | None = None
    """The number of tokens in a sliding window, including the question. Default: 384, or more if
    the data needs it."""
    doc_stride: PositiveInt | None = None
    """The number of tokens from the start of one window to the start of the next. Default: 128."""
    overlap: NonNegativeInt | None = None
    """The number of tokens that neighbouring windows share. Give this or --doc-stride."""

    def check(self) -> None:
        super().check()
        if self.overlap is not None and self.doc_stride is not None:
            raise InputError("--doc-stride and --overlap both space the windows. Give only one.")
        if self.overlap is not None and self.overlap >= (self.max_seq_length or WINDOW) // 2 - 2:
            self.refuse("overlap", "well under half of --max-seq-length")
