"""Labelled texts and pairs of texts: GLUE's files, and a user's own table. See docs/formats.md."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

from spanbert_lite.formats import records
from spanbert_lite.formats.files import Line
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.records import LabelledFile, Record, one_line
from spanbert_lite.formats.tables import column_name
from spanbert_lite.report import InputError, say

COLUMN_SETTINGS = ("text_column", "pair_column", "label_column")
# Each usual name of the text's column, and then that of its partner.
TEXT_COLUMNS = {
    "sentence1": "sentence2",
    "question1": "question2",
    "#1_string": "#2_string",
    "premise": "hypothesis",
    "text1": "text2",
    "text_a": "text_b",
    "text": "text_pair",
    "question": "sentence",
    "sentence": "",
}
_LABELS = ("gold_label", "label", "is_duplicate", "quality", "score")
# A GLUE file is known by its header. Test files, and RTE and WNLI, may share one.
_GLUE = {
    "SST-2": r"sentence\tlabel",
    "MRPC": r"(Quality|index)\t#1 ID\t.*",
    "QQP": r"id\t(qid1\tqid2\t)?question1\tquestion2(\tis_duplicate)?",
    "STS-B": r"index\tgenre\tfilename\tyear\told_index\t.*",
    "MNLI": r"index\tpromptID\tpairID\t.*",
    "QNLI": r"index\tquestion\tsentence(\tlabel)?",
    "GLUE": r"index\t(sentence|sentence1\tsentence2(\tlabel)?)",
}
_PROSE = re.compile(r"[^\W\d]\S* \S+ \S*[^\W\d]|[^\x00-\u0dff]{6}")  # or a script with no spaces
_EXCEL_CELL = re.compile('"([^"]|"")*"')
_COLA_ROW = re.compile(r"[^\t]+\t[01]\t[*?]*\t[^\t]+")


@dataclass(frozen=True)
class Text:
    id: str
    text: str
    pair: str | None = None
    label: str | None = None
    benchmark: str = ""  # the GLUE task whose layout it came in
    place: str = field(default="", repr=False, compare=False)  # where it is, for messages
    unread: tuple[str, ...] = field(default=(), repr=False, compare=False)  # other columns of prose


def as_number(label: str | None) -> float | None:
    try:
        return number if math.isfinite(number := float(label or "")) else None
    except ValueError:
        return None


def are_numbers(examples: Sequence[Text]) -> bool:
    """Whether the labels are meant as quantities: most look like numbers, and one has a fraction.

    Not all need be numbers, so that an "N/A" or a decimal comma is reported and not made a class.
    """
    labels = [example.label.replace(",", ".") for example in examples if example.label]
    numbers = [number for number in map(as_number, labels) if number is not None]
    return examples[0].benchmark == "STS-B" or (
        2 * len(numbers) > len(labels) and not all(number.is_integer() for number in numbers)
    )


def require_clear_target(examples: Sequence[Text]) -> None:
    """Refuse labels that look like numbers, where they might as well be codes, or the reverse."""
    numbers = {e.label: as_number(e.label) for e in examples}
    values = sorted({number for number in numbers.values() if number is not None})
    if None in numbers.values() or examples[0].benchmark:
        return
    if are_numbers(examples):
        steps = {round(b - a, 6) for a, b in pairwise(values)}
        are_few = len(values) <= 10 and len(examples) >= 10 * len(values)
        # 1.1 and 1.10 are one number but two codes. A scale of ratings goes up in equal steps.
        is_unclear = (len(values) < len(numbers) and len(values) <= 100) or (
            are_few and len(steps) > 1
        )
    else:  # many whole numbers, each seen only a few times, such as prices
        is_unclear = len(values) > 20 and len(examples) < 4 * len(values)
    if is_unclear:
        some = ", ".join(map(str, sorted(numbers, key=str)[:4]))
        raise InputError(
            f"{examples[0].place}: labels such as {some} may be classes or quantities. "
            "Say which, with --target class or --target number."
        )


def require_numbers(examples: Sequence[Text]) -> None:
    for example in examples:
        if example.label is not None and as_number(example.label) is None:
            raise InputError(
                f"{example.place} has the label {example.label!r}, not a number such as 1.5. "
                "If the labels are classes, train and score with --target class."
            )


def glue_layout(lines: Sequence[Line]) -> str:
    head = records.first_line(lines).rstrip()
    if _COLA_ROW.fullmatch(head):
        return "CoLA"
    quoted = [cell for _, text in lines if '"' in text for cell in text.split("\t") if '"' in cell]
    if quoted and all(map(_EXCEL_CELL.fullmatch, quoted)) and any('""' in cell for cell in quoted):
        return ""  # a spreadsheet's own table. GLUE's files never quote a cell
    return next((name for name, header in _GLUE.items() if re.fullmatch(header, head)), "")


def read_texts(
    source: Any, options: Mapping[str, Any] | None = None, tell: bool = False
) -> LabelledFile:
    """`options` may name the columns: see COLUMN_SETTINGS. `tell` announces a doubtful guess."""
    named = [column_name((options or {}).get(name) or "") for name in COLUMN_SETTINGS]
    findings, layout, header = records.findings_for(source), "", []
    if not records.is_file(source):
        found = list(records.as_records(enumerate(records.named_rows(source), start=1), findings))
    else:
        path, lines = records.file_lines(source)
        if layout := glue_layout(lines):
            findings.format, found = "glue", list(_glue(lines, layout, findings))
            header = [] if layout == "CoLA" else [records.first_line(lines)]
        else:
            wanted = [named[0]] if named[0] else ["text", "sentence", *TEXT_COLUMNS]
            advice = (
                "Check --text-column." if named[0] else "Name the text's column with --text-column."
            )
            found = list(records.file_records(path, lines, [wanted], findings, advice))
    columns = _columns(found, named, findings) if found else ("", "", "")
    if tell and not (layout or named[2]) and columns[2] in ("quality", "score"):
        say(f"The labels are from the column {columns[2]!r}. For another, add --label-column.")
    unread = () if layout or named[0] or columns[1] else _other_prose(found, columns)
    file = records.collect(found, partial(_text, columns, layout, unread), findings)
    file.kept[:0] = header
    return file


def checked_texts(
    source: Any, labelled: bool = True, options: Mapping[str, Any] | None = None
) -> list[Text]:
    if records.already_read(source, Text):
        return source
    advice = "Put it in a column named label, or name its column with --label-column."
    return records.with_labels(read_texts(source, options, tell=labelled), labelled, advice)


def _glue(lines: Sequence[Line], layout: str, findings: Findings) -> Iterator[Record]:
    """Tabs divide the cells, and a quotation mark is only text."""
    rows = [(number, text) for number, text in lines if text.strip()]
    header = ["source", "label", "mark", "sentence"]
    if layout != "CoLA":
        header = list(map(column_name, rows.pop(0)[1].rstrip().split("\t")))
    for number, text in rows:
        cells = text.split("\t")
        if list(map(column_name, cells)) == header:  # two files were joined
            continue
        if len(cells) < len(header) or any(cells[len(header) :]):
            reason = f"has {len(cells)} cells, not {len(header)}"
            findings.unreadable.append(Finding(reason, line=number))
        else:
            yield Record(number, dict(zip(header, cells, strict=False)), text)


def _columns(found: list[Record], named: list[str], findings: Findings) -> tuple[str, str, str]:
    present = dict.fromkeys(name for record in found for name in record.fields)
    text = named[0] or next((name for name in TEXT_COLUMNS if name in present), "text")
    partner = "" if named[0] else TEXT_COLUMNS[text]
    pair = named[1] or (partner if partner in present else "")
    for name, flag in [(text, "--text-column"), (pair, "--pair-column")]:
        if name and name not in present:
            raise InputError(
                f"has no column {name!r}, only {', '.join(present)}. Name one with {flag}.",
                findings.source,
            )
    return text, pair, named[2] or next((name for name in _LABELS if name in present), "")


def _other_prose(found: list[Record], columns: tuple[str, ...]) -> tuple[str, ...]:
    """The other columns in which most cells have three words or more."""
    sample = [record.fields for record in found[:200]]
    counts = Counter(
        name
        for fields in sample
        for name, value in fields.items()
        if name not in columns and isinstance(value, str) and _PROSE.search(value[:200])
    )
    return tuple(name for name, count in counts.items() if 2 * count > len(sample))


def _text(
    columns: tuple[str, ...],
    layout: str,
    unread: tuple[str, ...],
    record: Record,
    key: str,
    place: str,
) -> Text:
    text, pair, label = (record.fields.get(name) if name else None for name in columns)
    for name, value in zip(columns, (text, pair), strict=False):
        if name and not isinstance(value, str):
            raise UnreadableError(f"has no text in {name}")
    if not f"{text}{pair or ''}".strip():
        raise UnreadableError(f"has no text in {columns[0]}")
    label = re.sub(r"^(-?\d+)\.0+$", r"\1", one_line(label))  # as a spreadsheet may write a class
    return Text(key, str(text).strip(), pair and pair.strip(), label or None, layout, place, unread)
