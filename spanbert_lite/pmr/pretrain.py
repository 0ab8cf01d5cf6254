"""`pretrain --objective pmr`: train a model to find the anchors of links (PMR, §3)."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator
from torch import Tensor

from spanbert_lite.heads.span_matrix import diagonal_band, gold_cells
from spanbert_lite.metrics.labels import f1_of
from spanbert_lite.models.cards import inherited_licence, lineage, write_model_card
from spanbert_lite.models.encoders import require_length, weights_digest
from spanbert_lite.models.families import tokenizer_for
from spanbert_lite.models.folder import write_manifest
from spanbert_lite.models.hub import model_folder
from spanbert_lite.pmr.anchors import Anchors
from spanbert_lite.pmr.examples import Readings, load_readings
from spanbert_lite.pmr.model import PmrModel, target_counts
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.report import say, shown, warn
from spanbert_lite.text.tokenizer import pad_inputs
from spanbert_lite.training.best import BestWeights
from spanbert_lite.training.loop import Batch, decay_groups, mean_losses, sum_across_processes
from spanbert_lite.training.schedule import Progress

_HITS = ("inputs", "positives", "right_relevance", "right_top", "predicted", "gold", "right_spans")


def make_pmr_job(settings: PretrainSettings, files: list[Path]) -> "PmrJob":
    """Load the model, and turn the corpus's links into examples."""
    name = settings.model or ""
    model = PmrModel(model_folder(name), settings.matrix_loss)
    say(f"Model: {shown(name)}; extractor {'loaded' if model.had_head else 'new'}.")
    vocab_size = model.encoder.get_input_embeddings().num_embeddings
    tokenizer = tokenizer_for(name, vocab_size, settings.tokenizer)
    require_length(model.encoder, settings.max_seq_length)
    anchors = Anchors(files, settings)
    data = load_readings(anchors, tokenizer, settings.max_seq_length, settings.max_query_length)
    settings = settings.with_learning_rates(model.encoder.config.hidden_size)
    return PmrJob(model, tokenizer, data, settings)


class PmrJob:
    """PMR's pre-training, in the form that the loop needs: see `Job` in training/loop.py."""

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
        dev = dev[np.argsort(data.lengths[dev], kind="stable")]  # similar lengths need less padding
        size = settings.inputs_at_once(processes=1)
        parts = np.split(dev, range(size, len(dev), size))
        self.dev_batches = [self._batch(part) for part in parts]

    def batch(self, epoch: int, indices: np.ndarray) -> Batch:
        return self._batch(self.train[indices])

    def _batch(self, indices: np.ndarray) -> Batch:
        rows = [self.data[index] for index in indices]
        counts = [target_counts(row, self.model.loss) for row in rows]
        longest = self.data.lengths[indices].max()
        length = min(8 * math.ceil(longest / 8), self.settings.max_seq_length)
        return Batch.of_rows(pad_inputs(rows, self.tokenizer.pad_token_id, length), counts)

    def parameter_groups(self) -> list[dict[str, Any]]:
        settings, model, decay = self.settings, self.model, self.settings.weight_decay
        delay = 0 if model.had_head else settings.head_warmup  # the encoder waits for a new head
        rate = settings.learning_rate
        head_rate = rate if model.had_head else settings.head_learning_rate
        groups = decay_groups(model.encoder.parameters(), decay, lr=rate, delay=delay)
        return groups + decay_groups(model.extractor.parameters(), decay, lr=head_rate)

    def evaluate(self, accelerator: Accelerator) -> dict[str, float]:
        """The validation losses, and three scores.

        `answer_accuracy` is how often the highest cell of a positive example is an answer.
        `span_f1` compares all cells above 0 with the answers. `relevance_accuracy` is how often
        cell (0, 0) tells a positive example from a negative one.
        """
        terms = self.dev_batches[0].counts
        tally: Counter[str] = Counter(dict.fromkeys([*terms, *_HITS], 0))
        for batch in self.dev_batches[accelerator.process_index :: accelerator.num_processes]:
            inputs = batch.on(accelerator.device)
            result = self.model(**inputs)
            tally.update({name: result[name].item() for name in terms})
            band, relevance = result["outputs"]
            tally.update(_hits(band, relevance, inputs["answers"], inputs["relevant"][:, 0]))
        total = sum_across_processes(accelerator, tally)
        counts = {name: sum(batch.counts[name] for batch in self.dev_batches) for name in terms}
        precision = total["right_spans"] / max(total["predicted"], 1)
        recall = total["right_spans"] / max(total["gold"], 1)
        scores = mean_losses({name: total[name] for name in terms}, counts) | {
            "answer_accuracy": 100 * total["right_top"] / max(total["positives"], 1),
            "span_f1": 100 * f1_of(precision, recall),
            "relevance_accuracy": 100 * total["right_relevance"] / total["inputs"],
        }
        if self.best:
            self.best.note(scores["answer_accuracy"])
        return scores

    def finish(self, accelerator: Accelerator, progress: Progress) -> dict[str, float]:
        """Put the weights that --keep asks for in the model, and return their validation scores."""
        scores = dict(progress.dev[self.best.index if self.best else -1])
        step = scores.pop("step")
        del scores["tokens"]  # the run reports all the tokens that it read
        if self.best:
            self.model.load_state_dict(self.best.weights)
            scores["best_step"] = step
            say(
                f"Kept the weights of step {step:,}. The validation answer_accuracy is "
                f"{scores['answer_accuracy']:.1f}, and was "
                f"{progress.dev[0]['answer_accuracy']:.1f} before training."
            )
        if not scores["span_f1"]:
            hint = "--matrix-loss softmax" if self.model.loss == "bce" else "more links"
            warn(f"no validation answer has a cell above 0. Train for longer, or try {hint}.")
        return scores | {"examples": len(self.train)}

    def save(self, folder: Path) -> None:
        self.model.save(folder)
        self.tokenizer.save_pretrained(folder)
        stored = {"settings": self.settings.stored(), "identity": self.identity}
        write_manifest(folder, task="pretrain", heads=["matrix"], **stored)
        summary = "A reader pre-trained on links, as PMR. Open it with `spanbert_lite.load`."
        write_model_card(folder, summary, *self.origin)


def _hits(band: Tensor, relevance: Tensor, answers: Tensor, relevant: Tensor) -> dict[str, int]:
    """What `evaluate` counts in one batch. `band` (B, T, width) scores each short span."""
    B, T, width = band.shape
    gold = diagonal_band(gold_cells(answers.unflatten(1, (-1, 2)), T).float(), width).flatten(1) > 0
    scores = band.flatten(1)  # (B, T·width)
    return {
        "inputs": B,
        "positives": int(relevant.sum()),
        "right_relevance": int(((relevance > 0) == (relevant > 0)).sum()),
        "right_top": int(gold.gather(1, scores.argmax(1, keepdim=True)).sum()),
        "predicted": int((scores > 0).sum()),
        "gold": int((answers[:, ::2] > 0).sum()),
        "right_spans": int(((scores > 0) & gold).sum()),
    }
