"""Compare examples by their content, to notice changed data and to keep leakage out of a score."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any
from unicodedata import normalize

from spanbert_lite.report import say, warn


def examples_digest(task: Any, *groups: Sequence[Any]) -> str:
    """Hash the examples' inputs and targets. Runs store it, so it depends on no Python name."""
    digest = hashlib.sha256()
    for examples in groups:
        for example in examples:
            content = task.input_of(example), task.target_of(example)
            digest.update(json.dumps(content, default=astuple).encode())
        digest.update(b"\n")
    return digest.hexdigest()[:32]


def folded(value: Any) -> Any:
    """Remove case and spacing, in which copies may differ. Punctuation can change a label."""
    if isinstance(value, str):
        return "".join(normalize("NFC", value).casefold().split())
    return tuple(map(folded, value)) if isinstance(value, tuple | list) else value


def without_copies(task: Any, examples: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """Return the examples whose input is not among `others`, under any id or label."""
    other_inputs = {folded(task.content_of(example)) for example in others}
    return [example for example in examples if folded(task.content_of(example)) not in other_inputs]


def to_score(
    task: Any, examples: Sequence[Any], seen: Sequence[Any], name: str
) -> tuple[list[Any], int]:
    """Return the examples that the model has not `seen`, and the number that it has.

    If it has seen them all, as when one file is given twice, they all stay, with a warning.
    """
    unseen = without_copies(task, examples, seen)
    copies = len(examples) - len(unseen)
    if not unseen:
        warn(f"the model learns from every {name} example, so its score is a training score.")
    elif copies:
        say(f"Left out {copies:,} of {len(examples):,} {name} examples that the model has seen.")
    return unseen or list(examples), copies
