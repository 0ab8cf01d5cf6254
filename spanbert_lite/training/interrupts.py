"""Let Ctrl-C, or a notebook's stop button, wait for the end of an update."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Stopped(KeyboardInterrupt):
    """The run was asked to stop, and has been saved."""

    def _render_traceback_(self) -> list[str]:  # a notebook shows this in place of a traceback
        return [str(self)]


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Inside, Ctrl-C or SIGTERM only sets the event. A second Ctrl-C stops at once.

    A second SIGTERM does not: a scheduler and a launcher may each send one.
    """
    requested = threading.Event()

    def handle(kind: int, _frame: Any) -> None:
        if requested.is_set() and kind == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    previous = {}
    if threading.current_thread() is threading.main_thread():  # no other may handle signals
        previous = {kind: signal.signal(kind, handle) for kind in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield requested
    finally:
        for kind, handler in previous.items():
            signal.signal(kind, handler or signal.SIG_DFL)
