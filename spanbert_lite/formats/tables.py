"""CSV as spreadsheets save it: commas, semicolons or tabs, with titles and blank rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from spanbert_lite.formats.files import Line
from spanbert_lite.formats.findings import Finding, Findings
from spanbert_lite.report import InputError


def column_name(heading: str) -> str:
    """`Answer Start` and `answer.start` are both `answer_start`."""
    return re.sub(r"[\s.-]+", "_", heading.strip().lower())


def read_table(
    path: Path, lines: Sequence[Line], required: set[str], findings: Findings
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's first line, and its cells. The header is the first row with `required` in it."""
    csv.field_size_limit(2**31 - 1)
    start, delimiter, header = _find_header(path, lines, required)
    spaced = f"{delimiter} " in lines[start][1]  # "id, question": the space belongs to no cell
    rows = csv.reader(
        (text + "\n" for _, text in lines[start + 1 :]),
        delimiter=delimiter,
        strict=True,
        skipinitialspace=spaced,
    )
    while True:
        line = start + rows.line_num + 2
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            last = start + rows.line_num + 1  # the quote swallows all up to here, so stop
            raise InputError(
                f"has a stray quotation mark, noticed at line {last} ({error}). Mend it by hand.",
                path,
                line,
            ) from None
        if not any(map(str.strip, cells)) or list(map(column_name, cells)) == header:
            continue
        if any(header[len(cells) :]) or any(cells[len(header) :]):
            reason = f"has {len(cells)} cells, and the header has {len(header)}"
            findings.unreadable.append(Finding(reason, line=line))
        else:
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _find_header(
    path: Path, lines: Sequence[Line], required: set[str]
) -> tuple[int, str, list[str]]:
    for index, (number, text) in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            header = list(map(column_name, cells))
            if required <= set(header):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"has two columns named {twice[0]}. Remove one.", path, number)
                return index, delimiter, header
    raise InputError(
        f"is neither JSON nor a table whose header names {' and '.join(sorted(required))}.", path
    )
