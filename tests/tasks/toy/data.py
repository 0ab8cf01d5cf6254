"""A toy task: is a line a question or a statement? This is the half that needs no torch.

One line adds it to `TASKS` in spanbert_lite/tasks/registry.py:

    "toy": "tests.tasks.toy.data",
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from spanbert_lite.formats.predictions import format_label_list, read_predicted_labels
from spanbert_lite.formats.records import DatasetReader, Record, as_string, required_text
from spanbert_lite.metrics.labels import score_classes
from spanbert_lite.tasks.settings import FinetuneSettings
from spanbert_lite.tasks.spec import Scores, TaskSpec


@dataclass(frozen=True, kw_only=True)
class ToySettings(FinetuneSettings):
    """Fine-tune an encoder to tell questions from statements."""

    head: Literal["cls"] = "cls"
    """A classifier on [CLS]."""


@dataclass(frozen=True)
class Utterance:
    id: str
    text: str
    label: str | None
    place: str  # its file and line, for messages


class UtteranceReader(DatasetReader[Utterance]):
    example_type = Utterance

    def parse(self, record: Record) -> Utterance:
        text = required_text(record.fields, "utterance")
        label = as_string(record.fields.get("label")) or None
        return Utterance(record.id, text, label, self.place(record))


def format_predictions(examples: Sequence[Utterance], labels: Sequence[str]) -> str:
    return format_label_list((e.id, label) for e, label in zip(examples, labels, strict=True))


def score_predictions(examples: Sequence[Utterance], labels: Sequence[str]) -> Scores:
    return score_classes([str(example.label) for example in examples], labels)


def score_files(gold_file: Path, prediction_file: Path) -> Scores:
    examples = UtteranceReader(gold_file).checked()
    return score_predictions(examples, read_predicted_labels(prediction_file, examples))


TASK = TaskSpec(
    settings=ToySettings,
    heads={"cls": "tests.tasks.toy.task:ToyTask"},
    reader=UtteranceReader,
    has_fields=lambda names, lines: "utterance" in names,
    format_predictions=format_predictions,
    score_predictions=score_predictions,
    scorers={"toy": score_files},
)
