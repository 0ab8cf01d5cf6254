"""Fine-tuning on equal terms: the step that `compare` and `adapt` take with every encoder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.loading import load_task
from spanbert_lite.storage import read_json
from spanbert_lite.studies.stages import Figures, explained, recipe_of, stage
from spanbert_lite.tasks.finetune import finetune
from spanbert_lite.tasks.inference import infer
from spanbert_lite.tasks.registry import task_class, task_settings
from spanbert_lite.tasks.settings import FinetuneSettings
from spanbert_lite.text.entries import digest
from spanbert_lite.training.settings import BUDGETS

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
        self.metric = task_class(task).main_metric(train, keywords)
        self.measure = f"{'dev' if test else task}_{self.metric}"
        self.digests = {"#examples": digest(ascii([train, dev]), [])}
        if test:
            self.digests["#test examples"] = digest(ascii(test), [])

        # A study that has begun keeps its default budget, so that all of its rows share one.
        begun = sorted(output_dir.glob(f"*/seed-*/{task}/stage.json"))
        if begun and not redo and not any(keywords.get(name) for name in BUDGETS):
            self.keywords = {"min_steps": read_json(begun[0])["recipe"]["min_steps"]} | keywords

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
        found = infer(task, self.test, settings.micro_batch_size or settings.batch_size).predictions

        def score(indices: np.ndarray) -> float:
            figures = task.score([self.test[i] for i in indices], [found[i] for i in indices])
            return figures[self.metric]

        everything, name = np.arange(len(self.test)), f"test_{self.metric}"
        parts = np.array_split(everything, min(JACKKNIFE_PARTS, len(everything)))
        return {
            name: score(everything),
            f"{name}_jackknife": [score(np.delete(everything, part)) for part in parts],
        }
