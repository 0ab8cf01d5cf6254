"""What `sl.load` returns for a model of named entities."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from spanbert_lite.display.html import labelled_spans
from spanbert_lite.report import InputError
from spanbert_lite.tasks.arguments import strings, with_labels
from spanbert_lite.tasks.inference import infer
from spanbert_lite.tasks.ner.data import NerExample
from spanbert_lite.text.words import units_of


@dataclass(frozen=True)
class Entity:
    text: str
    start: int
    end: int
    label: str
    score: float  # the matrix's sigmoid, or the least sure of its words' tags


class Entities(list[Entity]):
    """A list that a notebook shows as its text, with the entities marked."""

    def __init__(self, text: str, entities: Iterable[Entity]):
        super().__init__(entities)
        self.text = text

    def _repr_html_(self) -> str:
        return labelled_spans(self.text, [(e.start, e.end, e.label) for e in self])


class Tagger:
    def __init__(self, task: Any, batch_size: int):
        self.task, self.batch_size = task, batch_size

    @property
    def labels(self) -> list[str]:
        return self.task.learned.get("labels", [])

    def __call__(
        self, text: str | Sequence[str], labels: Any = None, threshold: float | None = None
    ) -> Any:
        """A list of `Entity`, or one for each of several texts.

        A matrix head also takes `labels`, from each type to its description, and a `threshold`
        for the logits: a lower one finds more.
        """
        texts, task = strings("text", text), with_labels(self.task, labels)
        if threshold is not None:
            if task.options["head"] != "matrix" or not isinstance(threshold, Real):
                raise InputError("threshold is a number, and only for a model with a matrix head.")
            task.learned["threshold"] = threshold
        examples = [NerExample(str(k), each, units_of(each)) for k, each in enumerate(texts)]
        found = infer(task, examples, self.batch_size).predictions
        results = [
            Entities(each, (Entity(each[f.start : f.end], *f) for f in task.kept(own)))
            for each, own in zip(texts, found, strict=True)
        ]
        return results[0] if isinstance(text, str) else results
