"""Prediction files with an id and a label on each line, as GLUE, TACRED and SemEval have them."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from spanbert_lite.formats.records import file_lines
from spanbert_lite.formats.spreadsheets import guarded, unguarded
from spanbert_lite.report import InputError, counted, warn

GLUE_HEADER = ("index", "prediction")


def label_list(rows: Iterable[tuple[str, ...]]) -> str:
    return "".join("\t".join(map(guarded, row)) + "\n" for row in rows)


def label_rows(path: Path) -> list[tuple[int, list[str]]]:
    lines = [(number, text.strip()) for number, text in file_lines(path)[1] if text.strip()]
    is_csv = path.suffix.lower() == ".csv" and not any("\t" in text for _, text in lines)
    rows = ((n, next(csv.reader([text])) if is_csv else text.split("\t")) for n, text in lines)
    return [(number, [unguarded(cell.strip()) for cell in cells]) for number, cells in rows]


def read_label_list(path: Path, ids: Sequence[str]) -> list[str]:
    """A label for each id. A file of labels alone must have them in the same order."""
    rows = label_rows(path)
    if tuple(rows[0][1]) == GLUE_HEADER:
        rows = rows[1:]
    is_bare = all(len(cells) == 1 for _, cells in rows)
    if is_bare and len(rows) == len(ids):
        return [cells[0] for _, cells in rows]
    if is_bare or (len(rows) > len(ids) and _are_row_numbers(ids)):
        sizes = f"has {counted(len(rows), 'label')} for {counted(len(ids), 'example')}"
        raise InputError(f"{sizes}. Was it predicted from another file?", path)
    labels: dict[str, str] = {}
    for number, cells in rows:
        if len(cells) != 2:
            raise InputError("is not an id, a tab and a label.", path, number)
        if cells[0] in labels:
            raise InputError(f"gives id {cells[0]} a second label. Remove one.", path, number)
        labels[cells[0]] = cells[1]
    if labels.keys() != set(ids) and len(labels) == len(ids) and _are_row_numbers(labels):
        return list(labels.values())  # GLUE numbers its rows, whatever their ids
    if missing := [key for key in ids if key not in labels]:
        number_missing = f"{len(missing):,} of {counted(len(ids), 'example')}"
        raise InputError(f"has no label for {number_missing}, the first being {missing[0]}.", path)
    report_extra(labels, ids, "label", path)
    return [labels[key] for key in ids]


def _are_row_numbers(ids: Iterable[str]) -> bool:
    return all(key == str(number) for number, key in enumerate(ids))


def report_extra(predicted: Iterable[str], gold: Iterable[str], noun: str, path: Path) -> None:
    known = set(gold)
    if extra := [key for key in predicted if key not in known]:
        number = counted(len(extra), noun)
        warn(f"has {number} that the gold file lacks, unscored (the first is id {extra[0]}).", path)
