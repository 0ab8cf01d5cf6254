import csv
import gzip
import io
import json
import random
from dataclasses import replace

import pytest

from spanbert_lite import InputError
from spanbert_lite.tasks.qa.data import QuestionReader
from tests.helpers import QUESTIONS, qa_row

SAMPLES = sorted(QUESTIONS.parent.glob("questions.*"))
CONTEXT = "In 1904 the east quay had 4 cranes. 🦀🦀🦀🦀 No. 2 or 2 left the east quay at noon."


def by_id(source):
    file = QuestionReader(source)
    assert not (file.findings.repaired or file.findings.unreadable or file.findings.untrainable)
    return {example.id: replace(example, title="") for example in file.examples}


def repaired_rows(reader):
    return [json.loads(line) for line in reader.repaired_text().splitlines()]


def jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_layout_holds_the_same_questions_however_it_is_saved(sample, encoding, tmp_path):
    expected = by_id(QUESTIONS)
    assert all(q.context[slice(*q.span)] == q.answers[0] for q in expected.values() if q.answers)
    if "mrqa" in sample.name:
        expected = {key: question for key, question in expected.items() if question.answers}
    text = sample.read_text(encoding="utf-8").replace("\n", "\r\n") + "\r\n"
    (tmp_path / "file").write_bytes(gzip.compress(text.encode(encoding)))
    assert by_id(tmp_path / "file") == expected


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "answers",
    [
        {"Answers": "{'text': array(['noon'], dtype=object), 'answer_start': array([3])}"},
        {"Answers": '{"text": ["noon"], "answer_start": [3]}'},
        {"answers.text": "['noon']", "answers.answer_start": "[3]"},
        {"Answer": "noon", "Answer Start": "3.0"},
        {"ANSWER": "noon"},
    ],
)
def test_tables(delimiter, answers, tmp_path):
    context, table = 'At noon; "sharp",\nit sails.', io.StringIO()
    header = ["ID", "Question", "Context", *answers]
    rows = [
        ["Harbour quiz"],
        [],
        header,
        [""] * len(header),
        [7, "When?", context, *answers.values()],
    ]
    csv.writer(table, delimiter=delimiter).writerows(rows)
    (tmp_path / "quiz").write_bytes(table.getvalue().encode())
    [(key, question)] = by_id(tmp_path / "quiz").items()
    assert (key, question.context, question.span) == ("7", context, (3, 7))


@pytest.mark.parametrize(
    ("answer", "offset", "start", "reason"),
    [
        ("east quay", 12, 12, None),
        (" noon", 73, 74, None),
        ("east quay", 14, 12, "not at offset 14"),
        ("east quay", 60, 61, "not at offset 60"),
        ("cranes", 900, 28, "not at offset 900"),
        ("4", 0, 26, "not at offset 0"),  # the word, not the end of 1904
        ("2", 49, 45, "UTF-16"),  # although the other 2 is nearer
        ("East  Quay", 12, 12, "case"),
    ],
)
def test_offsets_are_repaired_and_reported(answer, offset, start, reason):
    file = QuestionReader([qa_row(CONTEXT, answer, offset)])
    assert file.examples[0].span == (start, start + len(" ".join(answer.split())))
    assert [reason in finding.reason for finding in file.findings.repaired] == [True] * bool(reason)
    assert by_id(repaired_rows(file))["q"].span == file.examples[0].span


def test_an_absent_answer_is_scored_but_never_becomes_no_answer(capsys):
    [question] = QuestionReader([qa_row(CONTEXT, "copper", 3)]).checked()
    assert (question.answers, question.span) == (("copper",), None)
    assert "id q: the answer 'copper' is not in the context" in capsys.readouterr().err


def test_a_lost_answer_text_never_becomes_no_answer():
    rows = [
        {"question": "?", "context": CONTEXT, "answer": "", "answer_start": s} for s in (12, -1)
    ]
    file = QuestionReader(rows)
    assert [question.answers for question in file.examples] == [()]
    assert "offset but not its text" in file.findings.unreadable[0].reason


