"""CoNLL's columns and MRC-NER's records, as records of tokens and tags."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise, takewhile
from pathlib import Path
from typing import Any

from spanbert_lite.formats.bio import TAG, Mention, tag_columns
from spanbert_lite.formats.files import Line
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.records import Record, one_line, whole_number
from spanbert_lite.formats.spreadsheets import is_spreadsheet, unguarded
from spanbert_lite.report import InputError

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
