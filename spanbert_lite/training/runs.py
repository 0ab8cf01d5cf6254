"""A run's folder: finishing it and reading it back. See docs/formats.md."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from spanbert_lite import __version__
from spanbert_lite.display.plots import loss_plot
from spanbert_lite.models.cards import CARD, SECOND_CARD, is_users_text
from spanbert_lite.report import InputError, is_main_process, say, shown, warn
from spanbert_lite.storage import (
    explaining_failure,
    read_json,
    read_versioned,
    scratch_folder,
    write_json,
)
from spanbert_lite.training.checkpoints import (
    MANIFEST,
    list_checkpoints,
    remove_checkpoints,
)
from spanbert_lite.training.job import Job
from spanbert_lite.training.progress import Progress

FORMAT_VERSION = 1
HEADS_FILE = "heads.safetensors"
RUN_FILES = (
    *(MANIFEST, HEADS_FILE, "config.json", "model.safetensors", CARD, SECOND_CARD, "loss.png"),
    *("metrics.json", "history.json", "tokenizer.json", "tokenizer_config.json"),
)


@dataclass(frozen=True)
class Run:
    """A finished run. `metrics` holds its final dev figures, and `history` its curves."""

    path: Path
    metrics: dict[str, float]
    history: dict[str, list[dict[str, float]]] = field(repr=False)

    def __fspath__(self) -> str:
        """So that a run serves wherever its folder would."""
        return str(self.path)

    @classmethod
    def open(cls, path: str | Path) -> "Run":
        path = Path(path).expanduser()
        if not (read_manifest(path) and (path / "metrics.json").exists()):
            raise InputError(
                "is not a finished run of spanbert-lite. If it was stopped, resume it.", path
            )
        warn_if_superseded(path)
        return cls(path, read_json(path / "metrics.json"), read_json(path / "history.json"))


def read_manifest(folder: Path) -> dict[str, Any]:
    """Empty for a model that spanbert-lite did not write."""
    path = folder / MANIFEST
    return read_versioned(path, FORMAT_VERSION) if path.is_file() else {}


def warn_if_superseded(folder: Path) -> None:
    if (folder / MANIFEST).exists() and list_checkpoints(folder):
        warn("a newer run here is unfinished, so this is the one before it.", folder)


def write_manifest(folder: Path, **contents: Any) -> None:
    stamp = {"format_version": FORMAT_VERSION, "spanbert_lite_version": __version__}
    write_json(folder / MANIFEST, {**stamp, **contents})


@contextmanager
def replacing_run(folder: Path) -> Iterator[Path]:
    """Fill the yielded folder with a finished run. Checkpoints go only once that is in place."""
    with scratch_folder(folder) as scratch:
        yield scratch
        replaced = list(RUN_FILES)
        if is_users_text(folder / CARD):
            replaced.remove(CARD)
            if (scratch / CARD).exists():
                (scratch / CARD).replace(scratch / SECOND_CARD)
        if not (folder / MANIFEST).exists():  # so no finished run has put these files here
            for name in set(replaced) - {CARD, SECOND_CARD}:
                _set_aside(folder / name, scratch / name)
        for name in replaced:  # the manifest goes first and comes back last
            (folder / name).unlink(missing_ok=True)
        for file in sorted(scratch.iterdir(), key=lambda file: file.name == MANIFEST):
            file.replace(folder / file.name)
    remove_checkpoints(folder)


def _set_aside(present: Path, new: Path) -> None:
    """Keep a file that someone put in an unfinished run, under the next free name."""
    if present.is_file() and not (new.exists() and filecmp.cmp(present, new, shallow=False)):
        names = (present.with_name(f"{present.name}.{number}") for number in count(1))
        moved = present.rename(next(name for name in names if not name.exists()))
        say(f"The run needs the name {present.name}, so the file that had it is now {moved.name}.")


def finish_run(folder: Path, job: Job, progress: Progress, figures: dict[str, float]) -> Run:
    final = {name: value for name, value in progress.dev[-1].items() if name != "step"}
    first = progress.dev[0].items()
    initial = {f"initial_{k}": v for k, v in first if k.endswith("loss") or k == "copy_accuracy"}
    metrics = {
        **final,
        **initial,
        **figures,
        "steps": progress.step,
        "seconds": progress.seconds,
        "tokens_per_second": progress.tokens / progress.update_seconds,
    }
    history = {name: asdict(progress)[name] for name in ("train", "dev")}
    if is_main_process():
        advice = "The last checkpoint is whole: free some space, then add --resume."
        with explaining_failure(folder, advice), replacing_run(folder) as scratch:
            job.save(scratch)
            write_json(scratch / "metrics.json", metrics)
            write_json(scratch / "history.json", history)
            loss_plot(history, metrics.get("unigram_loss")).save(scratch / "loss.png")
    say(f"Saved the run in {shown(folder)}.")
    return Run(folder, metrics, history)
