"""Documents with entities and the facts between them, in DocRED's layout. See docs/formats.md."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from spanbert_lite.formats import records
from spanbert_lite.formats.files import Line
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.records import LabelledFile, Record, one_line
from spanbert_lite.report import InputError

Triple = tuple[int, int, str]  # the head entity's index, the tail's, and the relation


@dataclass(frozen=True)
class Entity:
    spans: tuple[tuple[int, int], ...]  # each mention's [start, end) in characters
    names: tuple[str, ...]
    type: str = ""


@dataclass(frozen=True)
class Article:
    id: str  # its title
    text: str
    entities: tuple[Entity, ...]
    label: tuple[Triple, ...] | None = None  # its facts
    place: str = field(default="", repr=False, compare=False)

    def named(self, triple: Triple) -> Iterator[tuple[str, str, str]]:
        """The fact under every pair of its entities' names. IgnF1 compares facts in this way."""
        h, t, relation = triple
        return ((a, b, relation) for a in self.entities[h].names for b in self.entities[t].names)


def read_articles(source: Any) -> LabelledFile:
    given, findings = records.source_records(source, _in_file)
    found = []
    for record in given:
        # A copy keeps DocRED's own spelling, and the title serves as the id.
        own = {"vertexSet" if key == "vertexset" else key: v for key, v in record.fields.items()}
        text = json.dumps(own, ensure_ascii=False, default=str)
        found.append(Record(record.line, record.fields | {"id": own.get("title")}, text))
    return records.collect(found, partial(_article, findings), findings)


def checked_articles(source: Any, labelled: bool = True) -> list[Article]:
    if records.already_read(source, Article):
        return source
    cure = "List its facts under labels, which is empty if it has none."
    return records.with_labels(read_articles(source), labelled, cure)


def _in_file(path: Path, lines: Sequence[Line], findings: Findings) -> Iterable[Record]:
    findings.format = "docred"
    return records.json_records(path, lines, findings)


def _list(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise UnreadableError(f"has no list for {what}")
    return list(value)


def _below(limit: int, value: Any, what: str) -> int:
    if (number := records.whole_number(value)) is None or not 0 <= number < limit:
        given = one_line(value) or "missing"
        raise UnreadableError(f"{what} is {given}, and must be from 0 to {limit - 1}")
    return number


def _article(findings: Findings, record: Record, key: str, place: str) -> Article:
    sents = _list(record.fields.get("sents"), "sents")
    sentences = [[str(word) for word in _list(words, "a sentence's words")] for words in sents]
    words = [word for sentence in sentences for word in sentence]
    text, first_word = " ".join(words), [0, *accumulate(map(len, sentences))]
    starts = [0, *accumulate(len(word) + 1 for word in words)]

    def span(mention: Any, which: str) -> tuple[int, int]:
        if not isinstance(mention, Mapping) or len(_list(mention.get("pos"), f"{which} pos")) != 2:
            raise UnreadableError(f"{which} mention needs a sent_id, and a pos of two numbers")
        n = _below(len(sentences), mention.get("sent_id"), f"{which} sent_id")
        s, stop = (_below(len(sentences[n]) + 1, x, f"{which} pos") for x in mention["pos"])
        if s >= stop:
            raise UnreadableError(f"{which} pos {[s, stop]} is empty. Its end is exclusive")
        return starts[first_word[n] + s], starts[first_word[n] + stop] - 1

    entities, doubts = [], []
    for k, mentions in enumerate(_list(record.fields.get("vertexset"), "vertexSet")):
        spans = tuple(span(m, f"entity {k}'s") for m in _list(mentions, f"entity {k}'s mentions"))
        if not spans:
            raise UnreadableError(f"entity {k} has no mention")
        given = [
            (str(m.get("name") or text[a:b]), text[a:b])
            for m, (a, b) in zip(mentions, spans, strict=True)
        ]
        doubts += [(k, name, there) for name, there in given if _letters(name) != _letters(there)]
        names = dict.fromkeys(name for name, _ in given)
        entities.append(Entity(spans, tuple(names), one_line(mentions[0].get("type"))))
    labels = record.fields.get("labels")
    facts = None if labels is None else _facts(_list(labels, "labels"), len(entities))
    if doubts:
        reason = "entity {} is named {!r}, but its pos, counting from 0, has {!r}; took that"
        findings.repaired.append(Finding(reason.format(*doubts[0]), key, record.line))
    return Article(key, text, tuple(entities), facts, place)


def _letters(name: str) -> str:
    return re.sub(r"\W", "", name.casefold())


def _facts(labels: Sequence[Any], entities: int) -> tuple[Triple, ...]:
    facts = set()
    for k, label in enumerate(labels):
        if not isinstance(label, Mapping) or not one_line(label.get("r")):
            raise UnreadableError(f"label {k} needs an h, a t and an r")
        h, t = (_below(entities, label.get(end), f"label {k}'s {end}") for end in "ht")
        facts.add((h, t, one_line(label["r"])))
    return tuple(sorted(facts))


def read_predicted_facts(source: Path) -> dict[str, set[Triple]]:
    """The official layout: a list of {title, h_idx, t_idx, r}."""
    findings, found = records.findings_for(source), dict[str, set[Triple]]()
    given = records.json_records(*records.file_lines(source), findings)
    for number, record in enumerate(given, start=1):
        try:
            h, t = (_below(10**9, record.fields.get(end), end) for end in ("h_idx", "t_idx"))
            title, relation = (one_line(record.fields.get(name)) for name in ("title", "r"))
            if not (title and relation):
                raise UnreadableError("needs a title and an r")
        except UnreadableError as error:
            raise InputError(f"prediction {number}: {error}.", source, record.line) from None
        found.setdefault(title, set()).add((h, t, relation))
    findings.refuse_unreadable("Mend or remove it.")
    return found
