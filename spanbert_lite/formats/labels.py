"""Labels that differ only in case or in a last full stop, such as `good` and `Good`, are one.

Prediction files with an id and a label on each line, as GLUE, TACRED and SemEval have them.

Labels in a user's own words. PMR's extractor reads each description as a query.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from spanbert_lite.formats import records
from spanbert_lite.formats.files import SURROGATE, BadJsonError, guarded, parse_json, unguarded
from spanbert_lite.formats.records import file_lines
from spanbert_lite.report import InputError, counted, warn


def _key(label: str) -> str:
    """A single letter is a code, in which `a` and `A` may well differ."""
    return label if len(label) == 1 else normalize("NFKC", label).casefold().rstrip(".")


def labels_of(example: Any) -> Iterator[str]:
    """An example's `label` may be a string, or hold entities or facts that each end in one."""
    label = getattr(example, "label", None)
    if isinstance(label, str):
        yield label
    elif isinstance(label, tuple):
        yield from (item[-1] for item in label)


def spellings(labels: Iterable[str], known: Collection[str] = ()) -> dict[str, str]:
    """The labels that must change, each to its spelling among the `known`, or the most common."""
    usual = {_key(label): label for label in known}
    changes = {}
    for label, _ in Counter(labels).most_common():
        spelling = usual.setdefault(_key(label), label)
        if spelling != label and label not in known:
            changes[label] = spelling
    return changes


def spelled_like(labels: Sequence[str], known: Collection[str]) -> list[str]:
    changes = spellings(labels, known)
    return [changes.get(label, label) for label in labels]


def with_one_spelling(examples: Sequence[Any], known: Collection[str] = ()) -> list[Any]:
    """Each label as a model that has the `known` labels spells it, or else as most examples do."""
    changes = spellings((label for example in examples for label in labels_of(example)), known)
    places = {label: e.place for e in reversed(examples) for label in labels_of(e)}
    for label, spelling in changes.items():
        reason = "they differ only in case or form"
        warn(f"{label!r} ({places[label]}) is read as {spelling!r}: {reason}.")

    def respelled(example: Any) -> Any:
        if changes.keys().isdisjoint(labels_of(example)):
            return example
        if isinstance(example.label, str):
            return replace(example, label=changes[example.label])
        items = {(*rest, changes.get(label, label)) for *rest, label in example.label}
        return replace(example, label=tuple(sorted(items)))

    return list(map(respelled, examples))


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


_LINE = re.compile(r"(.+?)\s*(?::(?:\s|$)|\t)\s*(.*)")


def read_descriptions(source: Any) -> dict[str, str]:
    """From a dict, a JSON object, or a file with `label: description` on each line."""
    if isinstance(source, Mapping):
        return _checked([(None, *pair) for pair in source.items()], None)
    if not records.is_file(source):
        raise InputError("labels must be a file, or a dict from each label to its description.")
    path, lines = records.file_lines(source)
    if records.is_json(lines):
        try:
            pairs = parse_json("\n".join(text for _, text in lines), object_pairs_hook=tuple)
        except BadJsonError as error:
            problem = f"is not valid JSON ({error}). Mend it there."
            raise InputError(problem, path, error.line) from None
        if not isinstance(pairs, tuple):
            raise InputError('must be one object: {"label": "description", …}.', path)
        return _checked([(None, *pair) for pair in pairs], path)
    found = []
    for number, text in lines:
        if text.strip() and not text.lstrip().startswith("# "):
            if not (match := _LINE.fullmatch(text.strip())):
                raise InputError("is not a label, a colon and a description.", path, number)
            found.append((number, match[1], match[2]))
    return _checked(found, path)


def _checked(entries: list[tuple[Any, ...]], path: Any) -> dict[str, str]:
    described: dict[str, str] = {}
    for line, label, description in entries:
        name = " ".join(str(label).split())
        if not (name and isinstance(description, str) and description.strip()):
            raise InputError(f"The label {name!r} needs a description, in words.", path, line)
        if name in described:
            raise InputError(f"The label {name!r} is described twice. Remove one.", path, line)
        if SURROGATE.search(name + description):
            raise InputError(f"The label {name!a} holds half of a surrogate pair.", path, line)
        described[name] = " ".join(description.split())
    if not described:
        raise InputError("No label is described. Give one or more.", path)
    return described
