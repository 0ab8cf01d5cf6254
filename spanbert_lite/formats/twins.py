"""Labels that differ only in case or in a last full stop, such as `good` and `Good`, are one."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from unicodedata import normalize

from spanbert_lite.report import warn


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
