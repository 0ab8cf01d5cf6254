"""One stage of one run of a comparison: made once, and never reused under other settings.

Fine-tuning on equal terms: the step that `compare` and `adapt` take with every encoder.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.report import InputError
from spanbert_lite.storage import read_json, read_versioned, remove_folder, write_text
from spanbert_lite.tasks.examples import examples_digest
from spanbert_lite.tasks.finetune import finetune
from spanbert_lite.tasks.load import load_task
from spanbert_lite.tasks.predict import infer
from spanbert_lite.tasks.registry import task_class, task_settings
from spanbert_lite.tasks.settings import FinetuneSettings
from spanbert_lite.training.checkpoints import Stopped
from spanbert_lite.training.resuming import changes_between
from spanbert_lite.training.settings import TrainingSettings

FORMAT_VERSION = 1
Scores = dict[str, Any]


def stage(folder: Path, recipe: dict[str, Any], make: Callable[[], Scores], redo: bool) -> Scores:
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

    def note(figures: Scores) -> Scores:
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


JACKKNIFE_PARTS = 10


class Finetuning:
    """`keywords` are those of `sl.finetune`, with the examples already read."""

    def __init__(
        self,
        task: str,
        keywords: dict[str, Any],
        output_dir: Path,
        redo: bool,
        test: Sequence[Any] = (),
    ):
        self.task, self.keywords, self.redo, self.test = task, keywords, redo, test
        train, dev = keywords["train_file"], keywords["dev_file"]
        self.metric = task_class(task).main_metric(
            train, task_settings(task).for_inference(keywords)
        )
        self.measure = f"{'dev' if test else task}_{self.metric}"
        self.digests = {"#labelled examples": examples_digest(task_class(task), train, dev, test)}

        # A study that has begun keeps its defaults, so that all of its rows share them.
        begun = sorted(output_dir.glob(f"*/seed-*/{task}/stage.json"))
        if begun and not redo:
            recipe, defaults = read_json(begun[0])["recipe"], task_settings(task).recipe_defaults
            self.keywords = {n: recipe[n] for n in defaults(keywords) if n in recipe} | keywords

    def run_folder(self, folder: Path) -> Path:
        return folder / self.task / "run"

    def figures(self, model: str, seed: int, folder: Path, row: str) -> Scores:
        """Fine-tune `model` inside `folder`, unless that is done already, and give its scores."""
        place = self.run_folder(folder)
        flags = self.keywords | {"model": model, "seed": seed, "output_dir": place}
        settings = task_settings(self.task).from_keywords(flags)

        def finetuned() -> Scores:
            with explained(row):
                run = finetune(self.task, **flags, resume=True)
            figures = {self.measure: run.metrics[self.metric]}
            return figures | self._test_figures(settings) if self.test else figures

        # Its evaluations choose its weights, so here their number matters.
        recipe = recipe_of(settings) | {"evaluations": settings.evaluations}
        return stage(place.parent, recipe | self.digests, finetuned, self.redo)

    def _test_figures(self, settings: FinetuneSettings) -> Scores:
        """The test score, and that score without each tenth of the file, for the interval."""
        task = load_task(settings.output_dir, settings.device, "fp32")
        task.note_training(self.keywords["train_file"])
        test = task.respelled(self.test)
        task.check_inputs(test)
        found = infer(task, test, settings.micro_batch_size or settings.batch_size).predictions

        def score(indices: np.ndarray) -> float:
            figures = task.score([test[i] for i in indices], [found[i] for i in indices])
            return figures[self.metric]

        everything, name = np.arange(len(self.test)), f"test_{self.metric}"
        parts = np.array_split(everything, min(JACKKNIFE_PARTS, len(everything)))
        return {
            name: score(everything),
            f"{name}_jackknife": [score(np.delete(everything, part)) for part in parts],
        }
