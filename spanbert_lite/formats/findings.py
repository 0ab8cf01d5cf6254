"""The one way to report a bad record in a labelled file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spanbert_lite.report import InputError, counted, warn


@dataclass(frozen=True)
class Finding:
    reason: str
    id: str | None = None
    line: int | None = None

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def __str__(self) -> str:
        places = [f"line {self.line}"] * bool(self.line) + [f"id {self.id}"] * (self.id is not None)
        return f"{', '.join(places)}: {self.reason}"


@dataclass
class Findings:
    source: str | Path
    format: str = ""
    repaired: list[Finding] = field(default_factory=list)
    untrainable: list[Finding] = field(default_factory=list)  # can be scored but not learned from
    unreadable: list[Finding] = field(default_factory=list)

    def announce(self) -> None:
        """Refuse a file with unreadable records, so that no score is silently over fewer."""
        cure = "`spanbert-lite check FILE --fixed OUT` lists them all and writes a repaired copy."
        if self.unreadable:
            number = counted(len(self.unreadable), "record")
            raise InputError(f"{self.unreadable[0]} ({number} cannot be read). {cure}", self.source)
        for findings, what in [
            (self.repaired, "repaired {}"),
            (self.untrainable, "{} can be scored, but not trained on"),
        ]:
            if findings:
                summary = what.format(counted(len(findings), "record"))
                warn(f"{summary} (the first is {findings[0]}). {cure}", self.source)
