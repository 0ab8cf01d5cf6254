import json

import pytest

import spanbert_lite as sl
from spanbert_lite.tasks.choice.data import ChoiceReader
from spanbert_lite.tasks.registry import task_of
from tests.helpers import SAMPLES, command, written


def test_the_samples_agree_across_layouts():
    files = [f for f in SAMPLES.glob("choices.*") if f.suffix != ".ans"]
    first, *others = (ChoiceReader(file).checked() for file in files)
    assert others == [first] * 3 and first[0].options[first[0].label] == "At seven"
    assert {task_of(file) for file in files} == {"choice"}


def test_race_as_a_folder_of_passages(tmp_path):
    for line in (SAMPLES / "choices.race.jsonl").read_text(encoding="utf-8").splitlines():
        written(tmp_path, line)
    assert (
        ChoiceReader(tmp_path).checked() == ChoiceReader(SAMPLES / "choices.dream.json").checked()
    )


@pytest.mark.parametrize(
    ("given", "label"),
    [
        ({"answer": "B"}, 1),
        ({"answer": "7"}, 2),
        ({"label": 0}, 0),
        ({"answer": "c"}, 2),
        ({}, None),
    ],
)
def test_an_answer_is_an_option_or_a_letter(given, label):
    row = {"context": "c", "question": "q", "options": ["B", "x", 7]}
    rows = [row | given, row | {"answer": "A"}]  # the second shows that the file uses letters
    assert ChoiceReader(rows).checked(labelled=False)[0].label == label


@pytest.mark.parametrize("columns", ["option1,option2", "OptionA,OptionB", "choice_a,choice_b"])
def test_a_table_of_choices_is_not_taken_for_qa(tmp_path, columns):
    file = written(tmp_path, f"context,question,{columns},answer\nc,q,x,y,B")
    assert task_of(file) == "choice" and ChoiceReader(file).checked()[0].options == ("x", "y")


def test_options_go_by_their_names_and_not_by_the_order_of_the_columns():
    row = {"context": "c", "question": "q", "answer": "B"}
    [example] = ChoiceReader([row | {"option_b": "y", "option_a": "x"}]).checked()
    assert example.options[example.label] == "y"
    [example] = ChoiceReader(
        [row | {f"option_{k}": k for k in sorted(range(1, 12), key=str)}]
    ).checked()
    assert example.options == tuple(map(str, range(1, 12)))


def test_bad_questions_are_listed_and_the_rest_kept(tmp_path):
    good = {"question": "q", "choice": ["x", "y"], "answer": "y"}
    talks = [[["hi"], [good, good | {"answer": "z"}, good | {"choice": ["y"]}], "t"], ["hi"]]
    file = ChoiceReader(written(tmp_path, json.dumps(talks)))
    assert [f.id for f in file.findings.unreadable] == [None, "t-1", "t-2"]
    assert ChoiceReader(written(tmp_path, file.repaired_text())).checked() == file.examples


def test_mctest_needs_as_many_answers_as_stories(tmp_path):
    (tmp_path / "a.tsv").write_bytes((SAMPLES / "choices.mctest.tsv").read_bytes())
    with pytest.raises(sl.InputError, match=r"\.ans file"):
        ChoiceReader(tmp_path / "a.tsv").checked()
    (tmp_path / "a.ans").write_bytes(b"A\tB\tC\tD\r\n")
    with pytest.raises(sl.InputError, match="1 lines for 3 stories"):
        ChoiceReader(tmp_path / "a.tsv").checked()


@pytest.mark.parametrize(("predicted", "accuracy"), [("A\nB", 50), ("C\nK", 100)])
def test_predictions_are_letters_only_if_all_of_them_can_be(tmp_path, capsys, predicted, accuracy):
    gold = written(
        tmp_path, "context,question,option_a,option_b,option_c,label\nc,q,C,D,K,A\nc,q,C,D,K,C"
    )
    scores = command(capsys, "score", "choice", gold, written(tmp_path, predicted))
    assert scores == {"accuracy": accuracy}
