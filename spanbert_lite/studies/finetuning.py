"""Fine-tuning on equal terms: the step that `compare` and `adapt` take with every encoder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.loading import load_task
from spanbert_lite.storage import read_json
from spanbert_lite.studies.stages import Figures, explained, recipe_of, stage
from spanbert_lite.tasks.examples import examples_digest
from spanbert_lite.tasks.finetune import finetune
from spanbert_lite.tasks.inference import infer
from spanbert_lite.tasks.registry import task_class, task_settings
from spanbert_lite.tasks.settings import FinetuneSettings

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

    def figures(self, model: str, seed: int, folder: Path, row: str) -> Figures:
        """Fine-tune `model` inside `folder`, unless that is done already, and give its scores."""
        place = self.run_folder(folder)
        flags = self.keywords | {"model": model, "seed": seed, "output_dir": place}
        settings = task_settings(self.task).from_keywords(flags)

        def finetuned() -> Figures:
            with explained(row):
                run = finetune(self.task, **flags, resume=True)
            figures = {self.measure: run.metrics[self.metric]}
            return figures | self._test_figures(settings) if self.test else figures

        # Its evaluations choose its weights, so here their number matters.
        recipe = recipe_of(settings) | {"evaluations": settings.evaluations}
        return stage(place.parent, recipe | self.digests, finetuned, self.redo)

    def _test_figures(self, settings: FinetuneSettings) -> Figures:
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
