"""The settings of `spanbert-lite crf-study`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(kw_only=True)
class CrfStudySettings:
    """Compare the CRF and start/end heads on SQuAD 2.0, as the SpanBERT-CRF report did."""

    model: str
    """The encoder that both heads start from."""
    input: Path
    """Questions with titles. Split by article: 60% to train, 20% to tune and 20% to report."""
    output_dir: Path
    """Gets the runs, study.json and two plots. Running again goes on where it stopped."""
    train_file: Path | None = None
    """Train on this instead, and split --input into halves to tune and to report."""
    seeds: int = 3
    """Runs of each head."""
    epochs: int = 6
    """The report's is 6."""
    learning_rate: float = 3e-5
    """The report's is 3e-5, which suits a base model."""
