"""Walk a question-answering file in any of its layouts. qa.py makes sense of what is found."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanbert_lite.formats.findings import Finding, Findings
from spanbert_lite.formats.records import file_lines, is_file, is_json, json_values
from spanbert_lite.formats.tables import column_name, read_table
from spanbert_lite.report import InputError


@dataclass
class Entry:
    """One question. `record` is the very dict in `siblings`, so a repair can be written back."""

    record: Any
    siblings: list[Any]
    context: Any
    title: Any = ""
    line: int | None = None
    is_mrqa: bool = False
    is_quoref: bool = False


def open_questions(source: Any, findings: Findings) -> tuple[Any, list[Entry]]:
    """The parsed whole (a dict for SQuAD, else a list of rows) and its questions."""
    if not is_file(source):
        return _rows(enumerate(source, start=1), findings)
    path, lines = file_lines(source)
    if not is_json(lines):
        findings.format = "csv"
        columns = [["context"], ["question"]]
        return _rows(read_table(path, lines, columns, findings, has_offsets=True), findings)
    findings.format, values = "jsonl", list(json_values(path, lines, findings))
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict) and isinstance(whole.get("data"), list):
        if any(isinstance(item, dict) and "paragraphs" in item for item in whole["data"]):
            entries = list(_squad(path, whole))
            findings.format = "quoref" if any(entry.is_quoref for entry in entries) else "squad"
            return whole, entries
        values = [(None, row) for row in whole["data"]]
    return _rows(values, findings)


def _squad(path: Path, whole: dict[str, Any]) -> Iterator[Entry]:
    def inside(parent: Any, key: str, place: str) -> list[Any]:
        if not isinstance(parent, dict) or not isinstance(parent.get(key), list):
            raise InputError(f"{place} has no list named {key}, which SQuAD's layout needs.", path)
        return parent[key]

    for a, article in enumerate(whole["data"]):
        for p, paragraph in enumerate(inside(article, "paragraphs", f"data[{a}]")):
            questions = inside(paragraph, "qas", f"data[{a}].paragraphs[{p}]")
            context, is_quoref = paragraph.get("context"), "context_id" in paragraph
            for record in questions:
                yield Entry(record, questions, context, article.get("title"), is_quoref=is_quoref)


def _rows(numbered: Iterable[tuple[Any, Any]], findings: Findings) -> tuple[list[Any], list[Entry]]:
    rows: list[Any] = []
    entries = []
    for line, row in numbered:
        if not isinstance(row, Mapping):
            findings.unreadable.append(Finding("is not an object with a question", line=line))
            continue
        row = {column_name(str(key)): value for key, value in row.items()}
        rows.append(row)
        if isinstance(row.get("qas"), list):
            findings.format = "mrqa"
            entries += [
                Entry(q, row["qas"], row.get("context"), "", line, True) for q in row["qas"]
            ]
        elif row.keys() != {"header"}:
            entries.append(Entry(row, rows, row.get("context"), row.get("title"), line))
    return rows, entries
