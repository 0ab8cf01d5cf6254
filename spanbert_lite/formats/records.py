"""What the readers of labelled files share: finding the records, and giving each its own id."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from spanbert_lite.formats.bio import TAG
from spanbert_lite.formats.files import (
    CHARACTERS_PER_GB,
    LINES_PER_GB,
    SURROGATE,
    BadJsonError,
    Line,
    memory_gb,
    parse_json,
    read_lines,
    too_large,
)
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.tables import column_name, read_table
from spanbert_lite.report import IN_MEMORY, InputError, located


class Record(NamedTuple):
    line: int | None
    fields: dict[str, Any]
    text: str | None = None  # as it stands in its file. Without it, a copy is written as JSONL


@dataclass
class LabelledFile:
    examples: list[Any]
    findings: Findings
    kept: list[str] = field(default_factory=list)  # the lines of a copy with no unreadable record

    def repaired_text(self) -> str:
        return "".join(f"{text}\n" for text in self.kept)


def is_file(source: Any) -> bool:
    return isinstance(source, str | Path)


def findings_for(source: Any) -> Findings:
    if is_file(source):
        return Findings(source)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError("Give a file, one split of a data set, or a list of examples as dicts.")
    return Findings(IN_MEMORY, "rows")


def file_lines(source: str | Path) -> tuple[Path, list[Line]]:
    path = Path(source).expanduser()
    if path.is_dir():
        raise InputError("is a folder. Name one file of examples.", path)
    if not path.is_file():
        raise InputError("there is no such file. Check the path.", path)
    most_lines, most_characters = (int(n * memory_gb()) for n in (LINES_PER_GB, CHARACTERS_PER_GB))
    lines, characters = [], 0
    for line in read_lines(path):
        lines.append(line)
        characters += len(line[1])
        if len(lines) > most_lines:
            raise too_large(path, f"{most_lines:,} lines")
        if characters > most_characters:
            raise too_large(path, f"{most_characters:,} characters")
    if not first_line(lines):
        raise InputError("is empty.", path)
    return path, lines


def first_line(lines: Sequence[Line]) -> str:
    return next((text for _, text in lines if text.strip()), "")


def is_json(lines: Sequence[Line]) -> bool:
    opening = first_line(lines).lstrip()[:200]
    word, *rest = opening.split() or [""]
    is_tagged_bracket = (
        word in ("{", "[") and rest and TAG.fullmatch(rest[-1]) and '"' not in opening
    )
    return opening.startswith(("{", "[")) and not is_tagged_bracket


def json_values(
    path: Path, lines: Sequence[Line], findings: Findings
) -> Iterator[tuple[int | None, Any]]:
    """The items of one JSON list, or a file's one object, or each line of JSONL with its number."""
    filled = [(number, text) for number, text in lines if text.strip()]
    try:
        whole = parse_json("\n".join(text for _, text in lines))
    except BadJsonError as error:
        if len(filled) < 2 or not any(re.fullmatch(r'\{\s*".*\}\s*', t) for _, t in filled[:2]):
            problem = f"is not valid JSON ({error}). Mend it there."
            raise InputError(problem, path, error.line) from None
    else:
        yield from ((None, item) for item in (whole if isinstance(whole, list) else [whole]))
        return
    for number, text in filled:
        try:
            yield number, parse_json(text)
        except BadJsonError as error:
            reason = f"is not a whole JSON object ({error})"
            findings.unreadable.append(Finding(reason, line=number))


def as_records(values: Iterable[tuple[int | None, Any]], findings: Findings) -> Iterator[Record]:
    for number, (line, value) in enumerate(values, start=1):
        if isinstance(value, Mapping):
            yield Record(line, {column_name(str(key)): item for key, item in value.items()})
        else:
            findings.unreadable.append(Finding(f"record {number} is not an object", line=line))


def json_records(path: Path, lines: Sequence[Line], findings: Findings) -> Iterator[Record]:
    return as_records(json_values(path, lines, findings), findings)


def file_records(
    path: Path,
    lines: Sequence[Line],
    columns: Sequence[Collection[str]],
    findings: Findings,
    cure: str = "",
) -> Iterator[Record]:
    """JSON, JSONL, or a table whose header has a name from each of `columns`."""
    findings.format = "jsonl" if is_json(lines) else "csv"
    if is_json(lines):
        return json_records(path, lines, findings)
    return as_records(read_table(path, lines, columns, findings, cure), findings)


