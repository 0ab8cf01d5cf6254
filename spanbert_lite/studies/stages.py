"""One stage of one run of a comparison: made once, and never reused under other settings."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanbert_lite.report import InputError
from spanbert_lite.storage import read_versioned, remove_folder, write_text
from spanbert_lite.training.checkpoints import Stopped
from spanbert_lite.training.resuming import changes_between
from spanbert_lite.training.settings import TrainingSettings

FORMAT_VERSION = 1
Figures = dict[str, Any]


def stage(folder: Path, recipe: dict[str, Any], make: Callable[[], Figures], redo: bool) -> Figures:
    """What `make` gives or gave. `recipe` is all that it depends on: flags, and "#name" digests.

    If the folder began under another recipe, it is refused, or with `redo` removed.
    """
    file = folder / "stage.json"
    if file.exists():
        stored = read_versioned(file, FORMAT_VERSION)
        if not (changes := changes_between(stored["recipe"], recipe)):
            if stored["figures"]:
                return stored["figures"]
        elif redo:
            remove_folder(folder)
        else:
            cure = "Undo that, or choose another --output-dir, or add --overwrite to make it again."
            raise InputError(f"since this run began, {'; '.join(changes)}. {cure}", folder)
    elif folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(
            "was not made by this command. Move it, or choose another --output-dir.", folder
        )

    def note(figures: Figures) -> Figures:
        content = {"format_version": FORMAT_VERSION, "recipe": recipe, "figures": figures}
        write_text(file, json.dumps(content, indent=1, default=str) + "\n")
        return figures

    note({})
    return note(make())


def recipe_of(settings: TrainingSettings) -> dict[str, Any]:
    return settings.identity() | {"precision": settings.precision}


@contextmanager
def explained(row: str) -> Iterator[None]:
    """A run's advice is worded for its own command."""
    try:
        yield
    except Stopped:
        raise Stopped("Stopped and saved. To go on, run the same again.") from None
    except InputError as error:
        advice = " (Here such flags go in the plan, and --resume is not needed.)"
        raise InputError(f"{row}: {error}{advice * ('--resume' in str(error))}") from None
