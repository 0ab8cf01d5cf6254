"""Fine-tuning on few examples: enough updates, and a trivial baseline beside the score."""

import json

import pytest

import spanbert_lite as sl
from spanbert_lite.tasks import settings
from spanbert_lite.tasks.load import load_task
from spanbert_lite.tasks.ner.data import NerReader
from tests.helpers import ARTICLES, SAMPLES, command, qa_row, stopped_then_resumed, written

ENTITIES = SAMPLES / "entities.conll"


@pytest.fixture
def floor(monkeypatch):
    monkeypatch.setattr(settings, "MIN_STEPS", 9)


@pytest.mark.parametrize(
    ("budget", "steps"),
    [({}, 9), ({"epochs": 1}, 2), ({"min_steps": 7}, 7), ({"batch_size": 4}, 18)],
)
def test_the_floor_applies_only_when_no_budget_is_given(tune, floor, budget, steps):
    assert tune("ner", ENTITIES, max_steps=None, **budget).metrics["steps"] == steps


def test_a_run_that_began_without_the_floor_ends_without_it(tune, monkeypatch):
    def train(name, resume=False):
        with monkeypatch.context() as patch:
            if not resume:
                patch.setattr(settings.FinetuneSettings, "recipe_defaults", lambda _: {})
            return tune("ner", ENTITIES, name, max_steps=None, save_steps=2, resume=resume)

    assert stopped_then_resumed(train, monkeypatch).metrics["steps"] == 6


def test_a_comparison_keeps_one_budget_when_the_floor_changes(bert, floor, tmp_path, monkeypatch):
    plan = {"pretrain": {"evaluations": 1, "max_seq_length": 32}, "rows": {"a": {}}}
    plan["finetune"] = {"max_seq_length": 64, "evaluations": 1}
    flags = {"corpus": ARTICLES, "model": bert, "max_tokens": 100, "plan": plan, "task": "ner"}
    flags |= {"train_file": ENTITIES, "dev_file": ENTITIES, "output_dir": tmp_path}
    sl.compare(**flags, seeds=2)
    monkeypatch.setattr(settings, "MIN_STEPS", 12)
    sl.compare(**flags, seeds=3)
    assert sl.Run.open(tmp_path / "a/seed-2/ner/run").metrics["steps"] == 9


def test_a_constant_predictor_is_shown_for_what_it_is(tune, tmp_path, capsys):
    rows = "".join(f"text {k},{'rare' if k == 0 else 'usual'}\n" for k in range(25))
    (file := tmp_path / "rare.csv").write_text("text,label\n" + rows, encoding="utf-8")
    run = tune("classify", file, max_steps=10, learning_rate=1e-2)
    assert run.metrics["accuracy"] == run.metrics["baseline_accuracy"] == 96
    assert "in training, gets 96.0. The model is no better than that." in capsys.readouterr().err
    assert (
        command(capsys, "evaluate", "--model", run.path, "--input", file)["baseline_accuracy"] == 96
    )


def test_the_dictionary_takes_the_longest_match(tune, tmp_path, capsys):
    train = written(tmp_path, "New\tB-LOC\nYork\tI-LOC\n\nYork\tB-PER\nleft\tO\n")
    test = written(tmp_path, "in\tO\nNew\tB-LOC\nYork\tI-LOC\n\nin\tO\nOslo\tB-LOC\n")
    run = tune("ner", train, dev_file=NerReader(test).checked())
    assert run.metrics["baseline_f1"] == pytest.approx(200 / 3)  # precision 1, recall 1/2
    given = "evaluate", "--model", run.path, "--input", test
    figures, said = command(capsys, *given, errors=True)
    assert "baseline_f1" not in figures and "add --train-file" in said
    assert command(capsys, *given, "--train-file", train)["baseline_f1"] == pytest.approx(200 / 3)


@pytest.mark.parametrize(
    ("answers", "rule", "f1"),
    [(["Oda", "Oda", "", "boat"], "name", 50), (["Oda", "", "", ""], "no answer", 75)],
)
def test_a_reader_meets_the_better_of_two_rules(tune, tmp_path, answers, rule, f1):
    context = "Then Oda met Ilse, and Oda took the boat."
    rows = [qa_row(context, answer, id=str(k)) for k, answer in enumerate(answers)]
    file = written(tmp_path, "\n".join(map(json.dumps, rows)))
    task = load_task(tune("qa", file).path, "cpu", "fp32")
    baseline = task.baseline([], task.read(file, True, {}))
    assert rule in baseline.rule and baseline.scores["f1"] == f1
