"""CoNLL's columns and MRC-NER's records, as records of tokens and tags.

Sentences with named entities: columns of tags, MRC-NER, and JSONL. See docs/formats.md.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, groupby, pairwise, takewhile
from pathlib import Path
from typing import Any

from spanbert_lite.formats import records
from spanbert_lite.formats.bio import TAG, Mention, spans_of_tags, tag_columns
from spanbert_lite.formats.files import Line, is_spreadsheet, unguarded
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.records import LabelledFile, Record, one_line, whole_number
from spanbert_lite.report import InputError, counted, say
from spanbert_lite.text.spans import covering_pieces, other_countings
from spanbert_lite.text.words import units_of

_CHUNK = re.compile(r"O|.-(NP|VP|PP|ADVP|ADJP|SBAR|PRT|CONJP|INTJ|LST|UCP|[NVP]C)")


def _cells(line: str) -> list[str]:
    """Only tabs or plain spaces divide them, as a word may hold a no-break space."""
    cells = line.split("\t") if "\t" in line else line.split(" ")
    return [cell.strip(" ") for cell in cells if cell.strip(" ")]


def _first_tag(cells: list[str]) -> int:
    return len(cells) - len(list(takewhile(TAG.fullmatch, cells[:0:-1])))


def _from_spreadsheet(lines: Sequence[Line]) -> Sequence[Line]:
    """With tabs in place of commas or semicolons, and without a header."""
    for delimiter in ",;":
        rows = [_split(text[:1000], delimiter) for _, text in lines[:300] if text.strip(" ,;")]
        tagged = (len(row) > 1 and TAG.fullmatch(row[-1]) and " " not in row[0] for row in rows)
        if 2 * sum(map(bool, tagged)) > len(rows):
            lines = [(number, "\t".join(_split(text, delimiter))) for number, text in lines]
    top = next((k for k, (_, text) in enumerate(lines) if _cells(text)), 0)
    header = _cells(lines[top][1]) if lines else []
    if len(header) == _first_tag(header) > 1 and re.fullmatch("(?i)(word|token)s?", header[0]):
        return lines[top + 1 :]
    return lines


def _split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # a cell far too long to be a word
        return [line]
    return [cell.strip(" ") for cell in cells if cell.strip(" ")]


def looks_tagged(lines: Sequence[Line]) -> bool:
    rows = [cells for _, text in _from_spreadsheet(lines[:300]) if (cells := _cells(text))]
    return 2 * sum(_first_tag(cells) < len(cells) for cells in rows) > len(rows)


def _are_ids(cells: list[str]) -> bool:
    """A word hardly ever follows itself, but a sentence's id does on all of its rows."""
    return len(cells) > 2 and 2 * sum(a == b for a, b in pairwise(cells)) >= len(cells) - 1


def column_records(lines: Sequence[Line], findings: Findings) -> list[Record]:
    """A word and its tags on each line, and a blank line after each sentence."""
    rows = [(number, _cells(text), text) for number, text in _from_spreadsheet(lines)]
    rows = [(n, [] if cells[:1] == ["-DOCSTART-"] else cells, text) for n, cells, text in rows]
    rows = [
        (n, cells, text)
        for n, cells, text in rows  # "# id = 7" is a comment, and "# O" a word
        if not (text.startswith("# ") and len(cells) > 1 and _first_tag(cells) == len(cells))
    ]
    filled = [cells for _, cells, _ in rows if cells]
    first = Counter(map(_first_tag, filled)).most_common(1)[0][0] if filled else 1
    if first > 1 and sum(cells[0].isdigit() for cells in filled) > 0.9 * len(filled):
        problem = "has numbers in its first column, where the words should be. Remove that column,"
        raise InputError(f"{problem} and leave a blank row after each sentence.", findings.source)
    if first > 1 and _are_ids([cells[0] for cells in filled]):
        problem = "has sentence ids in its first column, where the words should be. Remove that"
        raise InputError(
            f"{problem} column, and leave a blank row after each sentence.", findings.source
        )
    labelled = any(len(cells) > 1 for cells in filled)
    parts = [] if labelled else [re.split("[,;]", cells[0]) for cells in filled]
    if 2 * sum(len(own) > 1 and any(map(TAG.fullmatch, own)) for own in parts) > len(filled):
        problem = "has tags, but not in its last column. Put the word first and its tag last."
        raise InputError(problem, findings.source)
    chunks = {cells[first] for cells in filled if len(cells) > first + 1}
    if chunks - {"O"} and all(map(_CHUNK.fullmatch, chunks)):  # CoNLL-2003's third column
        first += 1
    found, in_spreadsheet = [], is_spreadsheet(Path(findings.source))
    for has_words, group in groupby(rows, key=lambda row: bool(row[1])):
        if not has_words:
            continue
        numbers, table, texts = zip(*group, strict=True)
        fields: dict[str, Any] = {
            "tokens": [unguarded(c[0]) if in_spreadsheet else c[0] for c in table]
        }
        if labelled:
            width = max(first + 1, Counter(map(len, table)).most_common(1)[0][0])
            bad = [k for k, c in enumerate(table) if len(c) != width or _first_tag(c) > first]
            if bad:
                reason = f"has {texts[bad[0]]!r:.50}, not a word and tags such as O or B-PER"
                findings.unreadable.append(Finding(reason, line=numbers[bad[0]]))
                continue
            fields["tags"] = [[cells[k] for cells in table] for k in range(first, width)]
        found.append(Record(numbers[0], fields, "\n".join([*texts, ""])))
    return found


def mrc_records(found: Sequence[Record], findings: Findings) -> list[Record]:
    """A sentence has one record for each type, in a row. Its ends are inclusive."""
    groups: list[list[Record]] = []
    for record in found:
        context, kind = (record.fields.get(name) for name in ("context", "entity_label"))
        last = [earlier.fields for earlier in groups[-1]] if groups else []
        if not last or any(
            f.get("context") != context or f.get("entity_label") == kind for f in last
        ):
            groups.append([])
        groups[-1].append(record)
    sentences = []
    for group in groups:
        line, fields = group[0].line, group[0].fields
        key = str(fields.get("qas_id", "")).partition(".")[0]
        try:
            if not isinstance(fields.get("context"), str):
                raise UnreadableError("has no context")
            tokens = _cells(fields["context"].replace("\t", " "))
            spans = [span for record in group for span in _mrc_spans(record.fields, len(tokens))]
            queries = {one_line(r.fields["entity_label"]): r.fields.get("query") for r in group}
            descriptions = {kind: one_line(query) for kind, query in queries.items()}
        except UnreadableError as error:
            findings.unreadable.append(Finding(str(error), key or None, line))
            continue
        tagged = {"tokens": tokens, "tags": tag_columns(set(spans), len(tokens))}
        sentences.append(Record(line, {"id": key, **tagged, "descriptions": descriptions}))
    return sentences


def _mrc_spans(fields: dict[str, Any], words: int) -> list[Mention]:
    kind, starts, ends = map(fields.get, ("entity_label", "start_position", "end_position"))
    if not one_line(kind):
        raise UnreadableError("has no entity_label")
    if not (isinstance(starts, list) and isinstance(ends, list) and len(starts) == len(ends)):
        raise UnreadableError("needs lists start_position and end_position, of one length")
    spans = []
    for pair in zip(starts, ends, strict=True):
        s, e = map(whole_number, pair)
        if s is None or e is None or not 0 <= s <= e < words:
            raise UnreadableError(f"has the span {pair} in a sentence of {words} words")
        spans.append((s, e + 1, one_line(kind)))
    return spans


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
