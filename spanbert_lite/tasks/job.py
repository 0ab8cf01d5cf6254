"""Any task as a job for the loop. It remembers the weights that did best on dev examples."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor

from spanbert_lite.models.cards import write_model_card
from spanbert_lite.models.encoders import weights_digest
from spanbert_lite.report import InputError, counted, say, warn
from spanbert_lite.tasks.inference import infer
from spanbert_lite.tasks.settings import FinetuneSettings
from spanbert_lite.tasks.task import Task
from spanbert_lite.training.best import BestWeights, copy_of, move_between
from spanbert_lite.training.devices import total
from spanbert_lite.training.job import Batch, sum_of_means
from spanbert_lite.training.loop import mean_losses
from spanbert_lite.training.runs import write_manifest

_LOWER_IS_BETTER = ("_loss", "_error")
SLACK, LABEL_SLACK = 0.5, 5  # points below the best dev score, and below one label's F1


def _is_about_labels(name: str) -> bool:
    return name == "macro_f1" or name.startswith("f1_")


class FinetuningJob:
    def __init__(
        self,
        task: Task,
        train: Sequence[Any],
        dev: Sequence[Any],
        settings: FinetuneSettings,
        origin: tuple[str, str | None],  # the starting model's lineage and licence
        had_head: bool,
    ):
        self.task, self.model, self.dev = task, task.model, dev
        self.settings, self.origin = settings, origin
        self.metric = task.main_metric(train, task.options)
        self.features = [f for e in train for f in task.features(e) if any(f.counts.values())]
        if not self.features:
            raise InputError("No training example has a usable label. Run `spanbert-lite check`.")
        rng = np.random.default_rng(0)
        seen = (task.for_training(feature, rng) for feature in self.features)
        pad_id = task.tokenizer.pad_token_id
        self.lengths = np.array([np.sum(f.inputs["input_ids"] != pad_id) for f in seen])
        say(f"Training: {counted(len(train), 'example')}, {counted(len(self.features), 'input')}.")
        if len(self.features) > len(train):
            say("One example can give several inputs, such as the windows of a long text.")
        chosen = np.random.default_rng(0).permutation(len(dev))[: settings.dev_examples]
        self.dev_sample = [dev[index] for index in sorted(chosen)]
        say(f"Dev: {counted(len(dev), 'example')}, {len(chosen):,} measured during the run.")

        self.identity = settings.identity()
        pieces = ascii(sorted(task.tokenizer.get_vocab().items())).encode()
        self.identity["#vocabulary"] = hashlib.sha256(pieces).hexdigest()[:32]
        self.identity["#starting model"] = weights_digest(self.model.encoder)
        self.best = BestWeights(self.model, max, start_competes=had_head)
        self.unpractised = task.unpractised(train, dev) if had_head else []
        self.start = self.best.weights if self.unpractised else {}

    def batch(self, epoch: int, indices: np.ndarray) -> Batch:
        rngs = (np.random.default_rng([self.settings.seed, epoch, index]) for index in indices)
        chosen = (self.features[index] for index in indices)
        return self.task.collate(list(map(self.task.for_training, chosen, rngs)))

    def loss(self, sums: Mapping[str, Tensor], counts: Mapping[str, float]) -> Tensor:
        return sum_of_means(sums, counts)

    def parameter_groups(self) -> list[dict[str, Any]]:
        rate = self.settings.learning_rate
        assert rate is not None
        return self.task.parameter_groups(rate, self.settings.weight_decay)

    def evaluate(self, accelerator: Accelerator) -> dict[str, float]:
        figures = self.measure(self.dev_sample, accelerator)
        if self.metric not in figures or self.metric.endswith(_LOWER_IS_BETTER):
            scores = ", ".join(name for name in figures if not name.endswith(_LOWER_IS_BETTER))
            self.settings.refuse("select_by", f"one of {scores}")
        self.best.note(figures[self.metric])
        wanted = (*self.task.shown_metrics, self.metric)
        return {k: v for k, v in figures.items() if k.endswith(_LOWER_IS_BETTER) or k in wanted}

    def measure(
        self, examples: Sequence[Any], accelerator: Accelerator, calibrate: bool = True
    ) -> dict[str, float]:
        """Tune any threshold on these examples, and score them. The processes share the work."""
        shares = np.array_split(np.arange(len(examples)), accelerator.num_processes)
        mine = [examples[index] for index in shares[accelerator.process_index]]
        result = infer(self.task, mine, self.settings.micro_batch_size or self.settings.batch_size)
        predictions = gather_object(result.predictions)
        sums, counts = (
            total(accelerator, {name: numbers[name] for name in self.features[0].counts})
            for numbers in (result.sums, result.counts)
        )
        if calibrate:
            self.task.calibrate(examples, predictions)
        return {**mean_losses(sums, counts), **self.task.score(examples, predictions)}

    def finish(self, accelerator: Accelerator) -> dict[str, float]:
        """Go back to the best weights, then calibrate and score them on every dev example."""
        self.model.load_state_dict(self.best.weights)
        self.best.weights = {}
        kept = {}
        with accelerator.autocast():
            if self.start and self.best.index:
                kept["trained_share"] = self._stay_near_the_start(accelerator)
            self.task.finish()
            return self.measure(self.dev, accelerator) | kept

    def _stay_near_the_start(self, accelerator: Accelerator) -> float:
        """Keep only as much of the training as the dev score needs, and return that share.

        Further steps in the same direction would mostly erase what the new examples never show.
        """
        trained, best = copy_of(self.model), self.measure(self.dev_sample, accelerator)
        needed = {name: best[name] - LABEL_SLACK for name in best if _is_about_labels(name)}
        needed[self.metric] = best[self.metric] - SLACK
        for tenths in range(11):
            share = tenths / 10
            move_between(self.model, self.start, trained, share)
            figures = self.measure(self.dev_sample, accelerator)
            if all(figures.get(name, 0) >= score for name, score in needed.items()):
                break
        warn(
            f"the files have few or no examples of {self.unpractised[0]}, which the model knew. To "
            f"forget less of it, the run keeps only what the dev score needs: {share:.0%} of the "
            "change in the weights. To forget none, add earlier examples to both files."
        )
        return share

    def save(self, folder: Path, checkpoint: bool = False) -> None:
        self.task.save_model(folder)
        self.task.tokenizer.save_pretrained(folder)
        write_manifest(
            folder,
            task=self.task.name,
            heads=[self.task.options["head"]],
            learned=self.task.learned,
            settings=self.settings.stored(),
            identity=self.identity,
        )
        summary = (
            f"An encoder fine-tuned for `{self.task.name}` with spanbert-lite, with a "
            f"{self.task.options['head']} head. Open it with `spanbert_lite.load`."
        )
        write_model_card(folder, summary, *self.origin)
        if checkpoint:
            self.best.save(folder)

    def restore(self, folder: Path) -> None:
        self.task.load_model(folder)
        self.model.load_state_dict(self.task.model.state_dict())
        self.task.model = self.model  # the optimiser holds this one's parameters
        self.best.restore(folder)
