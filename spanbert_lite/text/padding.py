"""Rows of unequal length to one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def pad_rows(rows: Sequence[Any], value: int, length: int = 0) -> np.ndarray:
    padded = np.full((len(rows), max(length, *map(len, rows))), value, np.int64)
    for b, row in enumerate(rows):
        padded[b, : len(row)] = row
    return padded
