"""Prediction files with an id and a label on each line, as GLUE, TACRED and SemEval have them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from spanbert_lite.formats.records import file_lines
from spanbert_lite.formats.texts import as_number
from spanbert_lite.report import InputError, counted

GLUE_HEADER = ("index", "prediction")


def label_list(rows: Iterable[tuple[str, str]]) -> str:
    return "".join("\t".join(map(_guarded, row)) + "\n" for row in rows)


def _guarded(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    return f"'{cell}" if re.match("'*[-=+@]", cell) and as_number(cell) is None else cell


def read_label_list(path: Path, ids: Sequence[str]) -> list[str]:
    """A label for each id. A file of labels alone must have them in the same order."""
    rows = [
        (number, [re.sub("^'('*[-=+@])", r"\1", cell.strip()) for cell in text.strip().split("\t")])
        for number, text in file_lines(path)[1]
        if text.strip()
    ]
    if tuple(rows[0][1]) == GLUE_HEADER:
        rows = rows[1:]
    if all(len(cells) == 1 for _, cells in rows) and len(rows) == len(ids):
        return [cells[0] for _, cells in rows]
    labels: dict[str, str] = {}
    for number, cells in rows:
        if len(cells) != 2:
            layout = f"Give one on each line, or else exactly {counted(len(ids), 'label')} alone."
            raise InputError(f"is not an id, a tab and a label. {layout}", path, number)
        if cells[0] in labels:
            raise InputError(f"gives id {cells[0]} a second label. Remove one.", path, number)
        labels[cells[0]] = cells[1]
    if labels.keys() != set(ids) and list(labels) == list(map(str, range(len(ids)))):
        return list(labels.values())  # GLUE numbers its rows, whatever their ids
    if missing := [key for key in ids if key not in labels]:
        number_missing = f"{len(missing):,} of {counted(len(ids), 'example')}"
        raise InputError(f"has no label for {number_missing}, the first being {missing[0]}.", path)
    return [labels[key] for key in ids]
