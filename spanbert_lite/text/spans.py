"""The one windowing routine: overlapping slices of a long text, which leave no piece out.

Find a labelled answer or entity in its text, when its offsets may be wrong.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

Window = tuple[int, int]  # [start, end) in pieces


def cut_windows(pieces: int, size: int, step: int) -> list[Window]:
    """`step` is the distance between starts (BERT's doc_stride), not the overlap.

    It is capped at `size`. The last window is the first that reaches the end.
    """
    step = min(step, size)
    starts = range(0, max(0, pieces - size) + step, step)
    return [(start, min(start + size, pieces)) for start in starts]


def most_context(windows: Sequence[Window]) -> np.ndarray:
    """For each piece, the window in which it has the most text on its poorer side."""
    best = np.full(windows[-1][1], -1.0)
    owner = np.zeros(len(best), int)
    for index, (start, end) in enumerate(windows):
        left = np.arange(end - start)
        context = np.minimum(left, left[::-1]) + 0.01 * (end - start)
        better = context > best[start:end]  # the earliest window wins a tie
        best[start:end][better], owner[start:end][better] = context[better], index
    return owner


def covering_pieces(
    offsets: Sequence[Sequence[Any]], start: int, end: int
) -> tuple[int, int] | None:
    """The smallest inclusive span of pieces that covers the characters [start, end)."""
    s = bisect_right(offsets, start, key=lambda piece: piece[1])
    e = bisect_left(offsets, end, key=lambda piece: piece[0]) - 1
    return (s, e) if s <= e else None


def trimmed_lengths(a: int, b: int, room: int) -> tuple[int, int]:
    """Take pieces from the longer text until both fit. At a tie the second loses one."""
    kept_b = min(b, max(room // 2, room - a))
    return min(a, room - kept_b), kept_b


def pair_windows(a: int, b: int, room: int) -> list[tuple[slice, slice]]:
    """Parts of two texts, of `a` and `b` pieces, that fit in `room` together and leave nothing out.

    Neighbours overlap by a quarter. A text that is short enough is whole in every window.
    """
    first, second = (
        cut_windows(pieces, size, step=max(1, 3 * size // 4)) if pieces else [(0, 0)]
        for pieces, size in zip((a, b), trimmed_lengths(a, b, room), strict=True)
    )
    n = max(len(first), len(second))
    return [
        (slice(*first[k * len(first) // n]), slice(*second[k * len(second) // n])) for k in range(n)
    ]


class Found(NamedTuple):
    start: int
    end: int  # exclusive
    repair: str  # what was wrong; empty if nothing was


def other_countings(text: str) -> Iterator[tuple[str, dict[int, int]]]:
    """Each way in which other programs count this text, and their offsets turned into ours."""
    widths = {}
    if not text.isascii():  # a browser counts an emoji, and some rare letters, as two
        widths["UTF-16 units"] = [1 + (character > "\uffff") for character in text]
    if "\r\n" in text:
        widths["a line end as one character"] = [int(character != "\r") for character in text]
    elif "\n" in text:
        widths["a line end as two characters"] = [1 + (character == "\n") for character in text]
    for name, own in widths.items():
        yield name, {theirs: k for k, theirs in reversed(list(enumerate(accumulate([0, *own]))))}


def find_answer(context: str, text: str, offset: int | None) -> Found | None:
    """Where `text` is, without the white space around it. None if it is nowhere."""
    answer = text.strip()
    if not answer:
        return None
    lead = len(text) - len(text.lstrip())
    if offset is not None and offset >= 0:
        for start in (offset + lead, offset):
            if context.startswith(answer, start):
                return Found(start, start + len(answer), "")
        for counting, ours in other_countings(context):
            if context.startswith(answer, start := ours.get(offset + lead, len(context))):
                return Found(start, start + len(answer), f"offset {offset} counts {counting}")

    forms = {unicodedata.normalize(form, answer) for form in ("NFC", "NFD")}
    loose = "|".join(r"\s+".join(map(re.escape, form.split())) for form in sorted(forms))
    for pattern, flags in [(re.escape(answer), 0), (loose, re.IGNORECASE)]:
        spans = [match.span(1) for match in re.finditer(f"(?=({pattern}))", context, flags)]
        if spans:
            start, end = min(spans, key=lambda span: _distance(context, span, offset))
            if offset is None and len(spans) == 1 and not flags:
                return Found(start, end, "")
            fault = "no offset is given" if offset is None else f"it is not at offset {offset}"
            fault += " and it differs in case, spacing or Unicode form" if flags else ""
            return Found(start, end, fault)
    return None


def _distance(context: str, span: tuple[int, int], offset: int | None) -> tuple[bool, int]:
    """Whole words come first ("4" is not the end of "1904"), unless the offset is nearly right."""
    start, end = span
    distance = abs(start - (offset or 0))
    in_a_word = context[max(0, start - 1) : start].isalnum() or context[end : end + 1].isalnum()
    return in_a_word and (offset is None or distance > 2), distance
