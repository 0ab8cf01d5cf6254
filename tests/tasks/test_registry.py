"""The commands learn of a task only from its entry in the registry."""

import subprocess
import sys
from typing import get_args, get_type_hints

import pytest

from spanbert_lite import InputError
from spanbert_lite.cli.main import main
from spanbert_lite.tasks.registry import TASKS, task_class, task_of, task_spec
from tests.helpers import QUESTIONS, command, written

TOY_TASK = """
from dataclasses import dataclass

from spanbert_lite.formats.predictions import read_predicted_labels
from spanbert_lite.formats.records import DatasetReader, required_text
from spanbert_lite.tasks.settings import FinetuneSettings
from spanbert_lite.tasks.spec import TaskSpec


@dataclass(frozen=True)
class Riddle:
    id: str
    text: str
    label: str | None
    place: str


class RiddleReader(DatasetReader):
    example_type = Riddle

    def parse(self, record):
        text = required_text(record.fields, "riddle")
        return Riddle(record.id, text, record.fields.get("label"), self.place(record))


def score_files(gold_file, prediction_file, negative_label=None):
    riddles = RiddleReader(gold_file).checked()
    labels = read_predicted_labels(prediction_file, riddles)
    return {"solved": sum(r.label == y != negative_label for r, y in zip(riddles, labels))}


TASK = TaskSpec(
    settings=FinetuneSettings,
    heads={},
    reader=RiddleReader,
    has_fields=lambda names, lines: "riddle" in names,
    scorers={"solved": score_files},
)
"""


@pytest.fixture
def riddles(tmp_path, monkeypatch):
    (tmp_path / "riddle_task.py").write_text(TOY_TASK, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(TASKS, "riddle", "riddle_task")
    return written(tmp_path, "riddle,label\nIt has keys.,piano\nIt has hands.,clock\n")


def test_a_new_task_is_recognised_and_checked(riddles, tmp_path, capsys):
    assert task_of(riddles) == "riddle"  # although classify also takes a column named label
    found = command(capsys, "check", riddles, "--json", "--task", "riddle")
    assert (found["records"], found["labels"]) == (2, {"piano": 1, "clock": 1})
    with pytest.raises(SystemExit, match="1"):
        main(["check", str(written(tmp_path, "riddle,label\n,piano\n"))])
    assert "line 2, id 0: the record has no riddle" in capsys.readouterr().out


def test_a_new_task_brings_its_metric_and_gets_the_flags_that_it_names(riddles, tmp_path, capsys):
    words = "score", "solved", riddles, written(tmp_path, "piano\nClock\n")
    assert command(capsys, *words) == {"solved": 2}
    assert command(capsys, *words, "--negative-label", "piano") == {"solved": 1}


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
