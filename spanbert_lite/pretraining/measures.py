"""Judge a pre-training run: its validation scores, their baselines, and signs of trouble."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from spanbert_lite.masking.collator import IGNORE, SpanMaskingCollator
from spanbert_lite.report import InputError, counted, say, warn
from spanbert_lite.text.tokenizer import structural_ids
from spanbert_lite.training.checkpoints import recovery_advice
from spanbert_lite.training.loop import dev_losses, sum_across_processes
from spanbert_lite.training.schedule import Progress, describe

if TYPE_CHECKING:
    from spanbert_lite.pretraining.pretrain import PretrainingJob


def validation_scores(job: "PretrainingJob", accelerator: Accelerator) -> dict[str, float]:
    """The mean loss of each head and, for CorefBERT, how often the copy head is right."""
    scores = dev_losses(job.model, accelerator, job.dev_batches)
    if job.model.copy is not None:
        own = job.dev_batches[accelerator.process_index :: accelerator.num_processes]
        hits = [head_hits(job.model, batch.on(accelerator.device), job.tokenizer) for batch in own]
        sums = {"right": sum(float(h.sum()) for h in hits), "all": sum(map(len, hits))}
        sums = sum_across_processes(accelerator, sums)
        if sums["all"]:
            scores["copy_accuracy"] = 100 * sums["right"] / sums["all"]
    return scores


def baselines(job: "PretrainingJob") -> dict[str, float]:
    """Print and return what simple rules score on exactly the targets of SBO and of copying."""
    scores: dict[str, float] = {}
    targets: Any = [] if job.model.sbo is None else _dev_targets(job, "sbo")
    if len(targets):
        loss = -job.log_unigram[targets].mean().item()
        scores |= {"unigram_loss": loss, "sbo_targets": len(targets)}
        say(f"Token frequencies alone score {loss:.3f} on the SBO targets.")
    if job.model.copy is not None:
        hits: list[float] = []
        for indices, batch in zip(job.dev_indices, job.dev_batches, strict=True):
            rows = [job.data.dev[index] for index in indices]
            hits.extend(frequent_noun_hits(job.collator, rows, batch.inputs))
        if hits:
            share = scores["frequent_noun_accuracy"] = 100 * float(np.mean(hits))
            say(f"A block's most frequent noun is right for {share:.1f}% of the hidden mentions.")
        scores["hidden_mentions"] = len(hits)
    return scores


def _dev_targets(job: "PretrainingJob", head: str) -> Tensor:
    targets = torch.cat([batch.inputs["targets"][head] for batch in job.dev_batches])
    return targets[targets != IGNORE]


def report_kept_weights(
    step: float, share: float, scores: dict[str, float], progress: Progress
) -> None:
    if share == 0:
        kept = "Training did not improve the model, so the run keeps the starting weights. "
        kept += "Try more text, or a lower --learning-rate"
    elif share < 1:
        kept = f"Kept an average: {share:.0%} of the weights of step {step:,}, and "
        kept += f"{1 - share:.0%} of the starting weights"
    else:
        kept = f"Kept the weights of step {step:,}"
    say(f"{kept}. Validation: {describe(scores)}")
    say(f"Before training, the validation mlm_loss was {progress.dev[0]['mlm_loss']:.3f}.")


def check_final_loss(job: "PretrainingJob", progress: Progress, final: float) -> None:
    """Refuse a run that has diverged, and warn about one whose result is doubtful."""
    settings, losses = job.settings, [point["mlm_loss"] for point in progress.dev]
    blind = math.log(len(job.model.embeddings))  # the loss if every token is equally likely
    if final > max(losses[0], 2 * blind):  # overfitting alone does not go so far
        raise InputError(
            f"The run diverged: its validation mlm_loss ended at {final:.4g}, far above a blind "
            f"guess ({blind:.1f}). Use a --learning-rate below {settings.learning_rate:g}. "
            + recovery_advice(settings.output_dir)
        )
    if "copy" in job.model.new_heads:
        warn("no block repeated a noun, so there was nothing to copy. The rest has trained.")
    targets = sum(batch.counts["mlm"] for batch in job.dev_batches)
    if final > blind + 0.5:
        warn(
            f"the validation mlm_loss, {final:.4g}, is no better than a blind guess ({blind:.1f}). "
            "Use more text, a longer run or a lower --learning-rate, or check the starting model."
        )
    elif targets < 500:
        warn(f"validation has only {counted(targets, 'masked token')}, so its losses are rough.")
    elif final > min(losses) + 0.1 and settings.keep == "last":
        warn(
            f"the validation mlm_loss ended at {final:.2f}, above its best of {min(losses):.2f}. "
            "If the training loss kept falling, use more text or a shorter run. If not, use a "
            "lower --learning-rate."
        )


def new_mlm_head_is_untrained(job: "PretrainingJob", mlm_loss: float) -> bool:
    """A new MLM head on a trained encoder counts as trained once it beats token frequencies."""
    if "mlm" not in job.new_heads or job.settings.from_scratch:
        return False
    if mlm_loss < -job.log_unigram[_dev_targets(job, "mlm")].mean().item():
        return False
    warn(
        "the new MLM head is not yet better than guessing by frequency, so it does not "
        "count as trained. You can fine-tune the encoder. To fill in masks, train longer."
    )
    return True


def hidden_mentions(batch: Mapping[str, Tensor], mask_id: int) -> Tensor:
    """(B, N): True for a mention that is all [MASK]. Any other could be found by its spelling."""
    s, e = batch["mentions"].unbind(-1)
    j = torch.arange(batch["input_ids"].shape[1], device=s.device)
    inside = (j >= s[..., None]) & (j <= e[..., None])  # (B, N, T)
    return (s >= 0) & ~(inside & (batch["input_ids"] != mask_id)[:, None]).any(-1)


@torch.no_grad()
def head_hits(model: Any, batch: Mapping[str, Tensor], tokenizer: Any) -> np.ndarray:
    """For each hidden mention, 1 if the copy head points at a referent's first token, else 0.

    The head may choose only visible tokens. Otherwise an untrained one would choose the mention.
    """
    ids, first = batch["input_ids"], batch["mentions"][..., 0].clamp(min=0)
    states = model.encode(ids, batch["attention_mask"], batch.get("token_type_ids"))
    is_visible = ~torch.isin(ids, ids.new_tensor(structural_ids(tokenizer)))
    choice = model.copy(states, first, is_visible).argmax(-1, keepdim=True)  # (B, N, 1)
    hits = batch["referents"][:, :, 0].gather(-1, choice)[..., 0]
    return hits[hidden_mentions(batch, tokenizer.mask_token_id)].float().cpu().numpy()


def frequent_noun_hits(
    collator: SpanMaskingCollator, rows: Sequence[Mapping[str, Any]], batch: Mapping[str, Tensor]
) -> np.ndarray:
    """Like `head_hits`, for a rule that chooses the most frequent visible noun. Ties share it."""
    hidden, hits = hidden_mentions(batch, collator.tokenizer.mask_token_id), []
    for b, row in enumerate(rows):
        groups, labels = collator.noun_groups(row["input_ids"], row["nouns"]), batch["labels"][b]
        counts = [sum(int(labels[s]) == IGNORE for s, _ in group) for group in groups]
        best = [group for group, n in zip(groups, counts, strict=True) if n == max(counts)]
        for s, e in batch["mentions"][b][hidden[b]].tolist():
            hits.append(sum((s, e) in group for group in best) / len(best))
    return np.array(hits)
