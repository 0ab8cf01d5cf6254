"""The settings of `spanbert-lite crf-study` and `spanbert-lite compare`."""

from dataclasses import dataclass, field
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


@dataclass(kw_only=True)
class CompareSettings:
    """Pre-train with several settings and seeds, on equal tokens, and measure what differs."""

    corpus: list[Path]
    """As for pretrain."""
    output_dir: Path
    """Gets the runs, a table and two plots. Running again goes on where it stopped."""
    max_tokens: int
    """What each run trains on, padding not counted."""
    plan: Path | None = None
    """A TOML file of settings. Ours are corefbert-ablation and, for None, spanbert-ablation."""
    only: list[str] = field(default_factory=list)
    """Run just these rows of the plan."""
    seeds: int = 3
    """Runs of each row."""
    model: str | None = None
    """What every row continues. None is the plan's, or else the tiny model."""
    task: str = "qa"
    """The task to fine-tune each run on, if the next two are given."""
    train_file: Path | None = None
    """As for finetune."""
    dev_file: Path | None = None
    """As for finetune."""
    overwrite: bool = False
    """Replace runs whose settings or data have changed, instead of refusing them."""
