"""The settings of the commands that run a study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from tyro.conf import Positional, arg

from spanbert_lite.settings import (
    Device,
    FileOrData,
    Folder,
    ModelName,
    OneOrMore,
    Paths,
    Precision,
    Settings,
)
from spanbert_lite.tasks.classify.data import ColumnSettings

Seeds = Annotated[int, Field(ge=2)]  # a confidence interval needs at least two runs


@dataclass(frozen=True, kw_only=True)
class CrfStudySettings(Settings):
    """Compare the CRF and start/end heads on SQuAD 2.0, as the SpanBERT-CRF report did."""

    model: ModelName
    """The encoder that both heads start from."""
    input: Path
    """Questions with titles. Split by article: 60% to train, 20% to tune and 20% to report."""
    output_dir: Folder
    """Gets the runs, study.json and two plots. Running again goes on where it stopped."""
    train_file: FileOrData | None = None
    """Train on this instead, and split --input into halves to tune and to report."""
    seeds: Seeds = 3
    """Runs of each head."""
    epochs: int = 6
    """The report's is 6."""
    learning_rate: float = 3e-5
    """The report's is 3e-5, which suits a base model."""


@dataclass(frozen=True, kw_only=True)
class CompareSettings(Settings):
    """Pre-train with several settings and seeds, on equal tokens, and measure what differs."""

    corpus: Paths
    """As for pretrain."""
    output_dir: Folder
    """Gets the runs, a table and two plots. Running again goes on where it stopped."""
    max_tokens: int
    """What each run trains on, padding not counted."""
    plan: FileOrData | None = None
    """A TOML file of settings. Ours are corefbert-ablation and, for None, spanbert-ablation."""
    only: Annotated[list[str], OneOrMore] = field(default_factory=list)
    """Run just these rows of the plan."""
    seeds: Seeds = 3
    """Runs of each row."""
    model: ModelName | None = None
    """What every row continues. None is the plan's, or else the tiny model."""
    task: str = "qa"
    """The task to fine-tune each run on, if the next two are given."""
    train_file: FileOrData | None = None
    """As for finetune."""
    dev_file: FileOrData | None = None
    """As for finetune."""
    overwrite: bool = False
    """Replace runs whose settings or data have changed, instead of refusing them."""


@dataclass(frozen=True, kw_only=True)
class AdaptSettings(ColumnSettings, Settings):
    """Pre-train on your text, fine-tune with and without that, and say whether the text helped."""

    task: Positional[Annotated[str, arg(metavar="TASK")]]
    """A task of finetune: ner, classify, qa, relation, and so on."""
    corpus: Paths
    """Unlabelled text, as for pretrain. Test and dev sentences are left out of it."""
    train_file: FileOrData
    """The labelled examples to fine-tune on."""
    test_file: FileOrData
    """The examples that give the reported scores. They choose nothing."""
    output_dir: Folder
    """Gets the better model, a table and two plots. Running again goes on where it stopped."""
    dev_file: FileOrData | None = None
    """The examples that choose the model. Default: a fifth of the training examples."""
    model: ModelName | None = None
    """The encoder to start from. Default: google/bert_uncased_L-2_H-128_A-2, which suits a CPU."""
    epochs: float | None = None
    """Passes over the corpus. With no budget, 3."""
    minutes: float | None = None
    """A budget for pre-training in minutes. Fine-tuning is not counted."""
    seeds: Seeds = 3
    """How many times to fine-tune each encoder."""
    text_field: str | None = None
    """The field of a JSONL record that holds the corpus's text. Default: `text`."""
    plan: FileOrData | None = None
    """A TOML file with any other flags, in the tables [pretrain] and [finetune]."""
    overwrite: bool = False
    """Replace runs whose settings or data have changed, instead of refusing them."""


@dataclass(frozen=True, kw_only=True)
class ShortcutSettings(Settings):
    """Show why span masking and SBO help, on an invented language. It needs no data or network."""

    output_dir: Folder
    """Gets the runs, a table and two plots. Running again goes on where it stopped."""
    seeds: Seeds = 5
    """Runs of each of the six rows. Each seed has its own people and starting weights."""
    max_steps: int = 2400
    """The updates of each pre-training run."""


@dataclass(frozen=True, kw_only=True)
class FewShotSettings(ColumnSettings, Settings):
    """Fine-tune on a few examples over several splits, and give each test's mean and deviation."""

    task: Positional[Literal["qa", "ner", "classify", "choice"]]
    model: ModelName
    """What every split starts from."""
    train_file: FileOrData
    """The pool. Each split draws its training examples from it, and as many others for dev."""
    test_file: Annotated[list[FileOrData], OneOrMore, Field(min_length=1)]
    """Scored after each split's training. Add files from other domains to test those too."""
    output_dir: Folder
    """Gets few_shot.json and each split's scores. Running again goes on where it stopped."""
    head: str = "matrix"
    """Any head of the task."""
    sizes: Annotated[list[NonNegativeInt], OneOrMore] = field(default_factory=list)
    """Examples to train on; for ner and classify, of each label. 0 is zero-shot."""
    splits: PositiveInt = 5
    """Draws of each size, with the seeds 42, 43, …"""
    split_files: str | None = None
    """Published training sets to use instead of draws: a path with {size} and {seed} in it."""
    labels: FileOrData | None = None
    """As for finetune."""
    reworded: Annotated[list[FileOrData], OneOrMore] = field(default_factory=list)
    """Other descriptions of the same labels. Each test is scored again with each of them."""
    learning_rates: Annotated[list[PositiveFloat], OneOrMore, Field(min_length=1)] = field(
        default_factory=lambda: [5e-5, 1e-4]
    )
    """Each is tried, and dev chooses."""
    epochs: float | None = None
    """None is 20 for ner, otherwise 12."""
    min_steps: int = 200
    """Train for this many updates, of 12 inputs, if the epochs make fewer."""
    max_seq_length: int | None = None
    """None is the task's own."""
    micro_batch_size: int | None = None
    """Inputs in one pass. The updates are the same. With passages on a CPU, 2 is fastest."""
    device: Device = "auto"
    """auto is a CUDA GPU if there is one, otherwise the CPU."""
    precision: Precision = "auto"
    """auto is the fastest that the hardware has natively."""
    overwrite: bool = False
    """Replace scores whose settings or data have changed, instead of refusing them."""
