"""What every object that `sl.load` returns for a task can do."""

from dataclasses import asdict, is_dataclass

import pytest

import spanbert_lite as sl
from spanbert_lite.formats.labels import labels_of
from spanbert_lite.tasks.registry import task_spec
from tests.helpers import SAMPLES
from tests.stored.make import HEADS
from tests.tasks.helpers import EVERY_HEAD

TEXTS = ["Oda met Ilse, and she smiled.", "In the old harbour Ilse paid Oda, as she owed it."]
ARGUMENTS = {  # of one call, for a text
    "qa": lambda text: ("Who?", text),
    "relation": lambda text: (text, "Oda", "Ilse", "PERSON", "PERSON"),
    "classify": lambda text: (text,),
    "coref": lambda text: (text,),
    "pronoun": lambda text: (text, "she", ["Oda", "Ilse"]),
    "doc-relation": lambda text: (text, ["Oda", "Ilse"]),
    "verify": lambda text: ("Oda met Ilse.", [text]),
    "ner": lambda text: (text,),
    "choice": lambda text: ("Who?", text, ["Oda", "Ilse"]),
}
LABELLED = {"relation", "classify", "doc-relation", "verify", "ner"}


def flattened(result):
    """All the strings and numbers of a result, in one list."""
    if is_dataclass(result):
        return flattened(asdict(result))
    if isinstance(result, dict):
        return flattened(list(result.items()))
    if isinstance(result, list | tuple):
        return [value for item in result for value in flattened(item)]
    return [result]


@pytest.fixture
def load(tune):
    return lambda task, head: sl.load(tune(task, SAMPLES / HEADS[task][0], head=head, max_steps=1))


@pytest.mark.parametrize(("task", "head"), EVERY_HEAD)
def test_many_labels_and_threshold(load, task, head):
    predictor, rule = load(task, head), task_spec(task).threshold
    calls = [ARGUMENTS[task](text) for text in TEXTS]
    singly = [predictor(*call) for call in calls]
    assert flattened(predictor.many(calls)) == pytest.approx(flattened(singly), abs=1e-4)
    with pytest.raises(sl.InputError, match="Input 1 is not"):
        predictor.many([calls[0], ()])
    with pytest.raises(sl.InputError, match="takes a list of inputs"):
        predictor.many(TEXTS[0])

    if task in LABELLED:
        examples = task_spec(task).open(SAMPLES / HEADS[task][0], {}).checked()
        assert set(predictor.labels) == {name for e in examples for name in labels_of(e)}
    else:
        assert predictor.labels == []

    if rule is None or rule.head not in (None, head):
        assert predictor.threshold is None
        with pytest.raises(sl.InputError, match="has no threshold"):
            predictor.threshold = 0.5
    else:
        with pytest.raises(sl.InputError, match="must be a number"):
            predictor.threshold = "high"


@pytest.mark.parametrize(
    ("task", "head", "lenient", "strict"),
    [
        ("qa", "start-end", 1e6, -1e6),
        ("pronoun", "mlm", -1e6, 0),
        ("doc-relation", "bilinear", 0, 1),
        ("ner", "matrix", -1e6, 1e6),
    ],
)
def test_the_threshold_decides_whether_there_is_an_answer(load, task, head, lenient, strict):
    predictor = load(task, head)
    for threshold in (lenient, strict):
        predictor.threshold = threshold
        result = predictor(*ARGUMENTS[task](TEXTS[0]))
        answer = result.candidate if task == "pronoun" else result
        assert predictor.threshold == threshold and bool(answer) == (threshold == lenient)
