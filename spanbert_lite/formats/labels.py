"""The names of labels: one spelling for each, and their descriptions in a user's own words."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from spanbert_lite.formats.files import SURROGATE, BadJsonError, parse_json
from spanbert_lite.formats.records import (
    file_lines,
    invalid_json,
    is_file,
    is_json,
    joined,
    non_blank,
)
from spanbert_lite.report import InputError, warn

_DESCRIPTION_LINE = re.compile(r"(.+?)\s*(?::(?:\s|$)|\t)\s*(.*)")  # a colon or a tab divides it


def labels_of(example: Any) -> Iterator[str]:
    """An example's label names. Its `label` is a name, or holds tuples that each end in one."""
    label = getattr(example, "label", None)
    if isinstance(label, str):
        yield label
    elif isinstance(label, tuple):
        yield from (item[-1] for item in label if isinstance(item, tuple))


def majority_label(examples: Iterable[Any]) -> str:
    return Counter(str(example.label) for example in examples).most_common(1)[0][0]


def majority_rule(noun: str, train: Sequence[Any]) -> str:
    """Describe the majority baseline. With no training examples, it counts the scored ones."""
    return f"the most common {noun} in {'training' if train else 'this file'}"


def _normal_form(label: str) -> str:
    """Ignore case, Unicode form and a final full stop. Single letters are codes, and stay apart."""
    return label if len(label) == 1 else normalize("NFKC", label).casefold().rstrip(".")


def spelling_changes(labels: Iterable[str], known: Collection[str] = ()) -> dict[str, str]:
    """Map each label that must change to its `known` spelling, or else to its most common one."""
    usual = {_normal_form(label): label for label in known}
    changes = {}
    for label, _ in Counter(labels).most_common():
        spelling = usual.setdefault(_normal_form(label), label)
        if spelling != label and label not in known:
            changes[label] = spelling
    return changes


def spelled_like(labels: Sequence[str], known: Collection[str]) -> list[str]:
    changes = spelling_changes(labels, known)
    return [changes.get(label, label) for label in labels]


def with_one_spelling(examples: Sequence[Any], known: Collection[str] = ()) -> list[Any]:
    """Return the examples with `good` and `Good` as one label, and warn of each change."""
    changes = spelling_changes((label for e in examples for label in labels_of(e)), known)
    places = {label: e.place for e in reversed(examples) for label in labels_of(e)}
    for label, spelling in changes.items():
        reason = "they differ only in case or form"
        warn(f"the label {label!r} ({places[label]}) is read as {spelling!r}, because {reason}.")

    def with_known_spelling(example: Any) -> Any:
        if changes.keys().isdisjoint(labels_of(example)):
            return example
        if isinstance(example.label, str):
            return replace(example, label=changes[example.label])
        items = {(*rest, changes.get(label, label)) for *rest, label in example.label}
        return replace(example, label=tuple(sorted(items)))

    return [with_known_spelling(example) for example in examples]


def read_descriptions(source: Any) -> dict[str, str]:
    """Read each label's description, which PMR's span matrix takes as a query.

    `source` is a dict, a JSON file of one object, or a file of `label: description` lines.
    """
    if isinstance(source, Mapping):
        return _checked_descriptions([(None, *pair) for pair in source.items()], None)
    if not is_file(source):
        raise InputError("labels must be a file, or a dict from each label to its description.")
    path, lines = file_lines(source)
    if is_json(lines):
        try:  # as pairs, because a dict would hide a label that is described twice
            pairs = parse_json(joined(lines), object_pairs_hook=tuple)
        except BadJsonError as error:
            raise invalid_json(error, path) from None
        if not isinstance(pairs, tuple):
            raise InputError('the file must be one object: {"label": "description", …}.', path)
        return _checked_descriptions([(None, *pair) for pair in pairs], path)
    entries = []
    for number, text in non_blank(lines):
        if text.lstrip().startswith("# "):
            continue
        if not (match := _DESCRIPTION_LINE.fullmatch(text.strip())):
            raise InputError("the line is not a label, a colon and a description.", path, number)
        entries.append((number, match[1], match[2]))
    return _checked_descriptions(entries, path)


def _checked_descriptions(entries: list[tuple[Any, ...]], path: Path | None) -> dict[str, str]:
    descriptions: dict[str, str] = {}
    for line, label, description in entries:
        name = " ".join(str(label).split())
        if not (name and isinstance(description, str) and description.strip()):
            raise InputError(f"The label {name!r} needs a description, in words.", path, line)
        if name in descriptions:
            raise InputError(f"The label {name!r} is described twice. Remove one.", path, line)
        if SURROGATE.search(name + description):
            raise InputError(f"The label {name!a} holds half of a surrogate pair.", path, line)
        descriptions[name] = " ".join(description.split())
    if not descriptions:
        raise InputError("No label is described. Describe one or more.", path)
    return descriptions
