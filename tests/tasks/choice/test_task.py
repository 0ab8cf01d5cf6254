"""Multiple choice with the cls and matrix heads."""

import pytest

import spanbert_lite as sl
from spanbert_lite.tasks.choice.data import ChoiceExample
from spanbert_lite.tasks.predict import infer
from tests.tasks.helpers import CHOICES


def test_a_questions_scores_do_not_depend_on_its_batch(tune):
    rows = [
        {"context": "The sea.", "question": "What?", "options": ["a", "sea", "b"][:n], "label": 1}
        for n in (2, 3)
    ]
    task = sl.load(tune("choice", rows)).task
    examples = task.read(rows, True, {})
    assert infer(task, examples, 2).predictions[0].scores == pytest.approx(
        infer(task, examples, 1).predictions[0].scores
    )


def test_a_copy_of_the_right_option_is_no_negative(tune):
    task = sl.load(tune("choice", CHOICES, head="matrix")).task
    twice = ChoiceExample(
        id="0", context="Oda left.", question="Who?", options=("Oda", "Ilse", "Oda"), label=0
    )
    assert [f.inputs["relevant"][0] for f in task.features(twice)] == [1, 0, 1]
