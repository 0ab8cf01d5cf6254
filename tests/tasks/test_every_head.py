"""What each head gets from the shared loop."""

import math

import pytest

from spanbert_lite.loading import load_task
from spanbert_lite.tasks.inference import infer
from spanbert_lite.training import loop
from spanbert_lite.training.interrupts import Stopped
from tests.helpers import SAMPLES, weights

HEADS = {
    "multi-span": ("qa", "several-answers.quoref.json"),
    "crf": ("qa", "several-answers.quoref.json"),
    "mlm": ("pronoun", "pronouns.gap.tsv"),
    "bilinear": ("doc-relation", "facts.docred.json"),
    "concat": ("verify", "claims.jsonl"),
    "kgat": ("verify", "claims.jsonl"),
}


@pytest.fixture(params=HEADS)
def train(request, tune):
    task, file = HEADS[request.param]
    return lambda *name, **more: tune(task, SAMPLES / file, *name, head=request.param, **more)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_trains_and_predicts_in_16_bits(train, device):
    run = train(precision="bf16", device=device, gradient_checkpointing=True)
    assert all(map(math.isfinite, run.metrics.values()))
    task = load_task(run.path, device, "bf16")
    examples = task.read(task.options["dev_file"], True, task.options)
    assert len(infer(task, examples, 4).predictions) == len(examples)


def test_a_dry_run_gives_estimates(train):
    assert train(dry_run=True).metrics["memory_bytes"] > 0


def test_a_resumed_run_ends_like_an_unbroken_one(train, monkeypatch):
    settings = {"max_steps": 4, "save_steps": 2, "batch_size": 4, "dropout": "always"}
    whole, save = train("whole", **settings), loop.save_checkpoint

    def save_and_stop(*arguments):
        save(*arguments)
        raise Stopped

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(loop, "save_checkpoint", save_and_stop)
        train("broken", **settings)
    a, b = weights(whole.path), weights(train("broken", resume=True, **settings).path)
    assert a.keys() == b.keys() and all(a[key].equal(b[key]) for key in a)
