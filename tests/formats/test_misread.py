"""Files that look like something else, and files that are large in one way."""

import json

import pytest

import spanbert_lite as sl
from spanbert_lite.formats import files, records
from spanbert_lite.formats.corpus import read_corpus
from spanbert_lite.formats.files import list_files
from spanbert_lite.tasks.choice.data import ChoiceReader
from spanbert_lite.tasks.classify.data import TextReader
from spanbert_lite.tasks.verify.data import ClaimReader
from tests.helpers import command, written


def test_two_stars_reach_every_depth(tmp_path):
    for name in ("a.md", "x/b.md", "x/y/c.md", "x/y/d.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [file.name for file in list_files([tmp_path / "**" / "*.md"])] == [
        "a.md",
        "b.md",
        "c.md",
    ]


def test_a_sentence_may_open_with_a_bracket(tmp_path, capsys):
    file = written(tmp_path, "[\tO\nOda\tB-PER\n]\tO\n\nIlse\tB-PER\n")
    assert command(capsys, "check", file, "--json")["entities"] == {"PER": 2}


def test_a_column_of_ids_is_not_taken_for_words(tmp_path, capsys):
    file = written(tmp_path, "d1 Oda B-PER\nd1 rows O\nd1 . O\nd2 Ilse B-PER\nd2 sleeps O\n")
    with pytest.raises(SystemExit, match="sentence ids in its first column"):
        command(capsys, "check", file)


def test_a_cell_is_not_taken_for_a_column_name(tmp_path, capsys):
    file = written(tmp_path, "text,label\nWhat lies around it,context\nA statement,claim\n")
    assert command(capsys, "check", file, "--json")["labels"] == {"context": 1, "claim": 1}


@pytest.mark.parametrize(
    ("cell", "text"), [('"a ""big"" wave"', 'a "big" wave'), ('a " big " wave',) * 2]
)
def test_a_spreadsheets_quotes_are_undone_and_glues_are_text(tmp_path, cell, text):
    assert TextReader(written(tmp_path, f"sentence\tlabel\n{cell}\t1\n")).checked()[0].text == text


def test_records_that_a_labeller_rejected_are_left_out(tmp_path, capsys):
    rows = [
        {"text": "Oda", "spans": [[0, 3, a]], "answer": a} for a in ("accept", "reject", "ignore")
    ]
    file = written(tmp_path, "\n".join(map(json.dumps, rows)))
    assert command(capsys, "check", file, "--json", "--task", "ner")["entities"] == {"accept": 1}


def test_mrqas_spaced_answers_are_found(tmp_path, capsys):
    detected = [{"text": "sea - green", "char_spans": [[2, 10]]}]
    question = {"question": "Which?", "answers": ["sea - green"], "detected_answers": detected}
    file = written(tmp_path, json.dumps({"context": "A sea-green boat.", "qas": [question]}))
    found = command(capsys, "check", file, "--json")
    assert found["rejected"] == found["repaired"] == []


def test_rows_with_one_id_each_get_their_own():
    rows = [{"id": key, "text": "a"} for key in ["x"] * 3 + ["x#3"]]
    assert [text.id for text in TextReader(rows).checked(labelled=False)] == [
        "x",
        "x#2",
        "x#4",
        "x#3",
    ]


def test_a_file_of_too_many_lines_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "memory_gb", lambda: 10.5 / records.LINES_PER_GB)
    with pytest.raises(sl.InputError, match="over 10 lines"):
        TextReader(written(tmp_path, "text\n" + "a\n" * 10)).checked()


def test_a_file_of_too_many_characters_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "CHARACTERS_PER_GB", 50)
    monkeypatch.setattr(records, "memory_gb", lambda: 2)
    with pytest.raises(sl.InputError, match=r"over 100 characters.* GB"):
        TextReader(written(tmp_path, "text\n" + "a row of text\n" * 10)).checked()


@pytest.mark.parametrize("part", range(12, 40))
def test_a_long_line_of_prose_is_read_in_parts_and_stays_one_document(tmp_path, monkeypatch, part):
    first = "The ferry sails. It is blue, and very slow. "
    file = written(tmp_path, f"{first}\r\nIt docks.\r\n\r\n{first}")
    monkeypatch.setattr(files, "PART", part)
    paragraphs = list(read_corpus([file]))
    assert max(len(paragraph.text) for paragraph in paragraphs) < len(first)
    assert sum(paragraph.starts_document for paragraph in paragraphs) == 2
    words = [word for paragraph in paragraphs for word in paragraph.text.split()]
    assert words == file.read_text("utf-8").split()


@pytest.mark.parametrize("label", ["SUPPORTS.", "ＳＵＰＰＯＲＴＳ"])
def test_a_claims_gold_evidence_survives_another_spelling_of_its_label(label):
    evidence = {"article": "Ferry", "evidence_id": "Ferry:0", "evidence": "It is blue."}
    row = {"claim": "It is.", "evidences": [evidence | {"evidence_label": "SUPPORTS"}]}
    [claim] = ClaimReader([row | {"claim_label": label}]).checked()
    assert (claim.label, claim.groups) == ("SUPPORTS", ((("Ferry", 0),),))


def vitamins(options, *answers, field="answer"):
    return [
        {"context": "It is.", "question": "Which?", "options": options, field: a} for a in answers
    ]


def test_options_that_are_letters_are_read_in_one_way_for_the_whole_file():
    assert [e.label for e in ChoiceReader(vitamins([*"CDK"], *"CDK")).checked()] == [0, 1, 2]
    assert [e.label for e in ChoiceReader(vitamins([*"CDK"], *"ABC")).checked()] == [0, 1, 2]
    with pytest.raises(sl.InputError, match="one option's text and another's letter"):
        ChoiceReader(vitamins([*"BAC"], *"AB")).checked()


def test_labels_that_count_from_one_are_refused():
    with pytest.raises(sl.InputError, match="count from 1"):
        ChoiceReader(vitamins(["sea", "fog"], 1, 2, field="label")).checked()
