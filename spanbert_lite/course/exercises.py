"""Run an exercise's check, and word what it finds."""

import _thread
import copy
import inspect
import math
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
import torch

from spanbert_lite.report import InputError

# The modules in checks/, in the order of the lessons. A check has its exercise's name.
CHECK_MODULES = [
    "primer",
    "tour",
    "tokens",
    "encoder",
    "mlm",
    "spans",
    "sbo",
    "pretraining",
    "shortcut",
    "reading",
    "scoring",
    "tagging",
    "crf",
    "adapting",
    "project",
    "speed",
    "labelling",
    "coreference",
    "copying",
    "several",
    "evidence",
    "anchors",
    "extracting",
]
CHECK_SECONDS = 40


class Mistake(Exception):
    """A wrong answer, described in words that point to its cause."""


def expect(condition: Any, message: str) -> None:
    if not condition:
        raise Mistake(message)


def same(a: Any, b: Any) -> bool:
    """Equal, with lists, tuples, arrays and tensors alike, and floats up to rounding."""
    a, b = (value.tolist() if hasattr(value, "tolist") else value for value in (a, b))
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, int | float) and isinstance(b, int | float):
        return math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-4)
    return bool(a == b)


def compare(got: Any, wanted: Any, call: str, mistakes: dict[str, Any] | None = None) -> None:
    """Pass if `got` is `wanted`. `mistakes` maps a diagnosis to the result that it would give."""
    if same(got, wanted):
        return
    diagnosis = next((text for text, value in (mistakes or {}).items() if same(got, value)), "")
    if got is None and not diagnosis:
        diagnosis = "Is a `return` missing?"
    shown_got, shown_wanted = _brief(got), _brief(wanted)
    if shown_got == shown_wanted:
        raise Mistake(f"{call} gave {shown_got}, with the wrong values. {diagnosis}".strip())
    raise Mistake(f"{call} gave {shown_got}, but should give {shown_wanted}. {diagnosis}".strip())


def expect_whole_numbers(positions: Any) -> None:
    """2.0 equals 2, but a later cell could not use it as an index."""
    is_whole = all(np.issubdtype(np.asarray(position).dtype, np.integer) for position in positions)
    expect(is_whole, "Positions must be whole numbers, and not floats.")


def read_only(answer: Callable[..., Any]) -> Callable[..., Any]:
    """`answer`, failing if it writes into an argument, which would spoil later cells."""

    def guarded(*arguments: Any) -> Any:
        copies = copy.deepcopy(arguments)
        result = answer(*copies)
        for after, before in zip(copies, arguments, strict=True):
            cure = (
                "Work on a copy of the list, such as `list(x)`."
                if isinstance(before, list | dict)
                else "Both `x[i] = y` and `x += y` write into x. Work on a copy of it."
            )
            expect(same(after, before), f"It changed an argument. {cure}")
        return result

    return guarded


def _brief(value: Any) -> str:
    is_table_of_ids = getattr(value, "dtype", None) == torch.long and value.ndim == 2
    if len(getattr(value, "shape", ())) > 1 and not is_table_of_ids:
        return f"a tensor of shape {tuple(value.shape)}"
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        inner = ", ".join(map(_brief, value[:12])) + (", …" if len(value) > 12 else "")
        return f"[{inner}]" if isinstance(value, list) else f"({inner})"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return repr(value)


class FiniteGenerator(np.random.Generator):
    """A generator that ends a learner's endless sampling loop, instead of hanging the kernel."""

    def __init__(self, seed: int):
        super().__init__(np.random.PCG64(seed))
        self.draws = 0

    def __getattribute__(self, name: str) -> Any:
        if name in ("integers", "random", "choice", "geometric", "uniform"):
            self.draws += 1
            expect(
                self.draws < 50_000,
                "Your loop never ends. Can every turn of it still mask something new?",
            )
        expect(name != "randint", "A NumPy generator has no `randint`. Use `rng.integers`.")
        return super().__getattribute__(name)


def expect_repeatable(draw: Callable[[np.random.Generator], Any]) -> None:
    for seed in range(60):
        expect(
            same(draw(FiniteGenerator(seed)), draw(FiniteGenerator(seed))),
            "The same `rng` gave two results. Draw only from it, not from np.random.",
        )


def _module_of(name: str) -> Any:
    for module_name in CHECK_MODULES:
        module = import_module(f"spanbert_lite.course.checks.{module_name}")
        if name in module.EXERCISES:
            return module
    raise InputError(
        f"There is no exercise named {name!r}. Pass the function or class itself, under the name "
        "that its stub has. If this is an older copy of a lesson, see CHANGELOG.md."
    )


@contextmanager
def _time_limit() -> Iterator[None]:
    """Press the stop button for the learner if a check, which takes a moment, does not end."""
    timer = threading.Timer(CHECK_SECONDS, _thread.interrupt_main)
    started = time.monotonic()
    timer.start()
    try:
        yield
    except KeyboardInterrupt:
        if time.monotonic() - started < CHECK_SECONDS:
            raise
        raise Mistake(f"It had not ended after {CHECK_SECONDS} s. Does every loop end?") from None
    finally:
        timer.cancel()


def verdict(answer: Any) -> tuple[bool, str]:
    """Whether the answer passes, and what to tell the learner."""
    name = getattr(answer, "__name__", "")
    check = _module_of(name).EXERCISES[name]
    try:
        # A check may run in the middle of any cell, so it neither uses nor changes that cell's
        # random numbers, gradient mode or device.
        with torch.random.fork_rng([]), torch.enable_grad(), torch.device("cpu"):
            torch.default_generator.manual_seed(0)
            with _time_limit():
                check(answer)
    except Mistake as mistake:
        return False, f"✗ {name}: {mistake}"
    except NotImplementedError:
        return False, f"○ {name}: not written yet. It still raises NotImplementedError."
    except Exception as error:  # whatever the learner's code raises
        files = {function.__code__.co_filename for function in functions_of(answer)}
        own = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
        problem = f"{type(error).__name__}: {error}"
        if own:
            return False, f"✗ {name} raised {problem}\n  in this line: {own[-1].line}"
        return False, (
            f"✗ {name}: the check could not use it ({problem}). "
            "Do its arguments and what it returns match the stub's docstring?"
        )
    return True, f"✓ {name}: passed."


def functions_of(answer: Any) -> list[Any]:
    """A function without its decorators, or the methods of a class."""
    parts = vars(answer).values() if isinstance(answer, type) else [answer]
    return [inspect.unwrap(part) for part in parts if inspect.isfunction(part)]
