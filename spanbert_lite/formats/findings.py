"""The one way to report a bad record in a user's file.

A reader does not stop at a bad record. It notes a `Finding` and goes on, so that
`spanbert-lite check` can list every fault at once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spanbert_lite.report import IN_MEMORY, InputError, counted, position, warn


class UnreadableError(Exception):
    """One record cannot be read. Give `line` if the fault is not on the record's first line."""

    def __init__(self, reason: str, line: int | None = None):
        super().__init__(reason)
        self.line = line


@dataclass(frozen=True)
class Finding:
    """What is wrong with one record, and where the record is."""

    reason: str
    id: str | None = None
    line: int | None = None

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def described(self, source: str | Path) -> str:
        places = [position(source, self.line)] if self.line else []
        if self.id is not None:
            places.append(f"id {self.id}")
        return f"{', '.join(places)}: {self.reason}" if places else self.reason


@dataclass
class Findings:
    """Everything that a reader found in one file."""

    source: str | Path
    format: str = ""  # the name of the file's layout, such as "squad" or "csv"
    repaired: list[Finding] = field(default_factory=list)
    untrainable: list[Finding] = field(default_factory=list)  # can be scored but not trained on
    unreadable: list[Finding] = field(default_factory=list)

    @contextmanager
    def catching(self, line: int | None, id: str | None = None) -> Iterator[None]:
        """Note an `UnreadableError` from the block as a finding, and continue after the block."""
        try:
            yield
        except UnreadableError as error:
            self.unreadable.append(Finding(str(error), id, error.line or line))

    def refuse_unreadable(self, hint: str = "Fix or remove the record.") -> None:
        if self.unreadable:
            number = counted(len(self.unreadable), "record")
            first = self.unreadable[0].described(self.source)
            raise InputError(f"{first} ({number} cannot be read). {hint}", self.source)

    def announce(self, readable_records: int) -> None:
        """Warn of repairs, and refuse a file that has an unreadable record.

        If such records were skipped, a score would cover fewer examples than the user thinks.
        """
        hint = "`spanbert-lite check FILE --fixed OUT` lists them all and writes a repaired copy."
        if self.format == "csv":
            hint += " If you name columns with flags, give `check` the same flags."
        if not readable_records:
            hint = "If it is for another task, `spanbert-lite check FILE` says which."
        if self.source == IN_MEMORY:
            hint = f"Save the data as JSONL first. {hint}"
        self.refuse_unreadable(hint)
        for findings, template in [
            (self.repaired, "the reader repaired {}"),
            (self.untrainable, "{} can be scored, but not trained on"),
        ]:
            if findings:
                summary = template.format(counted(len(findings), "record"))
                first = findings[0].described(self.source)
                warn(f"{summary} (the first is {first}). {hint}", self.source)
