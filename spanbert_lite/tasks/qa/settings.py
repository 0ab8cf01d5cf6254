"""The settings of `spanbert-lite finetune qa`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.report import InputError
from spanbert_lite.tasks.settings import AS_PUBLISHED, SpanSettings, pmr_preset

WINDOW = 384
_PAPERS_LENGTHS = {"max_query_length": 64, "max_answer_length": 30}


@dataclass(kw_only=True)
class QaSettings(SpanSettings):
    """Fine-tune an encoder to find the answer to a question in a text."""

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
    """A paper's settings, as defaults for the other flags."""
    head: Literal["start-end", "crf", "multi-span", "matrix"] = "start-end"
    """start-end points at ends, crf tags pieces, multi-span counts, and matrix scores spans."""
    answers: Literal["auto", "any", "all"] = "auto"
    """Of a question's answers, whether any one is right (SQuAD), or all are required (Quoref)."""
    max_answers: int = 2
    """The most answers that the multi-span head gives."""
    head_learning_rate: float | None = None
    """The head's peak rate. None is the encoder's. More helps a new head in a short run."""
    max_seq_length: int | None = None
    """Tokens in a window, with the question. None is 384, or more if the data needs it."""
    doc_stride: int | None = None
    """Pieces from one window's start to the next one's (not their overlap). None means 128."""
    overlap: int | None = None
    """Pieces that neighbouring windows share, in place of --doc-stride."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.overlap is not None and self.doc_stride is not None:
            raise InputError("--doc-stride and --overlap both space the windows. Give only one.")
        self.require_positive("doc_stride", "max_answers", "head_learning_rate")
        window = self.max_seq_length or WINDOW
        if self.overlap is not None and not 0 <= self.overlap < window // 2 - 2:
            self.refuse("overlap", "0 or more, and well under half of --max-seq-length")
