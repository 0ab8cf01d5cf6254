"""`my`: the learner's answers to the exercises, carried from one lesson to the next.

An answer that passes its check is saved as a plain Python file. `my.Encoder` is that answer. If
there is none, or it no longer passes, it is the lesson's folded solution: the reference.
"""

import linecache
import re
from functools import cache
from pathlib import Path
from typing import Any

from spanbert_lite.course.exercises import Mistake, verdict
from spanbert_lite.course.source import IMPORT_MY, standalone_source
from spanbert_lite.report import shown
from spanbert_lite.storage import bundled, read_json, workspace, write_text

_REFERENCE_IMPORTS = f"""\
import copy, math, re, string
from collections import Counter
from itertools import pairwise
import numpy as np
import torch
import torch.nn.functional as F
from scipy import stats
from scipy.optimize import linear_sum_assignment
from torch import nn
from torch.nn.utils.rnn import pad_sequence
{IMPORT_MY}
"""
_SOLUTION = re.compile(
    r"<summary>Solution</summary>\s*```python\n((?:def|class) (\w+).*?)```", re.S
)


@cache
def references() -> dict[str, tuple[str, str]]:
    """For each exercise, in order: its lesson's number, and its solution."""
    found = {}
    for file in sorted(bundled("notebooks").glob("*.ipynb")):
        for cell in read_json(file)["cells"]:
            if solution := _SOLUTION.search("".join(cell["source"])):
                found[solution[2]] = file.name[:2], solution[1]
    return found


def _defined(name: str, source: str, filename: str) -> Any:
    # So that tracebacks and `inspect` can show its lines.
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    namespace: dict[str, Any] = {"__name__": "my_answers"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace[name]


class Answers:
    def __init__(self) -> None:
        self._drive: Path | None = None
        self._loaded: dict[str, Any] = {}
        self._notices: dict[str, str] = {}  # printed when a lesson first uses the answer
        self._checks_running = 0

    def _file(self, name: str) -> Path:
        return (self._drive or workspace()) / "answers" / f"{name}.py"

    def _verdict(self, answer: Any) -> tuple[bool, str]:
        self._checks_running += 1
        try:
            return verdict(answer)
        finally:
            self._checks_running -= 1

    def _submit(self, answer: Any) -> tuple[bool, str]:
        """Check the answer in the form that later lessons will load, and save it if it is right."""
        name, names = answer.__name__, list(references())
        place, file = names.index(name), self._file(name)
        try:
            source = standalone_source(answer, earlier=names[:place], later=names[place:])
            saved = _defined(name, source, f"<your {name}>")
            passed, message = self._verdict(saved)
        except Mistake as mistake:
            passed, message = False, f"✗ {name}: {mistake}"
        if passed:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_text(file, source)
            self._loaded[name], self._notices[name] = saved, f"Using your {name}."
            return True, f"{message} It is saved in {shown(file)}."
        if file.exists():
            message += f"\n  The answer that you saved earlier is still in {shown(file)}."
        return False, message

    def _move_to(self, drive: Path) -> None:
        """Keep answers on Drive from now on, beginning with those that this machine has."""
        for file in (workspace() / "answers").glob("*.py"):
            target = drive / "answers" / file.name
            if not target.exists() or target.stat().st_mtime < file.stat().st_mtime:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(file.read_bytes())
        self._drive, self._loaded = drive, {}

    def _load(self, name: str) -> tuple[Any, str]:
        lesson, solution = references()[name]
        file, why = self._file(name), f"lesson {lesson} has no answer of yours yet"
        if file.exists():
            try:
                answer = _defined(name, file.read_text(encoding="utf-8-sig"), f"<your {name}>")
                if self._verdict(answer)[0]:
                    return answer, f"Using your {name}."
            except Exception:  # the learner may have edited the file in any way
                pass
            why = f"{shown(file)} no longer passes its check in lesson {lesson}"
        reference = _defined(name, _REFERENCE_IMPORTS + solution, f"<reference {name}>")
        return reference, f"Using the reference {name}, because {why}."

    def __getattr__(self, name: str) -> Any:
        if name not in references():
            raise AttributeError(f"No exercise is named {name}.")
        if name not in self._loaded:
            self._loaded[name], self._notices[name] = self._load(name)
        if name in self._notices and not self._checks_running:
            print(self._notices.pop(name))
        return self._loaded[name]


my = Answers()
