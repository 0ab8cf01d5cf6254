"""The settings of `spanbert-lite finetune multi`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spanbert_lite.report import InputError
from spanbert_lite.tasks.classify.settings import ColumnSettings
from spanbert_lite.tasks.settings import DescribedSettings, SpanSettings

Part = Literal["qa", "ner", "classify", "choice"]


@dataclass(kw_only=True)
class MultiSettings(ColumnSettings, DescribedSettings, SpanSettings):
    """Fine-tune one span matrix on several tasks at once."""

    tasks: list[Part] = field(default_factory=list)
    """The task of each training file, in order. None given tells them from the files."""
    train_file: list[Path]  # type: ignore[assignment]
    """One file for each task."""
    dev_file: list[Path]  # type: ignore[assignment]
    """One file for each task, in the same order."""
    test_file: list[Path] | None = None  # type: ignore[assignment]
    """One file for each task, in the same order. They are scored once, at the end."""
    head: Literal["matrix"] = "matrix"
    """The one head that serves every task."""

    def __post_init__(self) -> None:
        super().__post_init__()
        files = self.train_file, self.dev_file, self.test_file or self.dev_file
        if not all(
            isinstance(f, list) and 0 < len(f) == len(self.tasks or files[0]) for f in files
        ):
            raise InputError(
                "--train-file, --dev-file and any --tasks need one entry for each task."
            )
