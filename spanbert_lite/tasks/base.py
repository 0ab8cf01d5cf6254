"""What a fine-tuning task provides. Training, resuming, `evaluate` and `predict` are shared."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from spanbert_lite.formats.labels import labels_of, with_one_spelling
from spanbert_lite.models.encoders import max_positions, require_embeddings
from spanbert_lite.models.folder import read_manifest
from spanbert_lite.report import InputError, counted, say, warn
from spanbert_lite.tasks.registry import task_spec
from spanbert_lite.text.spans import pair_windows
from spanbert_lite.text.tokenizer import (
    Frame,
    TextTokenizer,
    pad_inputs,
    structural_ids,
    warn_of_unknown,
)
from spanbert_lite.training.loop import Batch, decay_groups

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
    scores: dict[str, float]


class TrainableTask(ABC):
    """A task with its model, its tokenizer and what it has learned from the data.

    An example goes through `features`, `collate`, the model, `decode` and `score`, in that order.
    """

    name: ClassVar[str]
    input_fields: ClassVar[tuple[str, ...]] = ("text",)  # what the model is given of an example
    target_fields: ClassVar[tuple[str, ...]] = ("label",)  # all else that training depends on
    shown_metrics: ClassVar[tuple[str, ...]] = ()  # logged at each evaluation, with the main one
    per_token: ClassVar[tuple[str, ...]] = ("input_ids",)  # inputs with an entry for each token
    length_step: ClassVar[int] = 16
    model: Any  # a TaskModel, once `start` has loaded it
    settings: Any  # each task narrows this to its own frozen settings

    def __init__(
        self,
        hf_tokenizer: Any,
        settings: Any,
        learned: dict[str, Any],
        earlier: dict[str, Any] | None = None,
    ):
        self.settings = settings
        self.learned = learned  # JSON that is saved with the model, such as labels and thresholds
        self.earlier = earlier or {}  # the `learned` of a run that this run trains further
        self.hf_tokenizer, self.tokenizer = hf_tokenizer, TextTokenizer(hf_tokenizer)
        self.frame = Frame(hf_tokenizer)

    def start(
        self,
        folder: Path,
        train: Sequence[Any] = (),
        dev: Sequence[Any] = (),
        earlier_settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Learn the labels of any training examples, load the model, and choose the lengths."""
        if train:
            if not self.learned:  # a resumed run has learned them already
                self.learn(train, dev)
            self.note_training(train)
        self.load_model(folder)
        require_embeddings(self.model.encoder, self.hf_tokenizer, folder)
        self.choose_lengths([*train, *self.respelled(dev)], earlier_settings or {})

    @property
    def labels(self) -> list[str]:
        """For a task that learns a set of them."""
        return self.learned["labels"]

    @classmethod
    def main_metric(cls, train: Sequence[Any], settings: Any) -> str:
        """The dev figure that picks the best checkpoint. Higher is better."""
        return settings.select_by or cls.official_metric(train, settings)

    @staticmethod
    def official_metric(train: Sequence[Any], settings: Any) -> str:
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
    def load_model(self, folder: Path) -> None:
        """Set `model`. It gets a new head if the folder has none that fits."""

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
        lengths = {}
        for name, needed in self.needed_lengths(examples, limit).items():
            if getattr(self.settings, name) is None:
                lengths[name] = min(limit, max(needed, earlier.get(name) or 0))
        if lengths:
            self.learned["reads_all"] = self.reads_all or "max_seq_length" in lengths
        lengths.setdefault("max_seq_length", min(self.settings.max_seq_length or limit, limit))
        self.settings = replace(self.settings, **lengths)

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

    def parameter_groups(self) -> list[dict[str, Any]]:
        """A task with a `head_learning_rate` uses it for everything but the encoder."""
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        trained = [p for p in self.model.parameters() if p.requires_grad]
        head_rate = getattr(self.settings, "head_learning_rate", None)
        if head_rate is None:
            return decay_groups(trained, decay, lr=rate)
        encoder = set(self.model.encoder.parameters())
        return [
            *decay_groups((p for p in trained if p in encoder), decay, lr=rate),
            *decay_groups((p for p in trained if p not in encoder), decay, lr=head_rate),
        ]

    def adopt_descriptions(self, examples: Sequence[Any]) -> None:  # noqa: B027 (optional)
        """A model that has no labels yet may look for those that the examples describe."""

    def check_inputs(self, examples: Sequence[Any]) -> None:  # noqa: B027 (optional)
        """Warn of anything that `features` will have to cut from these examples."""

    def report_cut(self, places: Sequence[str], setting: str = "max_seq_length") -> None:
        """Refuse to cut inputs, unless the flag `setting` has asked for it."""
        if not places:
            return
        is_query = setting == "max_query_length"
        size = self.longest_query if is_query else getattr(self.settings, setting)
        which = counted(len(places), "question" if is_query else "input")
        if self.reads_all and not (is_query and getattr(self.settings, setting)):
            raise InputError(
                f"{places[0]} is too long for this model, which can read {size} tokens of it "
                f"({which} in all). Shorten it, or allow cutting with --max-seq-length "
                f"{self.settings.max_seq_length}."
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
        pieces = ids[~np.isin(ids, structural_ids(self.hf_tokenizer))]
        warn_of_unknown(int(np.sum(pieces == self.hf_tokenizer.unk_token_id)), len(pieces))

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
    def score(self, examples: Sequence[Any], predictions: Sequence[Any]) -> dict[str, float]: ...

    @abstractmethod
    def baseline(self, train: Sequence[Any], examples: Sequence[Any]) -> Baseline | None:
        """Score a trivial rule on `examples`. None if the rule needs `train`, and that is empty."""

    def report_baseline(
        self, train: Sequence[Any], examples: Sequence[Any], scores: Mapping[str, float]
    ) -> dict[str, float]:
        """Print the baseline beside the model's `scores`, and return it as `baseline_METRIC`."""
        baseline = self.baseline(train, examples)
        if baseline is None:
            say("To see a trivial baseline beside this score, add --train-file.")
            return {}
        metric = self.main_metric(train or examples, self.settings)
        if metric not in baseline.scores:  # --select-by may name a figure that only a model has
            return {}
        model, trivial = scores[metric], baseline.scores[metric]
        line = f"The model's {metric} is {model:.1f}. The baseline, {baseline.rule}, gets"
        verdict = "" if model > trivial else " The model is no better than that."
        say(f"{line} {trivial:.1f}.{verdict}")
        return {f"baseline_{metric}": trivial}

    def room(self, segments: int) -> int:
        """How many tokens of text fit in one input, beside the special tokens of its segments."""
        return self.settings.max_seq_length - self.frame.size(segments)

    @property
    def longest_query(self) -> int:
        if self.settings.max_query_length is None:
            return 3 * self.room(2) // 4 if self.reads_all else self.room(2) // 2
        return min(self.settings.max_query_length, self.room(2) // 2)

    def padded_length(self, feature: Feature) -> int:
        """Each new shape makes the matrix libraries plan afresh, so lengths go in steps."""
        length, step = feature.inputs["input_ids"].shape[-1], self.length_step
        return min(step * math.ceil(length / step), self.settings.max_seq_length)

    def collate(self, features: Sequence[Feature]) -> Batch:
        rows, counts = [f.inputs for f in features], [f.counts for f in features]
        length = max(map(self.padded_length, features))
        return Batch.of_rows(
            pad_inputs(rows, self.hf_tokenizer.pad_token_id, length, self.per_token), counts
        )


class Task(TrainableTask):
    """A task that can also be used after training. A `multi` run is used as one of its tasks."""

    @abstractmethod
    def official(self, examples: Sequence[Any], predictions: Sequence[Any]) -> str:
        """The text of a prediction file, in the benchmark's layout."""

    @abstractmethod
    def predictor(self, batch_size: int) -> Any:
        """What `sl.load` returns."""
