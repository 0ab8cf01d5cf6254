"""Rows of unequal length to one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def pad_rows(rows: Sequence[Any], value: int, length: int = 0) -> np.ndarray:
    """Of whole numbers, unless the rows are of float32."""
    kind = np.float32 if getattr(rows[0], "dtype", None) == np.float32 else np.int64
    padded = np.full((len(rows), max(length, *map(len, rows))), value, kind)
    for b, row in enumerate(rows):
        padded[b, : len(row)] = row
    return padded
