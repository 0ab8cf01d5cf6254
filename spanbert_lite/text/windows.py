"""The one windowing routine: overlapping slices of a long text, which leave no piece out."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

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
