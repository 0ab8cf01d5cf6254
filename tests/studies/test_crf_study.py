import json

import pytest
from transformers import BertForQuestionAnswering

from spanbert_lite.cli.main import main
from spanbert_lite.studies.comparison import interval
from spanbert_lite.studies.crf import error_kind
from spanbert_lite.tasks.qa.data import Question, QuestionReader, split_by_article
from tests.helpers import QUESTIONS, as_flags, qa_row, tiny_stock


def test_articles_are_never_divided():
    parts = split_by_article(QuestionReader(QUESTIONS).checked(), {"a": 0.6, "b": 0.2, "c": 0.2})
    assert [len({q.title for q in part}) for part in parts.values()] == [12, 4, 4]
    assert sum(map(len, parts.values())) == 41


def test_stray_spaces_do_not_make_a_second_article():
    rows = [qa_row("a b", "b", id=title) | {"title": title} for title in ("Sea", " Sea ")]
    assert {question.title for question in QuestionReader(rows).checked()} == {"Sea"}


def test_kinds_of_error():
    context = "one two three four five"
    question = Question("q", "?", context, ("two three",), (4, 13))
    spans = {"right": (4, 13), "too long": (0, 13), "too short": (4, 7), "shifted": (8, 18)}
    for kind, (a, b) in (spans | {"elsewhere": (14, 18), "abstained": (0, 0)}).items():
        assert error_kind(question, context[a:b], a, b) == kind
    unanswerable = Question("q", "?", context, ())
    assert error_kind(unanswerable, "one", 0, 3) == "answered anyway"
    assert error_kind(unanswerable, "", 0, 0) == "right"


def test_the_interval_is_students():
    assert interval([1, 2, 3])["interval"] == pytest.approx([-0.484, 4.484], abs=1e-3)


def test_the_study_trains_both_heads_on_equal_terms(wordpiece, tmp_path, capsys):
    tiny_stock("bert", wordpiece, positions=384).save_pretrained(tmp_path / "model")
    wordpiece.save_pretrained(tmp_path / "model")
    flags = {"model": tmp_path / "model", "input": QUESTIONS, "output_dir": tmp_path / "study"}
    main(["crf-study", *as_flags(flags | {"seeds": 2, "epochs": 2})])
    result = json.loads(capsys.readouterr().out)
    for run in [*result["runs"]["crf"], *result["runs"]["start-end"]]:
        assert sum(run["kinds"].values()) == run["total"] == result["questions"]["report"]
        assert 100 * run["kinds"]["right"] / run["total"] == pytest.approx(run["exact_match"])
        assert len(run["train_loss"]) == len(run["tune_exact_match"]) == 2
    crf, plain = (
        json.loads((tmp_path / "study" / name / "spanbert_lite.json").read_bytes())["identity"]
        for name in ("crf-1", "start-end-1")
    )
    assert {key for key in crf if crf[key] != plain[key]} == {"head"}
    assert (crf["batch_size"], crf["overlap"], crf["warmup_steps"]) == (8, 128, 500)
    assert {file.name for file in (tmp_path / "study").glob("*.png")} == {
        "lengths.png",
        "epochs.png",
    }


def test_a_readers_head_is_left_behind_and_weak_heads_are_not_ranked(wordpiece, tmp_path, capsys):
    config = tiny_stock("bert", wordpiece, positions=384).config
    BertForQuestionAnswering(config).save_pretrained(tmp_path / "reader")
    wordpiece.save_pretrained(tmp_path / "reader")
    flags = {"model": tmp_path / "reader", "input": QUESTIONS, "output_dir": tmp_path / "study"}
    main(["crf-study", *as_flags(flags | {"seeds": 2, "epochs": 1})])
    said = capsys.readouterr().err
    assert said.count("start-end head new") == said.count("crf head new") == 2
    assert "cannot rank the heads" in said