def test_a_sheet_with_a_stray_quote_or_no_answers_yet_is_refused(tmp_path):
    path = tmp_path / "sheet.csv"
    path.write_text(
        'question,context,answer\nWhen?,At dawn.,"dawn\nWho?,Oda.,Oda\n', encoding="utf-8"
    )
    with pytest.raises(InputError, match="line 2: has a stray quotation mark"):
        QuestionReader(path)
    path.write_text("question,context,answer\nWhen?,At dawn.,\n", encoding="utf-8")
    with pytest.raises(InputError, match="no question has an answer"):
        QuestionReader(path).checked()


def test_a_repaired_copy_keeps_the_ids_that_were_made_up():
    file = QuestionReader(
        [{"question": ""}, {"question": "When?", "context": CONTEXT, "answer": "noon"}]
    )
    assert repaired_rows(file)[0]["answers"] == {"text": ["noon"], "answer_start": [74]}
    assert list(by_id(repaired_rows(file))) == ["question-2"]


def test_duplicate_ids_are_kept_apart():
    file = QuestionReader([qa_row(CONTEXT, "noon", id=key) for key in (0, "0", "0#2", None)])
    assert [question.id for question in file.examples] == ["0", "0#3", "0#2", "question-4"]
    assert [finding.id for finding in file.findings.repaired] == ["0"]


def test_mrqa_spans_are_inclusive_and_the_earliest_trains(tmp_path):
    detected = [{"text": "East Quay", "char_spans": [[61, 69], [12, 20]]}]
    good = {
        "qid": "a",
        "question": "?",
        "answers": ["East Quay", "quay"],
        "detected_answers": detected,
    }
    bad = good | {"qid": "b", "detected_answers": [{"text": "cranes", "char_spans": [[30, 35]]}]}
    file = QuestionReader(
        jsonl(tmp_path / "f", [{"header": {}}, {"context": CONTEXT, "qas": [good, bad]}])
    )
    assert [question.span for question in file.examples] == [(12, 21), (28, 34)]
    assert file.examples[0].answers == ("East Quay", "quay")
    assert [finding.id for finding in file.findings.repaired] == ["b"]


def test_unreadable_and_unlabelled_records_are_refused_with_their_place(tmp_path):
    path = jsonl(tmp_path / "cut.jsonl", [qa_row(CONTEXT, "noon", id=key) for key in "ab"])
    first, last = path.read_text(encoding="utf-8").splitlines()
    path.write_text(f"{first}\n{first[:30]}\n{last}", encoding="utf-8")
    assert [question.id for question in QuestionReader(path).examples] == ["a", "b"]
    with pytest.raises(InputError, match=r"cut\.jsonl: line 2"):
        QuestionReader(path).checked()
    unlabelled = [{"question": "When?", "context": CONTEXT}]
    assert QuestionReader(unlabelled).checked(labelled=False)[0].answers is None
    with pytest.raises(InputError, match=r"id question-1 has no label .* field named answers"):
        QuestionReader(unlabelled).checked()


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_damaged_file_gives_questions_or_our_own_error(sample, tmp_path):
    findings = 0
    for seed in range(120):
        rng, text = random.Random(seed), list(sample.read_text(encoding="utf-8"))
        for _ in range(rng.choice([1, 1, 30])):
            text[rng.randrange(len(text))] = rng.choice(['"', "[", "}", ",", "7", "\n", "", "null"])
        (tmp_path / "file").write_text(
            "".join(text[: rng.randrange(4 * len(text))]), encoding="utf-8"
        )
        try:
            file = QuestionReader(tmp_path / "file")
        except InputError:
            continue
        findings += len(file.findings.repaired + file.findings.unreadable)
        assert all(0 <= q.span[0] < q.span[1] <= len(q.context) for q in file.examples if q.span)
    assert findings


@pytest.mark.parametrize(
    "value", [None, 7, 1.5, "x", [], [7], [None], {}, {"text": 1.5}, [{}], True]
)
@pytest.mark.parametrize("key", ["id", "question", "context", "answers", "qas", "is_impossible"])
def test_a_value_of_any_type_is_read_or_reported(key, value):
    file = QuestionReader([qa_row(CONTEXT, "noon") | {key: value}, qa_row(CONTEXT, "noon", id="b")])
    assert file.examples[-1].span == (74, 78)
