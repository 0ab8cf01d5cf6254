"""Sentences with named entities: columns of tags, MRC-NER, and JSONL. See docs/formats.md."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

from spanbert_lite.formats import records
from spanbert_lite.formats.bio import TAG, Mention, spans_of_tags, tag_columns
from spanbert_lite.formats.entity_layouts import column_records, mrc_records
from spanbert_lite.formats.files import Line
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.offsets import other_countings
from spanbert_lite.formats.records import LabelledFile, Record, one_line, whole_number
from spanbert_lite.report import counted, say
from spanbert_lite.text.segmentation import units_of
from spanbert_lite.text.windows import covering_pieces

Span = tuple[int, int]


@dataclass(frozen=True)
class Sentence:
    id: str
    text: str
    words: tuple[Span, ...]  # [start, end) in characters
    label: tuple[Mention, ...] | None = None  # its entities, in characters too
    is_split: bool = False  # it came as words, not as text
    descriptions: tuple[tuple[str, str], ...] = ()  # of types, if its file has them
    place: str = field(default="", repr=False, compare=False)

    def in_words(self, entities: Sequence[Mention]) -> list[Mention]:
        """Each entity as the [start, end) of the words that it touches."""
        touched = ((covering_pieces(self.words, start, end), kind) for start, end, kind in entities)
        return [(words[0], words[1] + 1, kind) for words, kind in touched if words]

    def in_characters(self, spans: Sequence[Mention]) -> list[Mention]:
        return [(self.words[s][0], self.words[e - 1][1], kind) for s, e, kind in spans]


def is_nested(entities: Sequence[Mention]) -> bool:
    return any(b[0] < a[1] for a, b in pairwise(sorted(entities)))


def read_sentences(source: Any) -> LabelledFile:
    found, findings = records.source_records(source, _in_file)
    if any("entity_label" in record.fields for record in found):
        findings.format, found = "mrc-ner", mrc_records(found, findings)
    accepted = [r for r in found if r.fields.get("answer") not in ("reject", "ignore")]
    if len(accepted) < len(found):  # Prodigy's mark
        say(f"Left out {counted(len(found) - len(accepted), 'record')} marked reject or ignore.")
    return records.collect(accepted, partial(_sentence, findings), findings)


def checked_sentences(source: Any, labelled: bool = True) -> list[Sentence]:
    if records.already_read(source, Sentence):
        return source
    cure = "Give a tag after each word, or in JSONL a list of entities, which may be empty."
    return records.with_labels(read_sentences(source), labelled, cure)


def _in_file(path: Path, lines: Sequence[Line], findings: Findings) -> Iterable[Record]:
    if records.is_json(lines):
        findings.format = "jsonl"
        return records.json_records(path, lines, findings)
    findings.format = "columns"
    return column_records(lines, findings)


def _sentence(findings: Findings, record: Record, key: str, place: str) -> Sentence:
    fields = record.fields
    tokens = fields.get("tokens", fields.get("words"))
    if tokens is None:
        if not (isinstance(text := fields.get("text"), str) and text.strip()):
            raise UnreadableError("has neither a text nor a list of tokens")
        listed = fields.get("entities", fields.get("spans"))
        if not isinstance(listed, list | None):
            raise UnreadableError("has entities that are not a list")
        units = units_of(text)
        if listed is None:
            return Sentence(key, text, units, place=place)
        entities, counting = _located(text, units, listed)
        if counting:
            findings.repaired.append(Finding(f"its offsets count {counting}", key, record.line))
        return Sentence(key, text, units, entities, place=place)
    if not (isinstance(tokens, list) and tokens and all(isinstance(t, str) and t for t in tokens)):
        raise UnreadableError("has tokens that are not a list of words")
    ends = accumulate(len(token) + 1 for token in tokens)
    words = tuple((end - 1 - len(token), end - 1) for token, end in zip(tokens, ends, strict=True))
    spans = _tagged(fields.get("tags", fields.get("ner_tags")), len(tokens))
    if spans is not None and len(set(spans)) < len(spans):
        reason = "an entity is in two columns and counts once; remove any column of gold tags"
        findings.repaired.append(Finding(reason, key, record.line))
    found = {(words[s][0], words[e - 1][1], kind) for s, e, kind in spans or ()}
    described = fields.get("descriptions")
    descriptions = tuple(described.items()) if isinstance(described, dict) else ()
    label = None if spans is None else tuple(sorted(found))
    return Sentence(key, " ".join(tokens), words, label, True, descriptions, place)


def _tagged(tags: Any, words: int) -> list[Mention] | None:
    """`tags` is one list, or one for each level of nesting."""
    if tags is None:
        return None
    columns = tags if tags and isinstance(tags, list) and isinstance(tags[0], list) else [tags]
    for column in columns:
        if not isinstance(column, list) or len(column) != words:
            raise UnreadableError(f"needs a list of {words} tags, one for each token")
        for tag in column:
            if not (isinstance(tag, str) and TAG.fullmatch(tag)):
                raise UnreadableError(f"has {tag!r:.30}, not a tag such as O, B-PER or I-PER")
    return [span for column in columns for span in spans_of_tags(column)]


def _located(
    text: str, words: Sequence[Span], listed: list[Any]
) -> tuple[tuple[Mention, ...], str]:
    """The entities, and how their offsets were counted if only that puts them on whole words."""
    starts, ends = ({word[side] for word in words} for side in (0, 1))

    def read(ours: dict[int, int] | None) -> tuple[Mention, ...]:
        return tuple(sorted({_entity(text, given, ours) for given in listed}))

    for counting, ours in chain([("", None)], other_countings(text)):
        with suppress(UnreadableError):
            entities = read(ours)
            is_quoted = all(isinstance(given, dict) and "text" in given for given in listed)
            if is_quoted or all(a in starts and b in ends for a, b, _ in entities):
                return entities, counting
    return read(None), ""


def _entity(text: str, given: Any, ours: dict[int, int] | None) -> Mention:
    if isinstance(given, dict):
        kind = given.get("label", given.get("type"))
        start, end, quoted = given.get("start"), given.get("end"), given.get("text")
    elif isinstance(given, list | tuple) and len(given) == 3:
        (start, end, kind), quoted = given, None
    else:
        raise UnreadableError(f"has {given!r:.40}, not an entity with a start, end and label")
    a, b, kind = whole_number(start), whole_number(end), one_line(kind)
    if ours and a is not None and b is not None:
        a, b = ours.get(a), ours.get(b)
    if a is None or b is None or not kind or not 0 <= a < b <= len(text) or text[a:b].isspace():
        raise UnreadableError(f"has {given!r:.60}, not a label on [start, end) in its text")
    if quoted is not None and quoted != text[a:b]:
        raise UnreadableError(f"has {text[a:b]!r:.40} at [{a}, {b}), not {quoted!r:.40}")
    a += len(text[a:b]) - len(text[a:b].lstrip())
    return a, a + len(text[a:b].rstrip()), kind


def as_predictions(sentences: Sequence[Sentence], found: Sequence[Sequence[Mention]]) -> str:
    """Columns of IOB2 tags for sentences that came as words, and otherwise JSONL."""
    pairs = list(zip(sentences, found, strict=True))
    if not all(sentence.is_split for sentence in sentences):
        rows = [
            {"id": s.id, "text": s.text, "entities": [_as_json(s.text, *e) for e in entities]}
            for s, entities in pairs
        ]
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    tables = [tag_columns(s.in_words(entities), len(s.words)) for s, entities in pairs]
    depth, lines = max(map(len, tables)), []
    for sentence, columns in zip(sentences, tables, strict=True):
        words = [re.sub("[ \t\r\n]", "_", sentence.text[a:b]) for a, b in sentence.words]
        padding = [["O"] * len(words)] * (depth - len(columns))
        lines += [*map("\t".join, zip(words, *columns, *padding, strict=True)), ""]
    return "\n".join(lines) + "\n"


def _as_json(text: str, start: int, end: int, kind: str) -> dict[str, Any]:
    return {"start": start, "end": end, "label": kind, "text": text[start:end]}
