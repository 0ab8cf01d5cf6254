"""Use a trained task: run its model over examples, and the base of what `sl.load` returns."""

import copy
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from spanbert_lite.formats.files import SURROGATE
from spanbert_lite.report import InputError
from spanbert_lite.text.words import places_of


def strings(name: str, given: Any) -> list[str]:
    """One string or several, as a list."""
    single = isinstance(given, str | bytes | Mapping) or not hasattr(given, "__iter__")
    texts = [given] if single else list(given)
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"Each {name} must be a string, not a {type(text).__name__}.")
        if SURROGATE.search(text):
            raise InputError(f"A {name} holds half of a surrogate pair. Remove it.")
    return texts


def one_string(name: str, given: Any) -> str:
    if not isinstance(given, str):
        raise InputError(f"The {name} must be one string, not a {type(given).__name__}.")
    return strings(name, given)[0]


def with_labels(task: Any, labels: Any) -> Any:
    """A copy of the task, with the same model. It looks for `labels`, if they are given."""
    task = copy.copy(task)
    task.learned = dict(task.learned)
    if labels is not None:
        if not hasattr(task, "describe"):
            problem = "Only a matrix head, for ner or classify, reads labels' descriptions."
            if task.settings.head == "matrix":
                problem = "Say what the labels are for: add --task ner or --task classify."
            raise InputError(problem)
        task.describe(labels)
    return task


def is_span(given: Any) -> bool:
    return isinstance(given, Sequence) and [isinstance(k, Integral) for k in given] == [True, True]


def character_span(text: str, given: Any, noun: str, place: str = "") -> tuple[int, int]:
    """From (start, end), or from a string that occurs once in the text."""
    noun, place = f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}", f"{place}: " * bool(place)
    if isinstance(given, str):
        found = places_of(text, given)
        if len(found) == 1:
            return found[0]
        problem = f"{given!r} is not {noun} in the text"
        if found:
            problem = f"{given!r} occurs {len(found)} times in the text. Give its (start, end): "
            problem += " or ".join(map(str, found[:4]))
    elif not is_span(given):
        problem = f"{noun} is (start, end) in characters, not {given!r:.40}"
    elif not 0 <= given[0] <= given[1] <= len(text):
        problem = f"{noun} at {tuple(given)} is outside the text's {len(text)} characters"
    elif not text[given[0] : given[1]].strip():
        problem = f"{noun} at {tuple(given)} is empty"
    else:
        return int(given[0]), int(given[1])
    raise InputError(f"{place}{problem}.")
