"""Pre-training as a job for the loop: masked batches, parameter groups and dev losses."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from spanbert_lite.heads.sampled_softmax import VocabularySampler
from spanbert_lite.masking.collator import IGNORE, SpanMaskingCollator
from spanbert_lite.masking.spans import Sampler
from spanbert_lite.pretraining.copying import frequent_noun_hits, head_hits
from spanbert_lite.pretraining.data import Blocks, Pairs, PretrainingData
from spanbert_lite.pretraining.keeping import average_with_start, starting_weights
from spanbert_lite.pretraining.model import SpanBertForPreTraining
from spanbert_lite.pretraining.saving import restore_weights, save_model
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.report import say, warn
from spanbert_lite.text.tokenizer import structural_ids
from spanbert_lite.training.best import BestWeights
from spanbert_lite.training.devices import total
from spanbert_lite.training.job import Batch, decay_groups
from spanbert_lite.training.loop import dev_losses
from spanbert_lite.training.progress import Progress, describe

_TRAIN_STREAM, _DEV_STREAM = 1, 2  # keep these generators apart from all others


class PretrainingJob:
    def __init__(
        self,
        model: SpanBertForPreTraining,
        tokenizer: PreTrainedTokenizerBase,
        data: PretrainingData,
        settings: PretrainSettings,
        sampler: Sampler | None = None,
    ):
        self.model, self.tokenizer, self.data, self.settings = model, tokenizer, data, settings
        self.lengths = data.train.lengths
        self.identity = {**settings.identity(), "#text or the tokenizer": data.key}
        self.identity["#sampler"] = sampler and getattr(sampler, "__name__", "unnamed")
        corefbert = settings.objective == "corefbert"  # its random pieces are all equally likely
        uniform = ~np.isin(np.arange(len(data.counts)), structural_ids(tokenizer))
        self.collator = SpanMaskingCollator(
            tokenizer,
            masking=sampler or str(settings.masking),
            mask_rate=settings.mask_rate,
            unigram_counts=uniform if corefbert else data.counts,
            pad_to_multiple_of=math.gcd(8, settings.max_seq_length),
            mention_share=settings.mention_share or 0,
            per_piece=corefbert,
        )
        # A new head starts out predicting piece frequencies, which it would otherwise spend its
        # first thousand updates learning.
        self.new_heads = model.new_heads
        self.mlm_is_untrained = False
        self.head_warmup = (
            0 if settings.from_scratch or not self.new_heads else settings.head_warmup
        )
        if settings.head_warmup and not self.head_warmup:
            say("--head-warmup does nothing here: it is for new heads on a trained encoder.")
        self.log_unigram = torch.tensor(data.unigram_log_probabilities(len(model.embeddings)))
        for name in {"mlm", "sbo"}.intersection(self.new_heads):
            getattr(model, name).bias.data.copy_(self.log_unigram)
        if settings.softmax_samples:
            model.vocabulary_sampler = VocabularySampler(data.counts, settings.softmax_samples)
        is_ready = settings.keep == "best" and not self.new_heads  # an average has its own guard
        self.best = None if settings.keep == "last" else BestWeights(model, min, is_ready)
        self.start = starting_weights(model) if settings.keep == "average" else {}

        # The dev blocks and their masks are the same at every evaluation, whatever the seed.
        chosen = np.random.default_rng(0).permutation(len(data.dev))[: settings.dev_blocks]
        chosen = chosen[np.argsort(data.dev.lengths[chosen], kind="stable")]
        size = min(settings.micro_batch_size or settings.batch_size, settings.batch_size)
        self.dev_indices = np.split(chosen, range(size, len(chosen), size))
        self.dev_batches = [
            self._masked(data.dev, i, [_DEV_STREAM, 0, 0], self.collator) for i in self.dev_indices
        ]

    def batch(self, epoch: int, indices: np.ndarray) -> Batch:
        seed = [_TRAIN_STREAM, self.settings.seed, epoch]
        return self._masked(self.data.train, indices, seed, self.collator)

    def _masked(
        self,
        examples: Blocks | Pairs,
        indices: np.ndarray,
        seed: list[int],
        collator: SpanMaskingCollator,
    ) -> Batch:
        rows = [examples[index] for index in indices]
        inputs = collator(rows, [np.random.default_rng([*seed, index]) for index in indices])
        if self.model.nsp is not None:
            inputs["is_random_next"] = torch.tensor([row["is_random_next"] for row in rows])
        targets = self.model.targets(**inputs)
        counts = {name: int((target != IGNORE).sum()) for name, target in targets.items()}
        return Batch(inputs, counts, tokens=int(inputs["attention_mask"].sum()))

    def loss(self, sums: Mapping[str, Tensor], counts: Mapping[str, float]) -> Tensor:
        return self.model.combine(sums, counts)

    def parameter_groups(self) -> list[dict[str, Any]]:
        settings, groups = self.settings, []
        apart = self.model.embeddings if settings.embedding_learning_rate else None
        if apart is not None:
            group = {"params": [apart], "lr": settings.embedding_learning_rate}
            groups.append(
                group | {"weight_decay": settings.weight_decay, "delay": self.head_warmup}
            )
        for name in ["encoder", *self.model.heads]:
            rate = settings.head_learning_rate if name in self.new_heads else settings.learning_rate
            assert rate is not None
            parameters = [p for p in getattr(self.model, name).parameters() if p is not apart]
            delay = {"delay": 0 if name in self.new_heads else self.head_warmup}
            groups += [g | delay for g in decay_groups(parameters, rate, settings.weight_decay)]
        return groups

    def evaluate(self, accelerator: Accelerator) -> dict[str, float]:
        figures = self.measure(accelerator)
        if self.best:
            self.best.note(figures["mlm_loss"])
        return figures

    @torch.no_grad()
    def finish(self, accelerator: Accelerator, progress: Progress) -> dict[str, float]:
        """Put the weights that --keep asks for in the model, and give their validation figures."""
        if self.best is None:
            return {}
        self.model.load_state_dict(self.best.weights)
        best = progress.dev[self.best.index]
        kept, share = f"Kept the weights of step {best['step']:,}", 1.0
        with accelerator.autocast():
            if self.start:
                share = average_with_start(self.model, self.start, self._bert_loss(accelerator))
            figures = self.measure(accelerator)
        if share == 0:
            kept = "Training did not improve the model, so the run keeps the starting weights. "
            kept += "Try more text, or a lower --learning-rate"
            best = progress.dev[0]
        elif share < 1:
            kept = f"Kept an average: {share:.0%} of the weights of step {best['step']:,}, and "
            kept += f"{1 - share:.0%} of the starting weights"
        say(f"{kept}. Dev: {describe(figures)}")
        say(f"Before training, the dev mlm_loss was {progress.dev[0]['mlm_loss']:.3f}.")
        return figures | {"best_step": best["step"], "trained_share": share}

    def _bert_loss(self, accelerator: Accelerator) -> Callable[[], float]:
        """The dev MLM loss under BERT's own masking. The starting model is used to that, so a fall
        in this loss means that the text was new to it, and not that our masking was."""
        collator = SpanMaskingCollator(
            self.tokenizer, masking="piece", unigram_counts=self.data.counts
        )
        batches = [
            self._masked(self.data.dev, indices, [_DEV_STREAM, 1, 0], collator)
            for indices in self.dev_indices
        ]
        return lambda: dev_losses(self.model, accelerator, batches)["mlm_loss"]

    def measure(self, accelerator: Accelerator) -> dict[str, float]:
        figures = dev_losses(self.model, accelerator, self.dev_batches)
        if self.model.copy is not None:
            mine = self.dev_batches[accelerator.process_index :: accelerator.num_processes]
            hits = [head_hits(self.model, b.on(accelerator.device), self.tokenizer) for b in mine]
            sums = {"right": sum(float(h.sum()) for h in hits), "all": sum(map(len, hits))}
            if (sums := total(accelerator, sums))["all"]:
                figures["copy_accuracy"] = 100 * sums["right"] / sums["all"]
        return figures

    def baseline(self) -> dict[str, float]:
        return self._unigram_baseline() | self._copy_baseline()

    def _copy_baseline(self) -> dict[str, float]:
        if self.model.copy is None:
            return {}
        hits = [
            hit
            for indices, batch in zip(self.dev_indices, self.dev_batches, strict=True)
            for rows in [[self.data.dev[index] for index in indices]]
            for hit in frequent_noun_hits(self.collator, rows, batch.inputs)
        ]
        rule = {"frequent_noun_accuracy": 100 * float(np.mean(hits))} if hits else {}
        return {**rule, "hidden_mentions": len(hits)}

    def _unigram_baseline(self) -> dict[str, float]:
        """`unigram_loss`: what piece frequencies alone score on exactly the SBO targets."""
        if self.model.sbo is None:
            return {}
        targets = self._dev_targets("sbo")
        if len(targets) == 0:
            return {}
        loss = -self.log_unigram[targets].mean().item()
        return {"unigram_loss": loss, "sbo_targets": len(targets)}

    def _dev_targets(self, head: str) -> Tensor:
        targets = torch.cat([self.model.targets(**b.inputs)[head] for b in self.dev_batches])
        return targets[targets != IGNORE]

    def judge_new_mlm_head(self, dev_loss: float) -> None:
        """On a trained encoder, it counts as trained once it beats the tokens' frequencies."""
        if "mlm" in self.new_heads and not self.settings.from_scratch:
            by_frequency = -self.log_unigram[self._dev_targets("mlm")].mean().item()
            self.mlm_is_untrained = dev_loss >= by_frequency
        if self.mlm_is_untrained:
            warn(
                "the new MLM head is not yet better than guessing by frequency, so it does not "
                "count as trained. You can fine-tune the encoder. To fill in masks, train longer."
            )

    def save(self, folder: Path, checkpoint: bool = False) -> None:
        self.tokenizer.save_pretrained(folder)
        manifest: dict[str, Any] = {"settings": self.settings.stored(), "identity": self.identity}
        if self.mlm_is_untrained:
            manifest["mlm_is_untrained"] = True
        save_model(self.model, folder, **manifest)
        if checkpoint and self.best:
            self.best.save(folder)

    def restore(self, folder: Path) -> None:
        restore_weights(self.model, folder)
        if self.best:
            self.best.restore(folder)
