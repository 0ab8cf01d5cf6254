"""Rows of unequal length to one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def pad_rows(rows: Sequence[Any], value: int, length: int = 0) -> np.ndarray:
    arrays = [np.asarray(row, dtype=np.int64) for row in rows]
    padded = np.full(
        (len(arrays), max(length, *map(len, arrays)), *arrays[0].shape[1:]), value, np.int64
    )
    for target, row in zip(padded, arrays, strict=True):
        target[: len(row)] = row
    return padded
