"""PMR's pre-training as a job for the loop."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from spanbert_lite.heads.span_matrix import diagonal_band, gold_cells
from spanbert_lite.metrics.labels import f1_of
from spanbert_lite.models.cards import inherited_licence, lineage, write_model_card
from spanbert_lite.models.encoders import weights_digest
from spanbert_lite.models.hub import model_folder
from spanbert_lite.pmr.data import Readings
from spanbert_lite.pmr.model import PmrModel, target_counts
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.report import say
from spanbert_lite.training.best import BestWeights
from spanbert_lite.training.devices import total
from spanbert_lite.training.job import Batch, decay_groups, padded_batch, sum_of_means
from spanbert_lite.training.loop import mean_losses
from spanbert_lite.training.progress import Progress
from spanbert_lite.training.runs import write_manifest


class PmrJob:
    def __init__(self, model: PmrModel, tokenizer: Any, data: Readings, settings: PretrainSettings):
        self.model, self.tokenizer, self.data, self.settings = model, tokenizer, data, settings
        self.train, dev = np.flatnonzero(~data.is_dev), np.flatnonzero(data.is_dev)
        self.lengths = data.lengths[self.train]
        self.identity = {**settings.identity(), "#text or the tokenizer": data.key}
        self.identity["#starting model"] = weights_digest(model.encoder)
        name = str(settings.model)
        start = model_folder(name)
        self.origin = lineage(name, start), inherited_licence(name, start)
        self.best = BestWeights(model, max, model.had_head) if settings.keep == "best" else None

        dev = np.random.default_rng(0).permutation(dev)[: settings.dev_blocks]
        dev, size = dev[np.argsort(data.lengths[dev], kind="stable")], settings.inputs_at_once(1)
        self.dev_batches = [
            self._batch(part) for part in np.split(dev, range(size, len(dev), size))
        ]

    def batch(self, epoch: int, indices: np.ndarray) -> Batch:
        return self._batch(self.train[indices])

    def _batch(self, indices: np.ndarray) -> Batch:
        rows = [self.data[index] for index in indices]
        counts = [target_counts(row, self.model.loss) for row in rows]
        length = min(
            8 * math.ceil(self.data.lengths[indices].max() / 8), self.settings.max_seq_length
        )
        return padded_batch(rows, counts, self.tokenizer.pad_token_id, length)

    def loss(self, sums: Mapping[str, Tensor], counts: Mapping[str, float]) -> Tensor:
        return sum_of_means(sums, counts)

    def parameter_groups(self) -> list[dict[str, Any]]:
        settings, is_new = self.settings, not self.model.had_head
        rate, head_rate, decay = (
            settings.learning_rate,
            settings.head_learning_rate,
            settings.weight_decay,
        )
        assert rate is not None and head_rate is not None
        encoder = decay_groups(self.model.encoder.parameters(), rate, decay)
        return [
            *(group | {"delay": settings.head_warmup * is_new} for group in encoder),
            *decay_groups(self.model.extractor.parameters(), head_rate if is_new else rate, decay),
        ]

    def evaluate(self, accelerator: Accelerator) -> dict[str, float]:
        """`answer_accuracy`: in a positive, the best cell is an answer. `span_f1`: of all cells
        above 0. `relevance_accuracy`: cell (0, 0) tells a positive from a negative."""
        terms = self.dev_batches[0].counts
        tally: Counter[str] = Counter(dict.fromkeys([*terms, *_TALLIED], 0))
        for batch in self.dev_batches[accelerator.process_index :: accelerator.num_processes]:
            inputs = batch.on(accelerator.device)
            returned = self.model(**inputs)
            tally.update({name: returned[name].item() for name in terms})
            band, relevance = returned["outputs"]
            tally.update(_hits(band, relevance, inputs["answers"], inputs["relevant"][:, 0]))
        n = total(accelerator, tally)
        counts = {name: sum(batch.counts[name] for batch in self.dev_batches) for name in terms}
        figures = mean_losses({name: n[name] for name in terms}, counts) | {
            "answer_accuracy": 100 * n["best"] / max(n["positives"], 1),
            "span_f1": 100 * f1_of(n["right"] / max(n["found"], 1), n["right"] / max(n["gold"], 1)),
            "relevance_accuracy": 100 * n["judged"] / n["inputs"],
        }
        if self.best:
            self.best.note(figures["answer_accuracy"])
        return figures

    def finish(self, progress: Progress) -> dict[str, float]:
        """Put the weights that --keep asks for in the model, and give their dev figures."""
        if self.best is None:
            return {}
        self.model.load_state_dict(self.best.weights)
        figures = dict(progress.dev[self.best.index])
        step, before = figures.pop("step"), progress.dev[0]["answer_accuracy"]
        del figures["tokens"]  # the run reports all that it read
        say(
            f"Kept the weights of step {step:,}. The dev answer_accuracy is "
            f"{figures['answer_accuracy']:.1f}, and was {before:.1f} before training."
        )
        return figures | {"best_step": step}

    def save(self, folder: Path, checkpoint: bool = False) -> None:
        self.model.save(folder)
        self.tokenizer.save_pretrained(folder)
        stored = {"settings": self.settings.stored(), "identity": self.identity}
        write_manifest(folder, task="pretrain", heads=["matrix"], **stored)
        summary = "A reader pre-trained on links, as PMR. Open it with `spanbert_lite.load`."
        write_model_card(folder, summary, *self.origin)
        if checkpoint and self.best:
            self.best.save(folder)

    def restore(self, folder: Path) -> None:
        self.model.load_state_dict(PmrModel(folder, self.model.loss).state_dict())
        if self.best:
            self.best.restore(folder)


_TALLIED = ("inputs", "positives", "judged", "best", "found", "gold", "right")


def _hits(band: Tensor, relevance: Tensor, answers: Tensor, relevant: Tensor) -> dict[str, int]:
    _, T, width = band.shape
    gold = diagonal_band(gold_cells(answers.unflatten(1, (-1, 2)), T).float(), width).flatten(1) > 0
    scores = band.flatten(1)  # (B, T·width)
    best = gold.gather(1, scores.argmax(1, keepdim=True))
    judged, found = (relevance > 0) == (relevant > 0), scores > 0
    marks = (
        torch.ones_like(judged),
        relevant,
        judged,
        best,
        found,
        answers[:, ::2] > 0,
        found & gold,
    )
    return {name: int(mark.sum()) for name, mark in zip(_TALLIED, marks, strict=True)}
