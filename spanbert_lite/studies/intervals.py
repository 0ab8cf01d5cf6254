"""How far a mean over a few seeds, or over some documents, can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats


def interval(values: Sequence[float], jackknife: Sequence[float] = ()) -> dict[str, Any]:
    """The mean of one value for each seed, and its 95% confidence interval by Student's t.

    That covers only the variation between seeds. To cover the choice of test examples too, give
    the `jackknife`: the same mean, computed with each part of the examples left out in turn.
    """
    mean, n, parts = float(np.mean(values)), len(values), len(jackknife)
    variance, freedom = np.var(values, ddof=1) / n, n - 1.0
    if parts > 1 and (from_examples := (parts - 1) * np.var(jackknife)) > 0:
        # The Welch-Satterthwaite degrees of freedom for a sum of two variances.
        spread = variance**2 / (n - 1) + from_examples**2 / (parts - 1)
        variance = variance + from_examples
        freedom = variance**2 / spread
    half = float(stats.t.ppf(0.975, freedom) * np.sqrt(variance))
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
