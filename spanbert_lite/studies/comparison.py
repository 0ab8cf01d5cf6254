"""How far a mean over a few seeds, or over some documents, can be trusted.

The result of `compare`, `adapt` or the shortcut study, as numbers, tables and plots.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from spanbert_lite.display.html import table
from spanbert_lite.display.plots import Picture, interval_plot
from spanbert_lite.report import InputError
from spanbert_lite.storage import read_versioned, write_text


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


FORMAT_VERSION = 1
FILE = "comparison.json"
FILES = (FILE, "table.md", "means.png", "differences.png")


@dataclass(frozen=True)
class Comparison:
    """`result` is the content of comparison.json. See docs/comparing.md."""

    result: dict[str, Any] = field(repr=False)

    @classmethod
    def open(cls, path: str | Path) -> "Comparison":
        return cls(read_versioned(Path(path).expanduser() / FILE, FORMAT_VERSION))

    def save(self, folder: Path) -> None:
        write_text(folder / FILE, json.dumps(self.result, indent=1) + "\n")
        write_text(folder / "table.md", f"{self}\n")
        self.plot().save(folder / "means.png")
        if self.result["against"]:
            self.plot(differences=True).save(folder / "differences.png")

    def values(self, row: str, measure: str) -> list[float]:
        """One for each seed."""
        for name, known in ((row, self.result["runs"]), (measure, self.result["measures"])):
            if name not in known:
                raise InputError(f"There is no {name!r} here, only {', '.join(known)}.")
        return [run[measure] for run in self.result["runs"][row]]

    def differences(self, row: str, other: str, measure: str) -> list[float]:
        """`row` less `other`, seed by seed."""
        pairs = zip(self.values(row, measure), self.values(other, measure), strict=True)
        return [ours - theirs for ours, theirs in pairs]

    def estimate(self, measure: str, row: str, other: str | None = None) -> dict[str, Any]:
        """The `values` of a row, or its differences from `other`; their `mean` and `interval`."""
        values = self.differences(row, other, measure) if other else self.values(row, measure)
        jackknife = self._jackknife(row, measure)
        if other:
            jackknife = jackknife - self._jackknife(other, measure)
        return {"values": values, **interval(values, jackknife.tolist())}

    def _jackknife(self, row: str, measure: str) -> np.ndarray:
        """The mean score without each part of the examples in turn. Empty if it was not taken."""
        return np.mean([run.get(f"{measure}_jackknife", []) for run in self.result["runs"][row]], 0)

    def _estimates(self, measure: str, differences: bool) -> dict[str, dict[str, Any]]:
        if differences:
            pairs = self.result["against"].items()
            return {f"{a} vs {b}": self.estimate(measure, a, b) for a, b in pairs}
        return {row: self.estimate(measure, row) for row in self.result["runs"]}

    def _cells(self, measures: Sequence[str], differences: bool) -> list[list[str]]:
        measures = measures or self.result["measures"]
        lines: dict[str, list[str]] = {}
        for measure in measures:
            for label, found in self._estimates(measure, differences).items():
                mean = f"{found['mean']:.2f} ± {found['interval'][1] - found['mean']:.2f}"
                lines.setdefault(label, [label]).append(described(found) if differences else mean)
        return [["Difference" if differences else "Row", *measures], *lines.values()]

    def _caption(self) -> str:
        if "max_steps" in self.result:
            budget = f"{self.result['max_steps']:,} updates"
        else:
            budget = f"{self.result['max_tokens']:,} tokens"
        return f"Means of {len(self.result['seeds'])} seeds with 95% intervals, after {budget}"

    def plot(self, measures: Sequence[str] = (), differences: bool = False) -> Picture:
        """A panel for each measure, with a mark for each seed and the interval of their mean."""
        panels = {
            measure: {
                label: (found["values"], found["interval"])
                for label, found in self._estimates(measure, differences).items()
            }
            for measure in measures or self.result["measures"]
        }
        reading = "\nEach line is the first row minus the second" * differences
        return interval_plot(panels, self._caption() + reading, zero=differences)

    def table(self, measures: Sequence[str] = ()) -> str:
        """Means, then differences, in Markdown that is padded to read as plain text too."""
        lines = [f"{self._caption()}."]
        for differences in (False, True) if self.result["against"] else (False,):
            cells = self._cells(measures, differences)
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            cells.insert(1, ["-" * width for width in widths])
            lines += ["", *(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return table(self._cells((), differences=False), f"{self._caption()}.")
