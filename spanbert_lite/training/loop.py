"""The one training loop. It knows batches, sums and counts, and nothing of any task."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from spanbert_lite.report import InputError, say
from spanbert_lite.training import backups
from spanbert_lite.training.checkpoints import load_checkpoint, recovery_advice, save_checkpoint
from spanbert_lite.training.devices import (
    explaining_memory,
    set_dropout,
    total,
    training_cure,
    wait_for_everyone,
)
from spanbert_lite.training.feeding import Update, feed
from spanbert_lite.training.interrupts import Stopped, deferred_interrupt
from spanbert_lite.training.job import Batch, Job
from spanbert_lite.training.kernels import compile_layers
from spanbert_lite.training.progress import Progress, describe, progress_bar
from spanbert_lite.training.schedule import Schedule
from spanbert_lite.training.settings import TrainingSettings

SAVE_SECONDS = 15 * 60


def train(
    job: Job, settings: TrainingSettings, accelerator: Accelerator, checkpoint: Path | None = None
) -> Progress:
    """Train `job.model` in place until the budget is spent."""
    cure = training_cure(settings, settings.inputs_at_once(accelerator.num_processes))
    with explaining_memory(cure):
        return _train(job, settings, accelerator, checkpoint)


def _train(
    job: Job, settings: TrainingSettings, accelerator: Accelerator, checkpoint: Path | None
) -> Progress:
    job.model.to(accelerator.device)
    if settings.compile:
        compile_layers(job.model.encoder)
    optimizer = torch.optim.AdamW(job.parameter_groups(), fused=accelerator.device.type != "mps")
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    model, optimizer = accelerator.prepare(job.model, optimizer)
    schedule = Schedule(settings, job.lengths)
    if checkpoint:
        progress = load_checkpoint(checkpoint, job, optimizer, accelerator)
        say(f"Resuming from step {progress.step:,}.")
    else:
        progress = Progress()
        evaluate(job, accelerator, progress)

    spent = schedule.spent(progress.step, progress.seconds)
    started, saved_at = time.perf_counter() - progress.seconds, progress.seconds
    backed_up_at = saved_at if checkpoint else -math.inf  # the first checkpoint is copied at once
    sums: Counter[str] = Counter()  # training losses since they were last read
    counts: Counter[str] = Counter()
    # Sparse gradients add into these, which is faster than making a whole matrix for each lookup.
    tables = [m.weight for m in model.modules() if isinstance(m, torch.nn.Embedding) and m.sparse]
    table_gradients = [torch.zeros_like(table) for table in tables]
    updates = feed(job, schedule, accelerator, progress.step)
    with deferred_interrupt() as interrupt, progress_bar(spent) as bar, closing(updates):
        while spent < 1:
            update_started = time.perf_counter()
            for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
                shape = group.get("delay", 0), group.get("warm_up", True)
                group["lr"] = peak * schedule.rate_factor(progress.step, progress.seconds, *shape)
            seeds = np.random.SeedSequence(
                [settings.seed, progress.step, accelerator.process_index]
            )
            torch.manual_seed(int(seeds.generate_state(1)[0]))  # dropout, the same after a resume

            update = next(updates)
            set_dropout(model, settings.drops_out(update.epoch))
            for table, gradient in zip(tables, table_gradients, strict=True):
                table.grad = gradient.zero_()
            tokens = accumulate_gradients(job, model, accelerator, update, sums, counts)
            clip_gradients(accelerator, optimizer.param_groups, settings.max_grad_norm)
            optimizer.step()
            optimizer.zero_grad()

            # Every process follows the first one's clock, and all stop if one is asked to.
            now = time.perf_counter()
            clock = (now - started) * accelerator.is_main_process
            agreed = total(accelerator, {"seconds": clock, "stop": interrupt.is_set()})
            progress.step += 1
            progress.tokens += tokens
            progress.seconds = agreed["seconds"]
            progress.update_seconds += now - update_started
            before, spent = spent, schedule.spent(progress.step, progress.seconds)

            stop = agreed["stop"] and spent < 1
            time_to_log = crossed(before, spent, parts=200)
            time_to_evaluate = spent == 1 or crossed(before, spent, settings.evaluations)
            if settings.save_steps:
                time_to_save = progress.step % settings.save_steps == 0
            else:
                time_to_save = time_to_evaluate or progress.seconds > saved_at + SAVE_SECONDS

            # Reading a loss makes the CPU wait for the GPU, so it is not done at every step.
            if time_to_log or time_to_evaluate or time_to_save or stop or progress.step % 50 == 0:
                losses = mean_losses(total(accelerator, sums), counts)
                progress.update_seconds += time.perf_counter() - now  # that wait was for updates
                sums.clear()
                counts.clear()
                require_finite(losses.values(), progress, settings)
                bar.set_postfix_str(f"step {progress.step:,}  {describe(losses)}", refresh=False)
                if time_to_log:
                    progress.train.append(progress.point(losses))
            bar.update(spent - bar.n)
            if time_to_evaluate:
                require_finite(evaluate(job, accelerator, progress).values(), progress, settings)
            if time_to_save or stop or spent == 1:  # the last, as a long evaluation may follow
                weights = (p.detach().abs().max().item() for p in job.model.parameters())
                require_finite(weights, progress, settings)
                save_checkpoint(settings.output_dir, job, optimizer, accelerator, progress)
                saved_at = progress.seconds
                is_due = stop or saved_at >= backed_up_at + backups.BACKUP_SECONDS
                if is_due and spent < 1:  # the finished run is about to be copied instead
                    backups.back_up(settings)
                    backed_up_at = saved_at
            if stop:
                wait_for_everyone()  # a launcher kills the saving process once another has ended
                flag = "" if settings.resume else " with --resume (in Python, resume=True)"
                raise Stopped(
                    f"Stopped and saved at step {progress.step:,}. "
                    f"To go on, run the same again{flag}."
                )
    accelerator.unwrap_model(model, keep_fp32_wrapper=False).eval()
    return progress


def accumulate_gradients(
    job: Job,
    model: Any,
    accelerator: Accelerator,
    update: Update,
    sums: Counter[str],
    counts: Counter[str],
) -> int:
    """Backpropagate one update, add to `sums` and `counts`, and return the number of tokens.

    Micro-batches and processes hold unequal numbers of targets, so a mean of their means would
    not be the large batch's loss. Each sum is divided by the whole update's count instead.
    """
    batches, weight = update.batches, update.weight
    local: Counter[str] = Counter()
    for batch in batches:
        local.update({**batch.counts, "tokens": batch.tokens})
    update_counts = total(accelerator, {name: n * weight for name, n in local.items()})
    tokens = int(update_counts.pop("tokens"))

    for batch in batches:
        with nullcontext() if batch is batches[-1] else accelerator.no_sync(model):
            batch_sums = model(**batch.on(accelerator.device))
            loss = job.loss(batch_sums, update_counts) * weight
            accelerator.backward(loss * accelerator.num_processes)  # DDP will average gradients
        sums.update({name: batch_sums[name].detach() * weight for name in batch.counts})
    counts.update(update_counts)
    return tokens


def clip_gradients(accelerator: Accelerator, groups: list[dict[str, Any]], norm: float) -> None:
    accelerator.unscale_gradients()  # fp16's loss scale
    for name in dict.fromkeys(group.get("clip_with") for group in groups):
        together = [p for g in groups if g.get("clip_with") == name for p in g["params"]]
        torch.nn.utils.clip_grad_norm_(together, norm)


def evaluate(job: Job, accelerator: Accelerator, progress: Progress) -> dict[str, float]:
    job.model.eval()
    with torch.no_grad():
        figures = job.evaluate(accelerator)
    progress.dev.append(progress.point(figures))
    say(f"step {progress.step:>6,}  dev: {describe(figures)}")
    return figures


def dev_losses(model: Any, accelerator: Accelerator, batches: list[Batch]) -> dict[str, float]:
    """The mean of each loss term. The processes share the batches, so each counts once."""
    sums: dict[str, Any] = dict.fromkeys(batches[0].counts, 0.0)
    for batch in batches[accelerator.process_index :: accelerator.num_processes]:
        batch_sums = model(**batch.on(accelerator.device))
        sums = {name: sums[name] + batch_sums[name] for name in sums}
    counts = {name: sum(batch.counts[name] for batch in batches) for name in sums}
    return mean_losses(total(accelerator, sums), counts)


def mean_losses(sums: dict[str, float], counts: dict[str, int]) -> dict[str, float]:
    return {f"{name}_loss": sums[name] / counts[name] for name in sums if counts[name]}


def crossed(before: float, after: float, parts: int) -> bool:
    """Did the budget, cut into equal parts, pass from one into another?"""
    return int(after * parts + 1e-9) > int(before * parts + 1e-9)


def require_finite(values: Iterable[float], progress: Progress, settings: TrainingSettings) -> None:
    if not all(math.isfinite(value) for value in values):
        raise InputError(
            f"The loss is no longer finite by step {progress.step:,}, so training has stopped. "
            f"Try a --learning-rate below {settings.learning_rate:g}, a longer --warmup, or "
            f"--precision fp32. {recovery_advice(settings.output_dir)}"
        )
