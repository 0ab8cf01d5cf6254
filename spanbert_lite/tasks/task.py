"""What a fine-tuning task provides. Training, resuming, `evaluate` and `predict` are shared."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from spanbert_lite.formats.labels import labels_of, with_one_spelling
from spanbert_lite.models.encoders import max_positions
from spanbert_lite.report import InputError, counted, say, warn
from spanbert_lite.tasks.registry import task_spec
from spanbert_lite.text.spans import pair_windows
from spanbert_lite.text.tokenizer import Frame, TextEncoder, structural_ids, warn_of_unknown
from spanbert_lite.training.job import Batch, decay_groups, padded_batch
from spanbert_lite.training.runs import read_manifest

FEW_EXAMPLES = 5


@dataclass
class Feature:
    """One input to the model. An example may give several, such as a long text's windows.

    Sequences that must meet in one loss, such as a pronoun's candidates, are the rows of one
    feature. Its `input_ids` are then (N, T), and a batch's (B, N, T).
    """

    inputs: dict[str, np.ndarray]  # one row of each of the model's arguments, targets included
    counts: dict[str, int]  # for every loss term, how many targets it has
    notes: Any = None  # whatever `decode` needs; the model never sees it


class Baseline(NamedTuple):
    """A rule that needs no model, and its scores."""

    rule: str  # in words, such as "the most common label"
    figures: dict[str, float]


class Task(ABC):
    """A task, its model and its tokenizer.

    `model(**batch.inputs)` returns the sum of each loss term, and under "outputs" a tuple of
    tensors, or lists of tensors, with one row for each feature.
    """

    name: ClassVar[str]
    input_fields: ClassVar[tuple[str, ...]] = ("text",)  # what the model is given of an example
    target_fields: ClassVar[tuple[str, ...]] = ("label",)  # all else that training depends on
    shown_metrics: ClassVar[tuple[str, ...]] = ()  # logged at each evaluation, with the main one
    per_token: ClassVar[tuple[str, ...]] = ("input_ids",)  # inputs with an entry for each token
    length_step: ClassVar[int] = 16
    model: Any  # an nn.Module with an `encoder`, and a `save(folder)`

    def __init__(self, tokenizer: Any, options: dict[str, Any], learned: dict[str, Any]):
        self.tokenizer = tokenizer
        self.options = options  # the run's settings
        self.learned = learned  # JSON from the data, saved with the model: labels, thresholds
        self.earlier: dict[str, Any] = {}  # `learned`, of a run that this one trains further
        self.encoder, self.frame = TextEncoder(tokenizer), Frame(tokenizer)

    @property
    def labels(self) -> list[str]:
        """For a task that learns a set of them."""
        return self.learned["labels"]

    @classmethod
    def main_metric(cls, train: Sequence[Any], options: Mapping[str, Any]) -> str:
        """The dev figure that picks the best checkpoint. Higher is better."""
        return options.get("select_by") or cls.official_metric(train, options)

    @staticmethod
    def official_metric(train: Sequence[Any], options: Mapping[str, Any]) -> str:
        return "f1"

    @classmethod
    def read(cls, source: Any, labelled: bool, options: Mapping[str, Any]) -> list[Any]:
        """Read examples with the task's reader, which refuses a file that has a bad record."""
        return task_spec(cls.name).open(source, options).checked(labelled)

    def respelled(self, examples: Sequence[Any]) -> list[Any]:
        """With each label in one spelling, which is the model's own if it has one."""
        return with_one_spelling(examples, (self.learned or self.earlier).get("labels", ()))

    def note_training(self, train: Sequence[Any]) -> None:  # noqa: B027 (optional)
        """Note what scoring needs to know of the training examples. None of it is saved."""

    @abstractmethod
    def learn(self, train: Sequence[Any], dev: Sequence[Any]) -> None:
        """Note in `learned` what the model and the scorer need to know of the labels."""

    @abstractmethod
    def load_model(self, folder: Path) -> bool:
        """Set `model`, with a new head if the folder has none. Say whether it had one."""

    def with_earlier_labels(self, labels: list[str]) -> list[str]:
        """A run that is trained further keeps its labels, unless the data shares none of them."""
        earlier = self.earlier.get("labels", [])
        if set(earlier).isdisjoint(labels):
            return labels
        return [*earlier, *(label for label in labels if label not in earlier)]

    def unpractised(self, train: Sequence[Any], dev: Sequence[Any]) -> list[str]:
        """In words, what a trained head knows, and these examples can neither keep nor measure."""
        counts = Counter(label for example in train for label in labels_of(example))
        measured = {label for example in dev for label in labels_of(example)}
        known = self.learned.get("labels", [])
        if counts.keys().isdisjoint(known):
            return []
        return [
            f"the label {label!r}"
            for label in known
            if counts[label] < (1 if label in measured else FEW_EXAMPLES)
        ]

    def extends_labels_of(self, folder: Path) -> bool:
        """Whether that run's head fits our first labels, so that only the others are new."""
        stored = read_manifest(folder).get("learned", {}).get("labels", [])
        return bool(stored) and self.labels[: len(stored)] == stored

    def choose_lengths(self, examples: Sequence[Any], earlier: Mapping[str, Any]) -> None:
        """Fill in the lengths that no flag gave. None falls below that of an `earlier` run."""
        limit = max_positions(self.model.encoder)
        for name, needed in self.needed_lengths(examples, limit).items():
            if self.options[name] is None:
                self.options[name] = min(limit, max(needed, earlier.get(name) or 0))
                self.learned["reads_all"] = self.reads_all or name == "max_seq_length"
        self.options["max_seq_length"] = min(self.options["max_seq_length"], limit)

    def needed_lengths(self, examples: Sequence[Any], limit: int) -> dict[str, int]:
        """A batch is padded only to its longest input, so allowing the limit costs nothing."""
        return {"max_seq_length": limit}

    @property
    def reads_all(self) -> bool:
        """Whether no input may be cut. A user who gives --max-seq-length allows that."""
        return self.learned.get("reads_all", False)

    def windows(self, a: int, b: int, room: int) -> list[tuple[slice, slice]]:
        """The parts to read of two texts, with `a` and `b` pieces."""
        windows = pair_windows(a, b, room)
        return windows if self.reads_all else windows[:1]

    def finish(self) -> None:  # noqa: B027 (optional)
        """Training is over, and the model is about to be scored and saved."""

    def save_model(self, folder: Path) -> None:
        self.model.save(folder)

    @abstractmethod
    def features(self, example: Any) -> list[Feature]:
        """One or more. Those with no targets are left out of training."""

    def for_training(self, feature: Feature, rng: np.random.Generator) -> Feature:
        """What one epoch sees of a feature."""
        return feature

    def parameter_groups(self, rate: float, weight_decay: float) -> list[dict[str, Any]]:
        """A task with a `head_learning_rate` gives it to all that is not the encoder."""
        trained = [p for p in self.model.parameters() if p.requires_grad]
        if not (head_rate := self.options.get("head_learning_rate")):
            return decay_groups(trained, rate, weight_decay)
        encoder = set(self.model.encoder.parameters())
        return [
            *decay_groups((p for p in trained if p in encoder), rate, weight_decay),
            *decay_groups((p for p in trained if p not in encoder), head_rate, weight_decay),
        ]

    def report(self, examples: Sequence[Any]) -> None:  # noqa: B027 (optional)
        """Warn of anything that `features` will have to cut from these examples."""

    def report_cut(self, places: Sequence[str], setting: str = "max_seq_length") -> None:
        """Refuse to cut inputs, unless the flag `setting` has asked for it."""
        if not places:
            return
        is_query = setting == "max_query_length"
        size = self._longest_query if is_query else self.options[setting]
        which = counted(len(places), "question" if is_query else "input")
        if self.reads_all and not (is_query and self.options[setting]):
            raise InputError(
                f"{places[0]} is too long for this model, which can read {size} tokens of it "
                f"({which} in all). Shorten it, or allow cutting with --max-seq-length "
                f"{self.options['max_seq_length']}."
            )
        more = "--max-query-length or --max-seq-length" if is_query else "--max-seq-length"
        warn(
            f"shortened {which} to {size} tokens (the first is {places[0]}). "
            f"A larger {more} keeps more."
        )

    def report_unknown(self, examples: Sequence[Any]) -> None:
        """Warn if the vocabulary cannot spell a sample of the examples."""
        sample = examples[:: 1 + len(examples) // 100]
        ids = np.concatenate([self.features(e)[0].inputs["input_ids"].ravel() for e in sample])
        pieces = ids[~np.isin(ids, structural_ids(self.tokenizer))]
        warn_of_unknown(int(np.sum(pieces == self.tokenizer.unk_token_id)), len(pieces))

    @classmethod
    def input_of(cls, example: Any) -> tuple[Any, ...]:
        return tuple(getattr(example, name) for name in cls.input_fields)

    @classmethod
    def content_of(cls, example: Any) -> tuple[Any, ...]:
        """What a copy of the example would share with it, whatever the order of its lists."""
        return cls.input_of(example)

    @classmethod
    def target_of(cls, example: Any) -> tuple[Any, ...]:
        return tuple(getattr(example, name) for name in cls.target_fields)

    @abstractmethod
    def decode(self, example: Any, features: list[Feature], outputs: list[Any]) -> Any:
        """One prediction from all of an example's outputs, before any threshold."""

    def calibrate(self, examples: Sequence[Any], predictions: Sequence[Any]) -> None:  # noqa: B027
        """Tune thresholds on dev examples, and note them in `learned`."""

    @abstractmethod
    def official(self, examples: Sequence[Any], predictions: Sequence[Any]) -> str:
        """The text of a prediction file, in the benchmark's layout."""

    @abstractmethod
    def score(self, examples: Sequence[Any], predictions: Sequence[Any]) -> dict[str, float]: ...

    @abstractmethod
    def baseline(self, train: Sequence[Any], examples: Sequence[Any]) -> Baseline | None:
        """Score a trivial rule on `examples`. None if the rule needs `train`, and that is empty."""

    def report_baseline(
        self, train: Sequence[Any], examples: Sequence[Any], figures: Mapping[str, float]
    ) -> dict[str, float]:
        """Print the baseline beside the model's `figures`, and return it as `baseline_METRIC`."""
        baseline = self.baseline(train, examples)
        if baseline is None:
            say("To see a trivial baseline beside this score, add --train-file.")
            return {}
        metric = self.main_metric(train or examples, self.options)
        if metric not in baseline.figures:  # --select-by may name a figure that only a model has
            return {}
        model, trivial = figures[metric], baseline.figures[metric]
        line = f"The model's {metric} is {model:.1f}. The baseline, {baseline.rule}, gets"
        verdict = "" if model > trivial else " The model is no better than that."
        say(f"{line} {trivial:.1f}.{verdict}")
        return {f"baseline_{metric}": trivial}

    @abstractmethod
    def predictor(self, batch_size: int) -> Any:
        """What `sl.load` returns."""

    @property
    def _room(self) -> int:
        """The pieces that a query and its context have between them."""
        return self.options["max_seq_length"] - self.frame.size(2)

    @property
    def _longest_query(self) -> int:
        if self.options["max_query_length"] is None:
            return 3 * self._room // 4 if self.reads_all else self._room // 2
        return min(self.options["max_query_length"], self._room // 2)

    def padded_length(self, feature: Feature) -> int:
        """Each new shape makes the matrix libraries plan afresh, so lengths go in steps."""
        length, step = feature.inputs["input_ids"].shape[-1], self.length_step
        return min(step * math.ceil(length / step), self.options["max_seq_length"])

    def collate(self, features: Sequence[Feature]) -> Batch:
        rows, counts = [f.inputs for f in features], [f.counts for f in features]
        length = max(map(self.padded_length, features))
        return padded_batch(rows, counts, self.tokenizer.pad_token_id, length, self.per_token)
