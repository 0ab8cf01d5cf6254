"""Check the text that a user passes to a loaded model."""

from collections.abc import Mapping
from typing import Any

from spanbert_lite.formats.files import SURROGATE
from spanbert_lite.report import InputError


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
