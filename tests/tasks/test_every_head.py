"""What each head gets from the shared loop."""

import math

import pytest

from spanbert_lite.tasks.load import load_task
from spanbert_lite.tasks.predict import infer
from tests.helpers import SAMPLES, stopped_then_resumed, weights

HEADS = {
    "qa multi-span": "several-answers.quoref.json",
    "qa crf": "several-answers.quoref.json",
    "qa matrix": "several-answers.quoref.json",
    "pronoun mlm": "pronouns.gap.tsv",
    "doc-relation bilinear": "facts.docred.json",
    "verify concat": "claims.jsonl",
    "verify kgat": "claims.jsonl",
    "ner tags": "entities.conll",
    "ner crf": "entities.jsonl",
    "ner matrix": "entities.mrc.json",
    "classify matrix": "reviews.csv",
    "choice cls": "choices.csv",
    "choice matrix": "choices.mctest.tsv",
}


@pytest.fixture(params=HEADS)
def train(request, tune):
    (task, head), file = request.param.split(), SAMPLES / HEADS[request.param]
    return lambda *name, **more: tune(task, file, *name, head=head, **more)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_trains_and_predicts_in_16_bits(train, device):
    run = train(precision="bf16", device=device, gradient_checkpointing=True)
    assert all(map(math.isfinite, run.metrics.values()))
    assert any(name.startswith("baseline_") for name in run.metrics)
    task = load_task(run.path, device, "bf16")
    examples = task.read(SAMPLES / task.settings.dev_file, True, vars(task.settings))
    assert len(infer(task, examples, 4).predictions) == len(examples)


def test_a_dry_run_gives_estimates(train):
    assert train(dry_run=True).metrics["memory_bytes"] > 0


def test_a_resumed_run_ends_like_an_unbroken_one(train, monkeypatch):
    settings = {"max_steps": 4, "save_steps": 2, "batch_size": 4, "dropout": "always"}
    a = weights(train("whole", **settings).path)
    b = weights(stopped_then_resumed(train, monkeypatch, **settings).path)
    assert a.keys() == b.keys() and all(a[key].equal(b[key]) for key in a)
