"""Output that may be opened in a spreadsheet, which runs any cell that starts like a formula."""

import csv
import io
import re
from pathlib import Path

_FORMULA = re.compile(r"""['"\s]*[-=+@]""")  # it drops the quotation marks first
_NUMBER = re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?")


def is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def guarded(cell: str) -> str:
    """An apostrophe keeps it text."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if guarded(cell[1:]) == cell != cell[1:] else cell


def with_guards(table: str) -> str:
    """For lines of tab-separated cells."""
    return re.sub(r"[^\t\n]+", lambda cell: guarded(cell[0]), table)


def as_csv(table: str) -> str:
    """Every cell is quoted, since some spreadsheets divide cells at a semicolon."""
    text = io.StringIO()
    rows = (line.split("\t") if line else [] for line in table.split("\n")[:-1])
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return text.getvalue()
