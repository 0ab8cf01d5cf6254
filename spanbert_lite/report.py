"""The one way to tell a user about progress, a doubt or a mistake."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO

IN_MEMORY = "the data set"  # stands for the path of examples that came from no file
_BRIEF = ContextVar("brief", default=False)


class InputError(ValueError):
    """A problem that the user can mend. The message names the place and the cure."""

    def __init__(self, message: str, path: str | Path | None = None, line: int | None = None):
        super().__init__(located(message, path, line))


def located(message: str, path: str | Path | None, line: int | None = None) -> str:
    if path is None:
        return message
    return f"{shown(path)}{f', {position(path, line)}' if line else ''}: {message}"


def position(path: str | Path, line: int) -> str:
    return f"{'row' if path == IN_MEMORY else 'line'} {line}"


def shown(path: str | Path) -> str:
    """A path with the home folder as ~, so that a shared notebook does not name its author."""
    if Path(path).is_relative_to(Path.home()):
        return str("~" / Path(path).relative_to(Path.home()))
    return str(path)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def progress_stream() -> TextIO:
    """Standard error, except in a notebook, which would paint it as a failure."""
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    return sys.stdout if in_notebook else sys.stderr


def is_main_process() -> bool:
    return int(os.environ.get("RANK", "0")) <= 0


@contextmanager
def briefly() -> Iterator[None]:
    """Show only warnings and progress bars, as when one command makes many runs."""
    token = _BRIEF.set(True)
    try:
        yield
    finally:
        _BRIEF.reset(token)


def say(message: str) -> None:
    if not _BRIEF.get():
        _write(message)


def _write(message: str) -> None:
    if is_main_process():
        from tqdm import tqdm

        tqdm.write(message, file=progress_stream())  # keeps a progress bar whole


def warn(message: str, path: str | Path | None = None, line: int | None = None) -> None:
    _write(f"Warning: {located(message, path, line)}")
