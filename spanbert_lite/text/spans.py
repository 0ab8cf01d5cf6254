"""Spans of tokens and of characters, and the sliding windows that cover a long text.

The last part of this file finds a labelled answer in its text when its offset may be wrong.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

TokenSpan = tuple[int, int]  # the first and last token, both included: tokens[first : last + 1]
CharSpan = tuple[int, int]  # character offsets, with the end excluded: text[start:end]
Window = tuple[int, int]  # a slice of a text's tokens, with the end excluded: tokens[start:end]


def covering_tokens(offsets: Sequence[Sequence[Any]], start: int, end: int) -> TokenSpan | None:
    """Return the smallest span of tokens that covers text[start:end], or None if no token does.

    `offsets` holds each token's `CharSpan`.
    """
    first = bisect_right(offsets, start, key=lambda token: token[1])
    last = bisect_left(offsets, end, key=lambda token: token[0]) - 1
    return (first, last) if first <= last else None


def cut_windows(tokens: int, size: int, step: int) -> list[Window]:
    """Cover a text of this many tokens with sliding windows of at most `size` tokens.

    `step` is the distance from one window's start to the next (BERT's doc_stride), and not their
    overlap. It is capped at `size`. The last window is the first that reaches the end of the text.
    """
    step = min(step, size)
    starts = range(0, max(0, tokens - size) + step, step)
    return [(start, min(start + size, tokens)) for start in starts]


def most_context(windows: Sequence[Window]) -> np.ndarray:
    """For each token, choose the window in which it has the most context, as BERT does.

    A token's context is the number of tokens to its left or to its right, whichever is smaller.
    """
    best = np.full(windows[-1][1], -1.0)
    chosen = np.zeros(len(best), int)
    for index, (start, end) in enumerate(windows):
        left = np.arange(end - start)
        context = np.minimum(left, left[::-1]) + 0.01 * (end - start)  # a longer window is better
        better = context > best[start:end]  # the earliest window wins a tie
        best[start:end][better] = context[better]
        chosen[start:end][better] = index
    return chosen


def trimmed_lengths(a: int, b: int, room: int) -> tuple[int, int]:
    """Shorten the longer of two texts until both fit in `room`. At a tie, shorten the second."""
    kept_b = min(b, max(room // 2, room - a))
    return min(a, room - kept_b), kept_b


def pair_windows(a: int, b: int, room: int) -> list[tuple[slice, slice]]:
    """Cover two texts, of `a` and `b` tokens, with pairs of slices that fit in `room` together.

    Neighbouring slices overlap by a quarter. A short enough text is whole in every pair.
    """
    first, second = (
        cut_windows(tokens, size, step=max(1, 3 * size // 4)) if tokens else [(0, 0)]
        for tokens, size in zip((a, b), trimmed_lengths(a, b, room), strict=True)
    )
    n = max(len(first), len(second))  # the text with fewer windows repeats some of them
    return [
        (slice(*first[k * len(first) // n]), slice(*second[k * len(second) // n])) for k in range(n)
    ]


class Found(NamedTuple):
    start: int  # the answer is context[start:end]
    end: int
    repair: str  # what was wrong with its offset or text. Empty if nothing was


def other_countings(text: str) -> Iterator[tuple[str, dict[int, int]]]:
    """Yield each other way to count this text's characters, with a map from its offsets to ours."""
    countings = {}  # for each way, how many units each character takes
    if not text.isascii():  # a browser counts an emoji, and some rare letters, as two
        countings["UTF-16 units"] = [2 if c > "\uffff" else 1 for c in text]
    if "\r\n" in text:
        countings["a line end as one character"] = [0 if c == "\r" else 1 for c in text]
    elif "\n" in text:
        countings["a line end as two characters"] = [2 if c == "\n" else 1 for c in text]
    for name, widths in countings.items():
        to_ours: dict[int, int] = {}
        for ours, theirs in enumerate(accumulate(widths, initial=0)):
            to_ours.setdefault(theirs, ours)
        yield name, to_ours


def find_answer(context: str, text: str, offset: int | None) -> Found | None:
    """Locate `text`, stripped of white space, in `context`. Return None if it is not there."""
    answer = text.strip()
    if not answer:
        return None
    # First try the given offset, as we count characters and as other programs do.
    lead = len(text) - len(text.lstrip())
    if offset is not None and offset >= 0:
        for start in (offset + lead, offset):
            if context.startswith(answer, start):
                return Found(start, start + len(answer), "")
        for counting, to_ours in other_countings(context):
            start = to_ours.get(offset + lead, len(context))
            if context.startswith(answer, start):
                return Found(start, start + len(answer), f"offset {offset} counts {counting}")

    # Then take the nearest exact match, or failing that the nearest loose one.
    forms = {unicodedata.normalize(form, answer) for form in ("NFC", "NFD")}
    loose = "|".join(r"\s+".join(map(re.escape, form.split())) for form in sorted(forms))
    for pattern, flags in [(re.escape(answer), 0), (loose, re.IGNORECASE)]:
        # The lookahead (?=...) also finds matches that overlap.
        spans = [match.span(1) for match in re.finditer(f"(?=({pattern}))", context, flags)]
        if spans:
            start, end = min(spans, key=lambda span: _match_rank(context, span, offset))
            if offset is None and len(spans) == 1 and not flags:
                return Found(start, end, "")
            repair = "no offset is given" if offset is None else f"it is not at offset {offset}"
            if flags:
                repair += " and it differs in case, spacing or Unicode form"
            return Found(start, end, repair)
    return None


def _match_rank(context: str, span: CharSpan, offset: int | None) -> tuple[bool, int]:
    """Prefer a whole word ("4" is not the end of "1904"), unless the offset is nearly right."""
    start, end = span
    distance = abs(start - (offset or 0))
    in_a_word = context[max(0, start - 1) : start].isalnum() or context[end : end + 1].isalnum()
    return in_a_word and (offset is None or distance > 2), distance
