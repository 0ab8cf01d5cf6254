from itertools import count

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from spanbert_lite.pretraining.pretrain import PretrainingJob
from tests.helpers import tiny_stock


@pytest.fixture
def updates():
    """The gradients and rates that the optimiser is handed, at each update."""
    seen = []

    def record(optimizer, *_):
        groups = optimizer.param_groups
        gradient = torch.cat([p.grad.flatten() for group in groups for p in group["params"]])
        seen.append({"gradient": gradient, "rates": [group["lr"] for group in groups]})

    with register_optimizer_step_pre_hook(record):
        yield seen


@pytest.fixture
def no_dropout(quick, wordpiece, tmp_path):
    tiny_stock("bert", wordpiece, dropout=0.0).save_pretrained(tmp_path / "model")
    wordpiece.save_pretrained(tmp_path / "model")
    return quick | {"model": tmp_path / "model"}


@pytest.fixture
def at_batch(monkeypatch):
    """Arrange for `action(job)` to happen once, as the nth training batch is made."""

    def arrange(n, action):
        calls, original = count(1), PretrainingJob.batch

        def batch(job, *arguments):
            if next(calls) == n:
                action(job)
            return original(job, *arguments)

        monkeypatch.setattr(PretrainingJob, "batch", batch)

    return arrange
