import pytest

from spanbert_lite.metrics import squad


@pytest.mark.parametrize(
    ("references", "prediction", "expected"),
    [
        (["Denver Broncos", "Broncos"], "Broncos of Denver", (0, 80)),
        (["well known"], "well-known", (0, 0)),
        (["a"], "the", (100, 0)),
        (["The Salt Hall"], " salt  hall,", (100, 100)),
        (["row row boat"], "row", (0, 50)),
    ],
)
def test_version_1(references, prediction, expected):
    scores = squad.score({"q": references}, {"q": prediction})
    assert (scores["exact_match"], scores["f1"]) == pytest.approx(expected)


def test_version_2_and_its_threshold_sweep():
    gold = {"a": ["Denver Broncos"], "b": ["1943"], "c": [], "d": []}
    answers = dict(zip(gold, ["Broncos", "1943", "Paris", "Rome"], strict=True))
    null = dict(zip(gold, [-3, 2, 0.5, 4], strict=True))
    scores = squad.score(gold, {key: answers[key] if null[key] <= 1 else "" for key in gold})
    assert (scores["exact_match"], scores["f1"]) == pytest.approx((25, 41.67), abs=0.01)
    assert (scores["has_answer_f1"], scores["no_answer_f1"]) == pytest.approx((100 / 3, 50))
    assert squad.best_threshold(gold, answers, null, "exact_match") == (50, None)
    assert squad.best_threshold(gold, answers, null) == (pytest.approx(66.67, abs=0.01), -3)


def test_a_missing_prediction_scores_nothing_and_raw_em_is_strict():
    gold, predictions = {"a": ["The quay", "quay"], "b": []}, {"a": "quay"}
    assert squad.score(gold, predictions)["exact_match"] == 50
    assert squad.raw_exact_match(gold, predictions) == 0
    assert squad.raw_exact_match(gold, {"a": "The quay", "b": ""}) == 100
