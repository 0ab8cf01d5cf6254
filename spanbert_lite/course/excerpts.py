"""Spans that a learner marks with brackets, and the part of a long text that lies around them."""

import re
from collections.abc import Sequence

from spanbert_lite.report import InputError

LONGEST = 256  # tokens


def bracketed(text: str, *brackets: str) -> tuple[str, list[tuple[int, int]]]:
    """The text without brackets such as "[]", and the [start, end) that each pair enclosed."""
    symbols = re.compile(f"[{re.escape(''.join(brackets))}]")
    spans: list[tuple[int, int]] = []
    for opening, closing in map(list, brackets):
        a, b = text.find(opening), text.find(closing)
        if text.count(opening) != 1 or text.count(closing) != 1 or not text[a + 1 : b].strip():
            raise InputError(
                f"Put {opening}these brackets{closing} around exactly one span of the text."
            )
        start, end = (len(symbols.sub("", text[:place])) for place in (a, b))
        if any(start < other_end and other_start < end for other_start, other_end in spans):
            raise InputError("The marked spans must not overlap.")
        spans.append((start, end))
    return symbols.sub("", text), spans


def excerpt(n: int, spans: Sequence[tuple[int, int] | None]) -> slice:
    """Up to `LONGEST` of n tokens, with the inclusive `spans` in the middle."""
    if None in spans:
        raise InputError("A marked span has no visible character.")
    positions = [position for span in spans if span for position in span]
    spare = LONGEST - (max(positions) + 1 - min(positions))
    if spare < 0:
        raise InputError(f"The marked text must lie within {LONGEST} tokens.")
    start = max(0, min(min(positions) - spare // 2, n - LONGEST))
    return slice(start, min(n, start + LONGEST))


def what_was_read(part: slice, n: int) -> str:
    """A line to add to a title, or nothing if the part is the whole."""
    if part.stop - part.start == n:
        return ""
    return f"\nThe model read tokens {part.start + 1:,} to {part.stop:,} of {n:,}"
