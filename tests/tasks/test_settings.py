"""The settings that fine-tuning tasks share."""

from dataclasses import FrozenInstanceError

import pytest

from spanbert_lite import InputError
from spanbert_lite.settings import flag
from spanbert_lite.tasks.registry import TASKS, task_settings
from tests.tasks.helpers import FLAT

PATHS = {"model": "m", "train_file": "t", "dev_file": "d", "output_dir": "o"}
VALUES = {
    "labels": "labels.txt",
    "max_query_length": 7,
    "max_answer_length": 7,
    "matrix_loss": "bce",
    "max_answers": 7,
}
HEAD_FLAGS = [(task, name) for task in TASKS for name in task_settings(task).ONLY_FOR_HEADS]


@pytest.mark.parametrize("task", TASKS)
def test_settings_are_frozen(task):
    with pytest.raises(FrozenInstanceError):
        task_settings(task).for_inference({}).seed = 1


@pytest.mark.parametrize(("task", "name"), HEAD_FLAGS)
def test_a_flag_that_the_head_does_not_use_is_refused_unless_resuming(task, name):
    settings_class, keywords = task_settings(task), PATHS | {name: VALUES[name]}
    head = settings_class.ONLY_FOR_HEADS[name][0]
    with pytest.raises(InputError, match=f"Only --head {head} uses {flag(name)}"):
        settings_class.from_keywords(keywords)
    for more in ({"head": head}, {"resume": True}):
        assert getattr(settings_class.from_keywords(keywords | more), name) is not None


@pytest.mark.parametrize("task", ["qa", "ner", "classify"])
def test_a_preset_may_set_a_flag_that_the_chosen_head_does_not_use(task):
    settings_class = task_settings(task)
    settings = settings_class.from_keywords(PATHS | {"preset": "pmr", "head": settings_class.head})
    preset = settings_class.PRESETS["pmr"]
    unused = {name: preset[name] for name in settings_class.ONLY_FOR_HEADS if name in preset}
    assert settings.head != "matrix"
    assert unused and unused == {name: getattr(settings, name) for name in unused}


def test_min_steps_lengthens_a_short_run(tune):
    assert tune("ner", FLAT, max_steps=None, epochs=1, min_steps=5).metrics["steps"] == 5
