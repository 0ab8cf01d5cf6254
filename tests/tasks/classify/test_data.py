import csv
import io
import random

import pytest

from spanbert_lite import InputError
from spanbert_lite.formats.predictions import format_label_list, read_label_list
from spanbert_lite.tasks.classify.data import TextReader, are_numbers
from tests.helpers import GLUE, written


@pytest.mark.parametrize("task", GLUE)
def test_glue_layouts_have_no_quoting(tmp_path, task):
    header, row, labels = GLUE[task]
    rows = [row.format(n=n, a='"Fog', b='NA"', y=label) for n, label in enumerate(labels)]
    found = TextReader(written(tmp_path, "\n".join([header, *rows]).strip("\n"))).checked()
    pair = 'NA"' if "{b}" in row else None
    assert [(e.text, e.pair, e.label) for e in found] == [('"Fog', pair, y) for y in labels]
    assert are_numbers(found) == (task == "STS-B")


@pytest.mark.parametrize(
    ("text", "pair"),
    [
        ("index\tsentence\n4\tx", None),
        ("id\tquestion1\tquestion2\n4\tx\ty", "y"),
        ("index\t#1 ID\t#2 ID\t#1 String\t#2 String\n4\t1\t2\tx\ty", "y"),
        ("index\tquestion\tsentence\n4\tx\ty", "y"),
    ],
)
def test_glue_test_files_have_no_labels(tmp_path, text, pair):
    [found] = TextReader(written(tmp_path, text)).checked(labelled=False)
    assert (found.id, found.text, found.pair, found.label) == ("4", "x", pair, None)


def test_a_row_broken_over_two_lines_is_reported_and_can_be_left_out(tmp_path):
    header, row, _ = GLUE["QQP"]
    rows = [row.format(n=n, a=a, b="b", y=1) for n, a in enumerate(["one", "t\nwo", "three"])]
    path = written(tmp_path, "\n".join([header, *rows]))
    with pytest.raises(InputError, match="line 3: the row has 4 cells, not 6"):
        TextReader(path).checked()
    fixed = TextReader(written(tmp_path, TextReader(path).repaired_text())).checked()
    assert [(e.text, e.benchmark) for e in fixed] == [("one", "QQP"), ("three", "QQP")]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_spreadsheet_comes_back_as_it_was_saved(tmp_path, delimiter):
    rng = random.Random(0)
    for breaks in ([], ["\n", "\t"]):
        parts = ["a", "é", '"', ",", ";", " ", "NA", "🐑", *breaks]
        rows = [[f"x{''.join(rng.choices(parts, k=6))}x", rng.choice("pq")] for _ in range(50)]
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows([["Review Text", "Mood"], *rows])
        options = {"text_column": "Review Text", "label_column": "mood"}
        found = TextReader(written(tmp_path, text.getvalue()), **options).checked()
        assert [[e.text, e.label] for e in found] == rows


def test_a_bare_quotation_mark_cannot_join_rows_of_a_tsv(tmp_path):
    found = TextReader(written(tmp_path, 'text\tlabel\n"Fog\tbad\nSun"\tgood\n')).checked()
    assert [e.text for e in found] == ['"Fog', 'Sun"']


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("review,label\na,b", "--text-column"),
        ('{"review": "a", "label": 1}', "only review, label. Name one with --text-column"),
        ("text,mood\na,b", "line 2: id 0 has no label .* --label-column"),
        ("text,label\na,b\nc,", r"line 3: id 1 has no label \(1 of 2"),
        ("text,label\n,b", "line 2, id 0: the record has no text"),
        ("text,label\n", "holds no examples"),
    ],
)
def test_mistakes_name_their_fix(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        TextReader(written(tmp_path, text)).checked()


def test_one_class_has_one_spelling():
    rows = [{"text": "a", "label": label} for label in (1, 1.0, "1", "1.0", " 1 ", 0)]
    assert [e.label for e in TextReader(rows).checked()] == list("111110")


def test_prediction_files_keep_formulas_as_text_and_read_back(tmp_path):
    rows = [("=A1", "@x"), ("'=b", "-1"), ("c", "+ve")]
    text = format_label_list(rows)
    assert text == "'=A1\t'@x\n''=b\t-1\nc\t'+ve\n"
    assert read_label_list(written(tmp_path, text), ["c", "'=b", "=A1"]) == ["+ve", "-1", "@x"]
    assert read_label_list(written(tmp_path, "p\nq\n"), ["a", "b"]) == ["p", "q"]
    for text, message in [("a\tp", "no label for 1 of 2"), ("a\tp\na\tq", "line 2: .*second")]:
        with pytest.raises(InputError, match=message):
            read_label_list(written(tmp_path, text), ["a", "b"])


@pytest.mark.parametrize("second", [{"text": "b"}, {"text": ["b"], "label": "x"}])
def test_examples_in_memory_have_rows_and_not_lines(second):
    with pytest.raises(InputError, match=r"the data set\W+row 2\b"):
        TextReader([{"text": "a", "label": "x"}, second]).checked()
