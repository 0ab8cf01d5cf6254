"""Compare examples by their content: is this the same data, and has the model trained on it?"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any
from unicodedata import normalize

from spanbert_lite.report import say, warn


def examples_digest(task: Any, *groups: Sequence[Any]) -> str:
    """It is stored, so it depends on values alone, and on no name of a Python class or field."""
    digest = hashlib.sha256()
    for examples in groups:
        for example in examples:
            content = task.input_of(example), task.target_of(example)
            digest.update(json.dumps(content, default=astuple).encode())
        digest.update(b"\n")
    return digest.hexdigest()[:32]


def folded(value: Any) -> Any:
    """Copies may differ in case and spacing. Punctuation can change a label, so it counts."""
    if isinstance(value, str):
        return "".join(normalize("NFC", value).casefold().split())
    return tuple(map(folded, value)) if isinstance(value, tuple | list) else value


def without_copies(task: Any, examples: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """The examples whose input is not among `others`, under any id or label."""
    taken = {folded(task.content_of(example)) for example in others}
    return [example for example in examples if folded(task.content_of(example)) not in taken]


def to_score(
    task: Any, examples: Sequence[Any], seen: Sequence[Any], name: str
) -> tuple[list[Any], int]:
    """The examples that give a fair score, and how many of them all the model has `seen`.

    If it has seen every one, as when one file is given twice, they all stay.
    """
    fresh = without_copies(task, examples, seen)
    copies = len(examples) - len(fresh)
    if not fresh:
        warn(f"the model learns from every {name} example, so its score is a training score.")
    elif copies:
        say(f"Left out {copies:,} of {len(examples):,} {name} examples that the model has seen.")
    return fresh or list(examples), copies
