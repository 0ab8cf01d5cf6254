"""A learner's answers are saved, and later lessons use them."""

import ast
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from spanbert_lite import InputError
from spanbert_lite.course import lesson as lesson_module
from spanbert_lite.course import mine
from spanbert_lite.course.mine import my, references
from spanbert_lite.masking.spans import merge_spans
from tests.course.notebooks import checked

pytestmark = pytest.mark.usefixtures("no_answers")
MEAN_LOSS = """
from math import log as ln
SIGN = [-1]
def one(p):
    return SIGN[0] * ln(p)  # my own comment
def mean_loss(probabilities):
    return np.mean([one(p) for p in probabilities])
lesson.check(mean_loss)
"""


def in_a_new_kernel(name):
    my.__init__()
    return checked(f"my.{name}")


def test_an_answer_is_saved_with_all_that_it_needs(no_answers):
    assert "reference mean_loss, because lesson 01" in in_a_new_kernel("mean_loss")
    assert "passed. It is saved in" in checked(MEAN_LOSS, np=np)
    file = no_answers / "mean_loss.py"
    assert "# my own comment" in file.read_text("utf-8")
    assert runpy.run_path(file)["mean_loss"]([1 / np.e]) == pytest.approx(1)
    assert in_a_new_kernel("mean_loss") == "Using your mean_loss.\n"


def test_a_stub_or_a_wrong_answer_does_not_replace_it(no_answers):
    checked(MEAN_LOSS, np=np)
    saved = (no_answers / "mean_loss.py").read_bytes()
    assert "saved earlier is still" in checked(MEAN_LOSS.replace("-1", "1"), np=np)
    assert (no_answers / "mean_loss.py").read_bytes() == saved


@pytest.mark.parametrize("edit", ["def mean_loss(p): return 0", "def mean_loss(", ""])
def test_a_stale_answer_gives_way_to_the_reference(no_answers, edit):
    checked(MEAN_LOSS, np=np)
    (no_answers / "mean_loss.py").write_text(edit, encoding="utf-8")
    assert "no longer passes" in in_a_new_kernel("mean_loss")
    assert my.mean_loss([1 / np.e]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return merge_spans(spans)", "does the work for you"),
        ("return helper(spans)", "does the work for you"),
        ("import spanbert_lite.masking.spans as s; return s.merge_spans(spans)", "work for you"),
        ("return my.merge(spans)", "only earlier exercises"),
        ("return known[str(spans)]", "notebook's variable `known`"),
    ],
)
def test_an_answer_must_be_the_learners_own(no_answers, body, words):
    cell = (
        f"def helper(x): return merge_spans(x)\ndef merge(spans):\n    {body}\nlesson.check(merge)"
    )
    assert words in checked(cell, merge_spans=merge_spans, known=np.zeros(3))
    assert not no_answers.exists()


def test_an_earlier_exercise_may_be_named_without_my(no_answers):
    source = references()["BagOfWords"][1].replace("my.", "") + "lesson.check(BagOfWords)"
    assert "passed" in checked(source, nn=torch.nn, masked_mean=None)
    assert "my.masked_mean(" in (no_answers / "BagOfWords.py").read_text("utf-8")


def test_loading_an_answer_leaves_the_cells_random_numbers_alone():
    checked(
        references()["MlmHead"][1] + "lesson.check(MlmHead)",
        torch=torch,
        nn=torch.nn,
        F=torch.nn.functional,
    )
    before = torch.get_rng_state()
    with torch.no_grad():
        assert in_a_new_kernel("MlmHead") == "Using your MlmHead.\n"
    assert torch.get_rng_state().equal(before)


def test_on_colab_answers_go_to_drive_and_outlive_the_machine(no_answers, tmp_path, monkeypatch):
    colab = SimpleNamespace(drive=SimpleNamespace(mount=lambda _: None))
    monkeypatch.setitem(sys.modules, "google.colab", colab)
    monkeypatch.setattr(lesson_module, "DRIVE", tmp_path / "drive")
    assert "Colab will erase" in checked(MEAN_LOSS + "lesson.use_drive()", np=np)
    (no_answers / "mean_loss.py").unlink()
    my.__init__()
    assert checked("lesson.use_drive(); my.mean_loss") == "Using your mean_loss.\n"


def test_the_core_has_the_learner_write_the_model_and_its_loops():
    trees = {name: ast.parse(source).body[0] for name, (_, source) in references().items()}
    assert sum(isinstance(tree, ast.ClassDef) for tree in trees.values()) >= 6
    assert sum("optimizer.step()" in ast.unparse(tree) for tree in trees.values()) >= 2


def test_a_function_that_is_no_exercise_is_refused():
    with pytest.raises(InputError, match="no exercise named 'mean_los'"):
        checked("def mean_los(p): ...\nlesson.check(mean_los)")


def test_an_endless_loop_is_stopped(monkeypatch):
    monkeypatch.setattr(mine, "CHECK_SECONDS", 0.2)
    cell = "def mean_loss(p):\n    while True:\n        pass\nlesson.check(mean_loss)"
    assert "Does every loop end?" in checked(cell)
