"""CSV as spreadsheets save it: commas, semicolons or tabs, with titles and blank rows."""

import ast
import csv
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from spanbert_lite.formats.files import Line, parse_json, read_lines
from spanbert_lite.formats.findings import Finding, Findings
from spanbert_lite.report import InputError


def column_name(heading: str) -> str:
    """`Answer Start` and `answer.start` are both `answer_start`."""
    return re.sub(r"[\s.-]+", "_", heading.strip().lower())


def read_table(
    path: Path,
    lines: Sequence[Line],
    required: Sequence[Collection[str]],
    findings: Findings,
    cure: str = "",
    has_offsets: bool = False,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's first line, and its cells. The header has a name from each of `required`.

    Offsets into a cell may count its line ends, so with `has_offsets` a Windows one stays whole.
    """
    start, delimiter, header = _find_header(path, lines, required, cure)
    spaced = f"{delimiter} " in lines[start][1]  # "id, question": the space belongs to no cell
    body = [text for _, text in lines[start + 1 :]]
    if delimiter == "\t" and all(t.count("\t") == len(header) - 1 for t in body if t.strip()):
        body = list(map(_quoted, body))  # each line is a row, so no quotation mark may join two
    windows = (
        {n for n, text in read_lines(path, True) if text.endswith("\r\n")} if has_offsets else ()
    )
    rows = csv.reader(
        (text + ("\r\n" if n in windows else "\n") for n, text in enumerate(body, start + 2)),
        delimiter=delimiter,
        strict=True,
        skipinitialspace=spaced,
    )
    while True:
        line = start + rows.line_num + 2
        try:
            cells = _next_row(rows)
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
            if len(cells) > len(header):
                reason += f"; put quotation marks round a cell that holds {delimiter!r}"
            findings.unreadable.append(Finding(reason, line=line))
        else:
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _next_row(rows: Iterator[list[str]]) -> list[str]:
    """A cell may hold a whole document. The limit on that is global, so it is put back."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        return next(rows)
    finally:
        csv.field_size_limit(limit)


def parse_cell(cell: str) -> Any:
    """A list or dict in a CSV cell, as JSON, or as Python and NumPy print one. None otherwise."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "array" and node.args:
            return value(node.args[0])
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            return {value(key): value(item) for key, item in pairs if key}
        return ast.literal_eval(node)

    if not cell.lstrip().startswith(("{", "[")):
        return None
    for parse in (parse_json, lambda text: value(ast.parse(text.strip(), mode="eval").body)):
        try:
            return parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _find_header(
    path: Path, lines: Sequence[Line], required: Sequence[Collection[str]], cure: str
) -> tuple[int, str, list[str]]:
    for index, (number, text) in enumerate(lines[:20]):
        for delimiter in sorted(",;\t|", key=text.count, reverse=True):
            cells = _next_row(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            header = list(map(column_name, cells))
            if all(set(names) & set(header) for names in required):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"has two columns named {twice[0]}. Remove one.", path, number)
                return index, delimiter, header
    wanted = " and ".join(" or ".join(list(names)[:2]) for names in required)
    begins = next((text for _, text in lines if text.strip()), "")[:80]
    problem = f"is neither JSON nor a table whose header names {wanted}. It begins {begins!r}."
    raise InputError(f"{problem} {cure}".strip(), path)


def _quoted(line: str) -> str:
    """A line of TSV as the csv module needs it. A cell that is not wholly quoted is plain text."""
    return "\t".join(
        cell if re.fullmatch('"([^"]|"")*"|[^"]*', cell) else '"' + cell.replace('"', '""') + '"'
        for cell in line.split("\t")
    )
