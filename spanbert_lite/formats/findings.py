"""The one way to report a bad record in a labelled file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spanbert_lite.report import IN_MEMORY, InputError, counted, position, warn


class UnreadableError(Exception):
    """Why one record cannot be read. The rest of its file still is."""


@dataclass(frozen=True)
class Finding:
    reason: str
    id: str | None = None
    line: int | None = None

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def described(self, source: str | Path) -> str:
        places = [position(source, self.line)] if self.line else []
        places += [f"id {self.id}"] * (self.id is not None)
        return f"{', '.join(places)}: {self.reason}"


@dataclass
class Findings:
    source: str | Path
    format: str = ""
    repaired: list[Finding] = field(default_factory=list)
    untrainable: list[Finding] = field(default_factory=list)  # can be scored but not learned from
    unreadable: list[Finding] = field(default_factory=list)

    def refuse_unreadable(self, advice: str) -> None:
        if self.unreadable:
            number = counted(len(self.unreadable), "record")
            first = self.unreadable[0].described(self.source)
            raise InputError(f"{first} ({number} cannot be read). {advice}", self.source)

    def announce(self, readable: int) -> None:
        """Refuse a file with unreadable records, so that no score is silently over fewer."""
        advice = "`spanbert-lite check FILE --fixed OUT` lists them all and writes a repaired copy."
        advice += " Name any columns to it too." * (self.format == "csv")
        if not readable:
            advice = "If it is for another task, `spanbert-lite check FILE` says which."
        if self.source == IN_MEMORY:
            advice = f"Save it as JSONL first. {advice}"
        self.refuse_unreadable(advice)
        for findings, what in [
            (self.repaired, "repaired {}"),
            (self.untrainable, "{} can be scored, but not trained on"),
        ]:
            if findings:
                summary = what.format(counted(len(findings), "record"))
                first = findings[0].described(self.source)
                warn(f"{summary} (the first is {first}). {advice}", self.source)
