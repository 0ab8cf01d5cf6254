"""How far a mean over a few seeds, or over some documents, can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from spanbert_lite.report import InputError


def require_seeds(seeds: int) -> None:
    if not isinstance(seeds, int) or seeds < 2:
        raise InputError("--seeds must be 2 or more: one run cannot show how much runs differ.")


def interval(values: Sequence[float]) -> dict[str, Any]:
    """Student's t, 95%. It covers the luck of the seed, not the luck of the test examples."""
    mean, n = float(np.mean(values)), len(values)
    half = float(stats.t.ppf(0.975, n - 1) * np.std(values, ddof=1) / np.sqrt(n))
    return {"mean": mean, "interval": [mean - half, mean + half]}


def bootstrap(values: Sequence[float], documents: Sequence[Any]) -> dict[str, Any]:
    """A mean and its 95% interval, from 10,000 resamplings of the values' documents."""
    own = np.unique(documents, return_inverse=True)[1]
    sums, counts = np.bincount(own, values), np.bincount(own)
    drawn = np.random.default_rng(0).integers(len(sums), size=(10_000, len(sums)))
    means = sums[drawn].sum(1) / counts[drawn].sum(1)
    return {"mean": float(np.mean(values)), "interval": np.percentile(means, [2.5, 97.5]).tolist()}


def described(difference: dict[str, Any]) -> str:
    low, high = difference["interval"]
    verdict = ", no difference seen" if low <= 0 <= high else ""
    if high - low < 1e-9 and not verdict:  # counts of few pieces can tie
        return f"{difference['mean']:+.2f} with every seed, so it has no interval"
    return f"{difference['mean']:+.2f} ({low:+.2f} to {high:+.2f}){verdict}"
