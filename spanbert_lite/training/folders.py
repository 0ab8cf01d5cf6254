"""Make sure that a run destroys nothing in its folder, and has that folder to itself."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from spanbert_lite.models.cards import CARD
from spanbert_lite.report import InputError
from spanbert_lite.storage import make_writable
from spanbert_lite.training.checkpoints import MANIFEST, list_checkpoints, step_folders
from spanbert_lite.training.runs import RUN_FILES
from spanbert_lite.training.settings import TrainingSettings


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system frees the lock if its holder is killed, so none is ever stale."""
    make_writable(folder, "Choose another --output-dir.")
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        problem = "is in use by another run. Wait for it to end, or choose another --output-dir."
        raise InputError(problem, folder) from None
    except (OSError, NotImplementedError):
        pass  # some network drives have no locks, and a run must still work there
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            (folder / ".lock").unlink()


def claim(folder: Path, flag: str, settings: TrainingSettings) -> None:
    """Before any long work, make sure that the run can be written and will destroy nothing."""
    make_writable(folder, f"Choose another {flag}.")
    unfinished, finished = list_checkpoints(folder), (folder / MANIFEST).exists()
    taken = [f"checkpoints/{step.name}" for step in step_folders(folder) if step not in unfinished]
    if not (unfinished or finished):
        taken += [name for name in RUN_FILES if name != CARD and (folder / name).exists()]
    if taken:
        raise InputError(
            f"is not a run, and has files that a run would replace: {', '.join(taken)}. "
            f"Choose another {flag}.",
            folder,
        )
    if (unfinished or finished) and not (settings.resume or settings.overwrite):
        raise InputError(
            "holds an unfinished run. Add --resume to go on with it, or --overwrite to start again."
            if unfinished
            else f"holds a finished run. Choose another {flag}, or add --overwrite.",
            folder,
        )
    for name in ("model", "tokenizer"):
        given = Path(getattr(settings, name, None) or "").expanduser().resolve()
        if any(given.is_relative_to(checkpoint.resolve()) for checkpoint in unfinished):
            problem = f"holds the checkpoint that --{name} names, which this run would delete."
            raise InputError(f"{problem} Choose another {flag}.", folder)
