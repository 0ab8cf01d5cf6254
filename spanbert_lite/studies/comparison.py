"""The result of `compare`, as numbers, tables and plots."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spanbert_lite.display.html import table
from spanbert_lite.display.picture import Picture
from spanbert_lite.display.plots import interval_plot
from spanbert_lite.report import InputError
from spanbert_lite.storage import read_versioned
from spanbert_lite.studies.intervals import described, interval

FORMAT_VERSION = 1
FILE = "comparison.json"


@dataclass(frozen=True)
class Comparison:
    """`result` is the content of comparison.json. See docs/comparing.md."""

    result: dict[str, Any] = field(repr=False)

    @classmethod
    def open(cls, path: str | Path) -> "Comparison":
        return cls(read_versioned(Path(path).expanduser() / FILE, FORMAT_VERSION))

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

    def _samples(self, measure: str, differences: bool) -> dict[str, list[float]]:
        if differences:
            pairs = self.result["against"].items()
            return {f"{a} vs {b}": self.differences(a, b, measure) for a, b in pairs}
        return {row: self.values(row, measure) for row in self.result["runs"]}

    def _cells(self, measures: Sequence[str], differences: bool) -> list[list[str]]:
        measures = measures or self.result["measures"]
        lines: dict[str, list[str]] = {}
        for measure in measures:
            for label, values in self._samples(measure, differences).items():
                found = interval(values)
                mean = f"{found['mean']:.2f} ± {found['interval'][1] - found['mean']:.2f}"
                lines.setdefault(label, [label]).append(described(found) if differences else mean)
        return [["Difference" if differences else "Row", *measures], *lines.values()]

    def _caption(self) -> str:
        seeds, tokens = len(self.result["seeds"]), self.result["max_tokens"]
        return f"Means of {seeds} seeds with 95% intervals, after {tokens:,} tokens"

    def plot(self, measures: Sequence[str] = (), differences: bool = False) -> Picture:
        """A panel for each measure, with a mark for each seed and the interval of their mean."""
        panels = {
            measure: {
                label: (values, interval(values)["interval"])
                for label, values in self._samples(measure, differences).items()
            }
            for measure in measures or self.result["measures"]
        }
        return interval_plot(panels, self._caption(), zero=differences)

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
