"""Rows of unequal length to one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def pad_rows(rows: Sequence[Any], value: int, length: int = 0) -> np.ndarray:
    """Of whole numbers, unless the rows are of float32. `length` is the least for the last axis.

    A row may itself be a matrix, and then both of its axes are padded.
    """
    kind = np.float32 if getattr(rows[0], "dtype", None) == np.float32 else np.int64
    shapes = [row.shape if isinstance(row, np.ndarray) else (len(row),) for row in rows]
    *outer, last = map(max, zip(*shapes, strict=True))
    padded = np.full((len(rows), *outer, max(length, last)), value, kind)
    for b, row in enumerate(rows):
        padded[b][tuple(map(slice, shapes[b]))] = row
    return padded
