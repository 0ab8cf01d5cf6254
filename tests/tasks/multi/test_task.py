"""Several tasks that train one span matrix."""

import pytest

import spanbert_lite as sl
from spanbert_lite.cli.main import main
from tests.helpers import QUESTIONS, as_flags, command
from tests.tasks.helpers import CHOICES, FIT, FLAT, REVIEWS


def test_one_model_learns_two_tasks_and_tries_a_third(bert, tmp_path, capsys):
    flags = as_flags(
        FIT | {"model": bert, "output_dir": tmp_path, "max_seq_length": 64, "max_steps": 300}
    )
    files = ["--train-file", FLAT, CHOICES, "--dev-file", FLAT, CHOICES, "--precision", "fp32"]
    metrics = command(capsys, "finetune", "multi", *flags, *files)
    assert min(metrics["ner_f1"], metrics["choice_accuracy"]) > 70
    given = ["evaluate", "--model", tmp_path, "--input"]
    assert command(capsys, *given, FLAT)["f1"] == pytest.approx(metrics["ner_f1"])
    assert command(capsys, *given, CHOICES)["accuracy"] == pytest.approx(metrics["choice_accuracy"])
    assert "exact_match" in command(capsys, *given, QUESTIONS)
    assert sl.load(tmp_path).labels == ["organisation", "person", "place"]


def test_a_run_of_several_tasks_keeps_their_labels_apart(bert, tmp_path, capsys):
    labels = dict.fromkeys(["organisation", "person", "place", "good", "bad"], "a thing")
    files = {"train_file": [FLAT, REVIEWS], "dev_file": [FLAT, REVIEWS]}
    given = {"model": bert, "labels": labels, "max_steps": 1, "max_seq_length": 64, **files}
    run = sl.finetune("multi", output_dir=tmp_path / "run", evaluations=1, **given)
    assert sl.load(run, task="classify", labels=labels).labels == ["good", "bad"]
    assert sl.load(run, labels=labels | {"ship": "a boat"}).labels == [*[*labels][:3], "ship"]
    assert sl.load(run, labels={"good": "praise"}).labels == ["good"]
    with pytest.raises(sl.InputError, match="--task ner"):
        sl.load(run, task="qa", labels=labels)
    note = tmp_path / "note.txt"
    note.write_text("Oda Marsh sailed to Port Halden.", encoding="utf-8")
    main(["predict", "--model", str(run.path), "--input", str(note)])
    assert "entities" in capsys.readouterr().out
