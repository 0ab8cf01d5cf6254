import pytest

from spanbert_lite import InputError
from spanbert_lite.course.project import (
    baseline_spans,
    draw_leads,
    read_project,
    run_name,
    usable_questions,
)
from spanbert_lite.tasks.qa.data import Question

ROWS = "Who?,Oda rowed.,Oda\n,Oda rowed.,Oda\nWhy?,Oda rowed.,fog\nWhen?,Oda rowed.,\n"


def test_only_what_check_rejects_is_left_out(tmp_path):
    (path := tmp_path / "mine.csv").write_text(f"question,context,answer\n{ROWS}", encoding="utf-8")
    usable = [(q.question, q.span) for q in usable_questions(path)]
    assert usable == [("Who?", (0, 3)), ("When?", None)]


def test_a_misnamed_column_is_laid_to_the_learners_file(tmp_path):
    (path := tmp_path / "mine.csv").write_text(f"question,context,reply\n{ROWS}", encoding="utf-8")
    with pytest.raises(InputError, match=r"mine.csv: .*a column named answer"):
        usable_questions(path)


def test_a_lead_with_no_interval_says_so():
    picture = draw_leads({"Dev": {"sure": (2, 1, 3), "few": (5,)}}, "gain")
    assert picture.alt == "gain. Dev, sure: +2.0 (+1.0 to +3.0); Dev, few: +5.0, with no interval."


def test_a_title_on_only_its_first_row_still_names_the_whole_document(tmp_path):
    rows = "Oda,Who?,Oda rowed.,Oda\n,Who?,Oda slept.,Oda\nIlse,Who?,Ilse sang.,Ilse\n"
    rows += "Again,What?,Oda rowed.,rowed\n"
    (path := tmp_path / "mine.csv").write_text(f"title,question,context,answer\n{rows}", "utf-8")
    assert read_project(path, "qa")[1] == ["Oda", "Oda", "Ilse", "Oda"]


def test_other_data_gets_another_run():
    assert run_name("qa", ["mine"]) == run_name("qa", ["mine"]) != run_name("qa", ["practice"])


def test_with_many_unanswerable_questions_the_baseline_is_silence():
    answerable = Question("a", "Who?", "Then, Oda rowed.", ("Oda",), (6, 9))
    silent = Question("b", "Why?", "Then, Oda rowed.", ())
    assert baseline_spans([answerable], [silent]) == [[(6, 9, "answer")]]
    assert baseline_spans([answerable, silent], [silent]) == [[]]
