"""The flags of run_squad, run_mrqa, run_tacred and run_glue, with the authors' defaults."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Literal

from spanbert_lite.formats.files import read_lines
from spanbert_lite.formats.relations import checked_relations
from spanbert_lite.formats.texts import are_numbers, checked_texts, glue_layout
from spanbert_lite.report import InputError
from spanbert_lite.tasks.relation.markers import assign_markers, type_markers
from spanbert_lite.tasks.relation.settings import FeatureMode

GLUE_TASKS = ("cola", "sst-2", "mrpc", "qqp", "sts-b", "mnli", "qnli", "rte", "wnli")
RETIRED = {  # each flag that no longer applies, and why
    "do_lower_case": "text is lower-cased if the model's vocabulary has no capitals",
    "train_mode": "batches are always of similar length, and shuffled in each epoch",
    "loss_scale": "fp16's loss scale is always dynamic",
    "n_best_size": "decoding considers every span",
    "verbose_logging": "`spanbert-lite check FILE` lists the faults in a file",
    "cache_dir": "models are kept in the Hugging Face cache, which HF_HOME moves",
}


@dataclass(kw_only=True)
class AuthorsFlags(ABC):
    task: ClassVar[str]
    predictions_file: ClassVar[str]

    model: str
    """spanbert-base-cased, spanbert-large-cased, bert-base-cased, a hub name or a folder."""
    output_dir: Path
    """Where training writes the model, and where evaluation reads it."""
    do_train: bool = False
    do_eval: bool = False
    eval_test: bool = False
    """Evaluate on the test file, not on the dev file."""
    train_batch_size: int = 32
    """Inputs in one update, however it is accumulated."""
    eval_batch_size: int = 8
    learning_rate: float | None = None
    """None trains with each of eight rates, from 1e-6 to 5e-5, and keeps the best."""
    num_train_epochs: float = 3
    warmup_proportion: float = 0.1
    max_seq_length: int = 128
    eval_per_epoch: int = 10
    gradient_accumulation_steps: int = 1
    seed: int = 42
    no_cuda: bool = False
    fp16: bool = False
    do_lower_case: bool = False
    """No longer applies."""
    train_mode: Literal["random", "sorted", "random_sorted"] | None = None
    """No longer applies."""
    loss_scale: float | None = None
    """No longer applies."""
    resume: bool = False
    """Ours: go on from the last checkpoint."""
    overwrite: bool = False
    """Ours: replace a run that is already in the output folder."""

    @abstractmethod
    def file(self, split: str) -> Path:
        """The file of train, dev or test. `valid` is the dev file that training uses."""

    def settings(self) -> dict[str, Any]:
        """Our settings for this task alone."""
        return {}

    def rebuilt(self) -> dict[str, Any]:
        """What the authors' folders do not store, but their scripts work out from the data."""
        return {}


@dataclass(kw_only=True)
class MrqaFlags(AuthorsFlags):
    """The authors' run_mrqa.py, with their flags."""

    task = "qa"
    predictions_file = "predictions.json"

    train_file: Path | None = None
    dev_file: Path | None = None
    test_file: Path | None = None
    max_seq_length: int = 384
    doc_stride: int = 128
    max_query_length: int = 64
    max_answer_length: int = 30
    eval_metric: Literal["f1", "exact", "best_f1", "best_exact"] = "f1"
    n_best_size: int | None = None
    """No longer applies."""
    verbose_logging: bool = False
    """No longer applies."""

    def file(self, split: str) -> Path:
        name = f"{split.replace('valid', 'dev')}_file"
        if getattr(self, name) is None:
            raise InputError(f"This needs --{name}.")
        return getattr(self, name)

    def settings(self) -> dict[str, Any]:
        same = ("doc_stride", "max_query_length", "max_answer_length")
        metric = "f1" if self.eval_metric.endswith("f1") else "exact_match"
        return {name: getattr(self, name) for name in same} | {"select_by": metric}


@dataclass(kw_only=True)
class SquadFlags(MrqaFlags):
    """The authors' run_squad.py, with their flags."""

    version_2_with_negative: bool = False
    """Let the model abstain. Training sees that from its files, with this flag or without."""

    def rebuilt(self) -> dict[str, Any]:
        return {"threshold": 1.0} if self.version_2_with_negative else {}


@dataclass(kw_only=True)
class TacredFlags(AuthorsFlags):
    """The authors' run_tacred.py, with their flags."""

    task = "relation"
    predictions_file = "predictions.txt"

    data_dir: Path
    """The folder of train.json, dev.json and test.json."""
    feature_mode: FeatureMode = "ner"
    negative_label: str = "no_relation"
    eval_metric: Literal["f1", "precision", "recall", "accuracy"] = "f1"

    def file(self, split: str) -> Path:
        return self.data_dir / f"{split.replace('valid', 'dev')}.json"

    def settings(self) -> dict[str, Any]:
        same = {"feature_mode": self.feature_mode, "negative_label": self.negative_label}
        return same | {"select_by": self.eval_metric}

    def rebuilt(self) -> dict[str, Any]:
        """Labels by falling frequency, and types as they first appear, dev before train."""
        train, dev = (checked_relations(self.file(split)) for split in ("train", "dev"))
        labels = [label for label, _ in Counter(e.label for e in train).most_common()]
        types = (name for example in (*dev, *train) for name in type_markers(example).values())
        return {
            "labels": list(dict.fromkeys([self.negative_label, *labels])),
            "markers": assign_markers(types, {}),
            "negative_label": self.negative_label,
            "feature_mode": self.feature_mode,
        }


@dataclass(kw_only=True)
class GlueFlags(AuthorsFlags):
    """The authors' run_glue.py, with their flags."""

    task = "classify"
    predictions_file = "predictions.tsv"

    data_dir: Path
    """One task's folder of the GLUE download."""
    task_name: str
    """CoLA, SST-2, MRPC, QQP, STS-B, MNLI, QNLI, RTE or WNLI."""
    eval_set: Literal["MNLI-m", "MNLI-mm", "AX"] | None = None
    """Which of MNLI's sets to evaluate. None is MNLI-m."""
    eval_batch_size: int = 32
    cache_dir: str | None = None
    """No longer applies."""

    def file(self, split: str) -> Path:
        name, task = split.replace("valid", "dev"), self.task_name.lower()
        if task not in GLUE_TASKS:
            raise InputError(f"--task_name must be one of {', '.join(GLUE_TASKS)}, not {task!r}.")
        if task != "mnli" and self.eval_set:
            raise InputError("--eval_set is for --task_name MNLI alone.")
        if task == "mnli" and split != "train":
            chosen = self.eval_set if split != "valid" else None
            name += "_mismatched" if chosen == "MNLI-mm" else "_matched"
            if chosen == "AX":  # the download keeps it in a folder of its own
                beside = self.data_dir.resolve().parent / "diagnostic" / "diagnostic.tsv"
                return beside if beside.is_file() else self.data_dir / "diagnostic.tsv"
        path = self.data_dir / f"{name}.tsv"
        if split != "test" and path.is_file():  # several tasks' test files share a layout
            layout = glue_layout(list(islice(read_lines(path), 5))).lower()
            if layout and layout != ("glue" if task in ("rte", "wnli") else task):
                problem = f"is laid out for another task than --task_name {self.task_name}."
                raise InputError(f"{problem} Check --data_dir.", path)
        return path

    def rebuilt(self) -> dict[str, Any]:
        train = checked_texts(self.file("train"))
        return {
            "labels": ["number"] if are_numbers(train) else sorted({str(e.label) for e in train})
        }
