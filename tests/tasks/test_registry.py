"""The commands learn of a task only from its entry in the registry."""

import subprocess
import sys
from typing import get_args, get_type_hints

import pytest

import spanbert_lite as sl
from spanbert_lite import InputError
from spanbert_lite.cli.main import main
from spanbert_lite.tasks.registry import TASKS, task_class, task_of, task_spec
from tests.helpers import QUESTIONS, as_flags, command, written
from tests.tasks.helpers import FIT
from tests.tasks.toy.data import UtteranceReader

THINGS = ["ferry", "sea", "light", "bridge", "harbour", "tower", "island", "ship", "river", "road"]


@pytest.fixture
def toy(monkeypatch):
    """Register the task in tests/tasks/toy, as a user would with one line in `TASKS`."""
    monkeypatch.setitem(TASKS, "toy", "tests.tasks.toy.data")


def toy_file(folder, things):
    rows = [f"where is the {x},question\nhere is the {x},statement\n" for x in things]
    return written(folder, "utterance,label\n" + "".join(rows))


def test_a_new_task_gets_all_five_commands_and_learns_its_rule(toy, bert, tmp_path, capsys):
    train, dev, test = (toy_file(tmp_path, part) for part in (THINGS[:6], THINGS[6:8], THINGS[8:]))
    assert task_of(train) == "toy"  # although classify also takes a column named label
    assert command(capsys, "check", train, "--json")["labels"] == {"question": 6, "statement": 6}

    run, output = tmp_path / "run", tmp_path / "predicted.txt"
    files = {"model": bert, "train_file": train, "dev_file": dev, "output_dir": run}
    trained = command(capsys, "finetune", "toy", *as_flags(files | FIT), "--precision", "fp32")
    assert (trained["accuracy"], trained["baseline_accuracy"]) == (100, 50)

    assert command(capsys, "evaluate", "--model", run, "--input", test)["accuracy"] == 100
    examples = UtteranceReader(test).checked()
    unlabelled = written(tmp_path, "\n".join(["utterance", *(e.text for e in examples)]))
    command(capsys, "predict", "--model", run, "--input", unlabelled, "--output", output)
    assert output.read_text("utf-8") == "0\tquestion\n1\tstatement\n2\tquestion\n3\tstatement\n"
    assert command(capsys, "score", "toy", test, output)["accuracy"] == 100

    labels = sl.load(run).many(examples)
    assert [label.label for label in labels] == ["question", "statement"] * 2


def test_a_new_task_reports_its_bad_records(toy, tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["check", str(written(tmp_path, "utterance,label\n,question\n"))])
    assert "line 2, id 0: the record has no utterance" in capsys.readouterr().out


def test_a_scorer_gets_the_flags_that_it_names(toy, monkeypatch, capsys):
    def scorer(gold_file, prediction_file, negative_label=None):
        return {"negative": negative_label}

    monkeypatch.setitem(task_spec("toy").scorers, "echo", scorer)
    words = "score", "echo", "gold", "predicted", "--drop-singletons"
    assert command(capsys, *words, "--negative-label", "none") == {"negative": "none"}


@pytest.mark.parametrize("task", TASKS)
def test_the_declared_heads_are_those_of_the_settings(task):
    spec = task_spec(task)
    assert list(spec.heads) == list(get_args(get_type_hints(spec.settings)["head"]))
    assert {task_class(task, head).name for head in spec.heads} == {task}


def test_an_unknown_task_or_head_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match=r"no task 'nre'\. The tasks are: qa, relation"):
        task_spec("nre")
    with pytest.raises(InputError, match=r"no head 'cls'\. It has: tags, crf, matrix"):
        task_class("ner", "cls")


def test_check_and_score_run_without_torch(tmp_path):
    predictions = written(tmp_path, '{"skerrow-1": "five"}')
    program = (
        "import sys; from spanbert_lite.cli.main import main\n"
        "main(['check', sys.argv[1]]); main(['score', 'squad', *sys.argv[1:]])\n"
        "print({'torch', 'transformers'} & sys.modules.keys())"
    )
    words = [sys.executable, "-c", program, QUESTIONS, predictions]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", check=True)
    assert "exact_match" in done.stdout and done.stdout.endswith("set()\n")
