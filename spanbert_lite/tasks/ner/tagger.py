"""What `sl.load` returns for a model of named entities."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from spanbert_lite.display.html import labelled_spans
from spanbert_lite.tasks.arguments import one_string, strings, with_labels
from spanbert_lite.tasks.inference import Predictor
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


class Tagger(Predictor):
    def __call__(
        self, text: str | Sequence[str], labels: Any = None, threshold: float | None = None
    ) -> Any:
        """A list of `Entity`, or one for each of several texts.

        A matrix head also takes `labels`, from each type to its description, and a `threshold`
        for the logits: a lower one finds more.
        """
        tagger = Tagger(with_labels(self.task, labels), self.batch_size)
        if threshold is not None:
            tagger.threshold = threshold
        results = tagger.many(strings("text", text))
        return results[0] if isinstance(text, str) else results

    def example(self, place: str, text: str) -> NerExample:
        return NerExample(place, one_string("text", text), units_of(text))

    def result(self, example: NerExample, prediction: Any) -> Entities:
        text, spans = example.text, self.task.kept(prediction)
        return Entities(text, (Entity(text[span.start : span.end], *span) for span in spans))
