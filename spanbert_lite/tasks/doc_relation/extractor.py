"""What `sl.load` returns for a model of document-level relations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from spanbert_lite.display.html import table
from spanbert_lite.report import InputError
from spanbert_lite.tasks.arguments import character_span, is_span, one_string
from spanbert_lite.tasks.doc_relation.data import DocRelationExample, DocumentEntity
from spanbert_lite.tasks.inference import Predictor
from spanbert_lite.text.words import places_of


@dataclass(frozen=True)
class Fact:
    head: str
    relation: str
    tail: str
    score: float
    head_index: int = field(repr=False)  # among the entities that were given
    tail_index: int = field(repr=False)


class Facts(list[Fact]):
    def _repr_html_(self) -> str:
        rows = [[f.head, f.relation, f.tail, f"{f.score:.2f}"] for f in self]
        note = "" if self else "No fact scores above the threshold."
        return table([["head", "relation", "tail", "score"], *rows], note)


class FactExtractor(Predictor):
    """`threshold` is the score above which it gives a fact."""

    def __call__(self, text: str | DocRelationExample, entities: Sequence[Any] = ()) -> Facts:
        """The facts, best first. An entity is a name, a (start, end), or a list of its mentions.

        A name stands for every place where it occurs.
        """
        return self.many([text if isinstance(text, DocRelationExample) else (text, entities)])[0]

    def result(self, example: DocRelationExample, prediction: Any) -> Facts:
        return Facts(self.task.facts(example, prediction, self.threshold))

    def example(self, place: str, text: str, entities: Any) -> DocRelationExample:
        text = one_string("text", text)
        if not isinstance(entities, list | tuple) or len(entities) < 2:
            raise InputError("Give a list of two or more entities, such as ['Oda', 'the Guild'].")
        found = []
        for k, entity in enumerate(entities):
            is_list = isinstance(entity, list | tuple) and len(entity) > 0 and not is_span(entity)
            spans: list[tuple[int, int]] = []
            for mention in entity if is_list else [entity]:
                places = places_of(text, mention) if isinstance(mention, str) else []
                for a, b in places or [character_span(text, mention, "entity", f"Entity {k}")]:
                    if not any(c <= a and b <= d for c, d in spans):  # "Oda" inside "Oda Marsh"
                        spans.append((a, b))
            found.append(DocumentEntity(tuple(spans), tuple(text[a:b] for a, b in spans)))
        return DocRelationExample(place, text, tuple(found), place=place)