def named_rows(source: Any) -> Iterable[Any]:
    """A `datasets.Dataset` stores a ClassLabel as a number. These rows have its name instead."""
    features = getattr(source, "features", None) or {}
    names = {
        column: inner.names
        for column, feature in features.items()
        if hasattr(inner := getattr(feature, "feature", feature), "names")  # alone, or in a list
    }

    def named(value: Any, own: list[str]) -> Any:
        if isinstance(value, list):
            return [named(item, own) for item in value]
        return None if value is None or value < 0 else own[value]  # -1 is unlabelled

    if not names:
        return source
    return (
        row | {column: named(row[column], own) for column, own in names.items()} for row in source
    )


def source_records(
    source: Any, in_file: Callable[[Path, Sequence[Line], Findings], Iterable[Record]]
) -> tuple[list[Record], Findings]:
    """From rows in memory, or as `in_file(path, lines, findings)` finds them in a file."""
    findings = findings_for(source)
    if is_file(source):
        return list(in_file(*file_lines(source), findings)), findings
    return list(as_records(enumerate(named_rows(source), start=1), findings)), findings


class Ids:
    """Gives each record its own id. A second of one name gets #2, unless that too is `given`."""

    def __init__(self, given: Iterable[str]):
        self.given, self.used = set(given), set[str]()
        self._copies: dict[str, int] = {}  # by name, where the search for a free number goes on

    def fresh(self, given: str, default: str) -> str:
        """It is taken only once it is added to `used`."""
        key = base = given or default
        copies = self._copies.get(base, 2)
        while key in self.used or (key != given and key in self.given):
            key, self._copies[base] = f"{base}#{copies}", copies
            copies += 1
        return key


def one_line(value: Any) -> str:
    """An id, label or type as text. 1, 1.0 and "1" are the same, and NaN is nothing."""
    if isinstance(value, list | dict):
        raise UnreadableError(f"has {str(value)[:40]} where one value should be")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None or value != value else " ".join(str(value).split())


def whole_number(value: Any) -> int | None:
    """From 28, "28", or "28.0" as a table with blank cells may have it. None for all else."""
    try:
        number = float(one_line(value))
    except ValueError:
        return None
    return int(number) if number.is_integer() and abs(number) < 1e9 else None


def collect(
    records: Iterable[Record], parse: Callable[[Record, str, str], Any], findings: Findings
) -> LabelledFile:
    """`parse(record, id, place)` makes an example. A record with no id gets its number from 0."""
    records = list(records)
    ids = [_given_id(record.fields) for record in records]
    file, keys = LabelledFile([], findings), Ids(ids)
    for number, (record, given) in enumerate(zip(records, ids, strict=True)):
        key = keys.fresh(given, str(number))
        place = located(f"id {key}", findings.source, record.line)
        try:
            example = parse(record, key, place)
            text = record.text or json.dumps(
                record.fields | {"id": key}, ensure_ascii=False, default=str
            )
            if SURROGATE.search(text):
                raise UnreadableError("holds half of a \\u surrogate pair")
        except UnreadableError as error:
            findings.unreadable.append(Finding(str(error), given or key, record.line))
            continue
        if given and key != given:
            findings.repaired.append(Finding(f"duplicate id, now {key}", given, record.line))
        keys.used.add(key)
        file.examples.append(example)
        file.kept.append(text)
    if not (file.examples or findings.unreadable):
        raise InputError("holds no examples.", findings.source)
    return file


def _given_id(fields: dict[str, Any]) -> str:
    value = next((fields[name] for name in ("id", "index", "idx") if name in fields), None)
    return "" if isinstance(value, list | dict) else one_line(value)


def already_read(source: Any, kind: type) -> bool:
    return isinstance(source, list) and bool(source) and all(isinstance(e, kind) for e in source)


def with_labels(file: LabelledFile, labelled: bool, cure: str) -> list[Any]:
    """Warn of the file's repairs, and refuse it if an example would be lost or lacks a label."""
    file.findings.announce(len(file.examples))
    bare = [example for example in file.examples if example.label is None]
    if labelled and bare:
        count = f"{len(bare):,} of {len(file.examples):,} have none"
        raise InputError(f"{bare[0].place} has no label ({count}). {cure}")
    return file.examples
