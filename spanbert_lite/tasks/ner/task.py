"""What `sl.load` returns for a model of named entities.

Named entities as a task: what does not depend on the head.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spanbert_lite.display.html import labelled_spans
from spanbert_lite.report import InputError, say, warn
from spanbert_lite.tasks.base import Baseline, Task
from spanbert_lite.tasks.ner.columns import TypedSpan
from spanbert_lite.tasks.ner.data import (
    NerExample,
    NerSettings,
    format_predictions,
    is_nested,
    known_entities,
    score_predictions,
)
from spanbert_lite.tasks.predict import Predictor, one_string, strings, with_labels
from spanbert_lite.tasks.settings import ANSWER_LENGTH
from spanbert_lite.text.spans import TokenSpan, covering_tokens
from spanbert_lite.text.words import spaced, units_of, with_whole_korean_words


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


WINDOW = 192


class Found(NamedTuple):
    start: int  # in characters
    end: int
    label: str
    score: float


def without_overlaps(ranked: Iterable[Any]) -> list[Any]:
    """From the best down, keep each span that overlaps none kept before, whatever its type."""
    kept, taken = [], set[int]()
    for span in ranked:
        if taken.isdisjoint(places := range(span[0], span[1])):
            kept.append(span)
            taken.update(places)
    return kept


class NerTask(Task):
    name = "ner"
    settings: NerSettings
    target_fields = ("label", "descriptions")
    shown_metrics = ("precision", "recall")

    def learn(self, train: Sequence[NerExample], dev: Sequence[NerExample]) -> None:
        kinds = sorted({kind for sentence in train for *_, kind in sentence.label or ()})
        if not kinds:
            raise InputError(f"{train[0].place} has no entity, like every training sentence.")
        kinds = self.with_earlier_labels(kinds)
        nested = any(is_nested(sentence.label or ()) for sentence in train)
        self.learned |= {"labels": kinds, "nested": nested, "spaces_words": True}
        say(f"Entity types: {', '.join(kinds)}. {'Some' if nested else 'None'} are nested.")

    def needed_lengths(self, examples: Sequence[NerExample], limit: int) -> dict[str, int]:
        return {"max_seq_length": WINDOW, "max_answer_length": ANSWER_LENGTH}

    def word_pieces(self, sentence: NerExample) -> tuple[np.ndarray, dict[int, TokenSpan]]:
        """The text's ids, and by its number each word's inclusive pieces. Some words have none.

        The words are set apart first, or a byte-level vocabulary would make one token of `.),`.
        A model that was trained on text as it stands must still read it so.
        """
        text, words = sentence.text, list(sentence.words)
        if self.learned.get("spaces_words"):
            text, words = spaced(text, words)
        else:
            words = with_whole_korean_words(text, words)
        ids, offsets = self.tokenizer.context_tokens(text)
        spans = (covering_tokens(offsets, *word) for word in words)
        return ids, {k: span for k, span in enumerate(spans) if span}

    @staticmethod
    def gold_pieces(sentence: NerExample, words: dict[int, TokenSpan]) -> list[TypedSpan]:
        """Each entity's first and last piece, and its type."""
        spans = sentence.in_words(sentence.label or ())
        owns = (([words[k] for k in range(s, e) if k in words], kind) for s, e, kind in spans)
        return [(own[0][0], own[-1][1], kind) for own, kind in owns if own]

    def check_inputs(self, examples: Sequence[NerExample]) -> None:
        gold = [(e, entity) for e in examples for entity in e.label or ()]
        if unknown := [(e, kind) for e, (*_, kind) in gold if kind not in self.labels]:
            warn(
                f"{unknown[0][0].place} has the type {unknown[0][1]!r}, which the model does not "
                f"look for ({len(unknown):,} in all, scored as missed). Its types are "
                f"{', '.join(self.labels)}."
            )
        if inside := [e for e, span in gold if e.in_characters(e.in_words([span])) != [span]]:
            warn(
                f"{inside[0].place} has an entity that starts or ends inside a word "
                f"({len(inside):,} in all). Only whole words are found."
            )

    def kept(self, candidates: list[Found]) -> list[Found]:
        """The entities among what `decode` gave."""
        return candidates

    def mentions(self, predictions: Sequence[list[Found]]) -> list[list[TypedSpan]]:
        return [[span[:3] for span in self.kept(own)] for own in predictions]

    def official(self, examples: Sequence[NerExample], predictions: Sequence[Any]) -> str:
        return format_predictions(examples, self.mentions(predictions))

    def score(self, examples: Sequence[NerExample], predictions: Sequence[Any]) -> dict[str, float]:
        return score_predictions(examples, self.mentions(predictions))

    def baseline(
        self, train: Sequence[NerExample], examples: Sequence[NerExample]
    ) -> Baseline | None:
        if not train:
            return None
        matches = known_entities(train, examples)
        if not self.learned.get("nested"):  # the longest match wins
            matches = [without_overlaps(sorted(own, key=lambda m: m[0] - m[1])) for own in matches]
        scores = score_predictions(examples, matches)
        return Baseline("a dictionary of the training entities", scores)

    def predictor(self, batch_size: int) -> Tagger:
        return Tagger(self, batch_size)
