"""Question answering with the matrix head."""

import pytest

from spanbert_lite.tasks.load import new_task
from spanbert_lite.tasks.qa.data import QuestionReader
from tests.helpers import qa_row
from tests.tasks.helpers import perfect_bands


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_matrix_answer_is_found_in_any_window_and_widened_to_words(family_folder, family):
    task = new_task(
        "qa", family_folder(family), {"head": "matrix", "max_seq_length": 48, "doc_stride": 16}, {}
    )
    for context in [
        "Zqxj rowed. " + "The sea is cold. " * 30,
        "The sea is cold. " * 30 + "So Zqxj rowed.",
    ]:
        [question] = QuestionReader([qa_row(context, "qx")]).checked()
        features = task.features(question)
        [(a, b)] = task.decode(question, features, perfect_bands(features)).answer
        assert context[a:b] == "Zqxj"
