"""`spanbert-lite`, noting each process's batches and gradients in the folder $WATCH.

With $STOP_AT, the last process sends itself SIGTERM as it makes that batch.
"""

import os
import signal
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from spanbert_lite.cli.main import main
from spanbert_lite.pretraining.pretrain import PretrainingJob
from spanbert_lite.tasks.finetune import FinetuningJob

RANK, seen = int(os.environ["RANK"]), {"batches": [], "counts": [], "gradients": []}
IS_LAST = int(os.environ["WORLD_SIZE"]) == RANK + 1


def watch(kind):
    original = kind.batch

    def batch(job, epoch, indices):
        made = original(job, epoch, indices)
        seen["batches"].append([(epoch, int(index)) for index in indices])
        seen["counts"].append(made.counts)
        if IS_LAST and os.environ.get("STOP_AT") == str(len(seen["batches"])):
            signal.raise_signal(signal.SIGTERM)
        return made

    kind.batch = batch


def note_gradient(optimizer, *_):
    gradients = [p.grad.flatten() for group in optimizer.param_groups for p in group["params"]]
    seen["gradients"].append(torch.cat(gradients))
    torch.save(seen, Path(os.environ["WATCH"]) / f"{RANK}.pt")


watch(PretrainingJob)
watch(FinetuningJob)
register_optimizer_step_pre_hook(note_gradient)
main()
