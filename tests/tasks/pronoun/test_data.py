import pytest

from spanbert_lite import InputError
from spanbert_lite.tasks.pronoun.data import PronounReader
from tests.helpers import SAMPLES, command, written


def test_a_pronoun_that_occurs_twice_is_the_first_after_the_candidates(tmp_path):
    text = "When it rained, the roof hit the wall as it fell, and it broke."
    file = PronounReader(written(tmp_path, f"\n{text}\nit\nthe roof , the wall\nThe Roof\n"))
    [example], [finding] = file.examples, file.findings.repaired
    assert (text[example.span[0] :][:7], example.label) == ("it fell", 0)
    assert finding.line == 2 and "occurs 3 times" in finding.reason
    copy = PronounReader(written(tmp_path, file.repaired_text()))
    assert copy.examples == file.examples and not copy.findings.repaired


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pronoun": "he"}, "'he' is not a word"),
        ({"answer": "Piet"}, "not one of its candidates"),
        ({"candidates": "Oda"}, "two or more"),
        ({"pronoun_start": "x"}, "not a whole number"),
        ({"answer": ""}, "has no label"),
    ],
)
def test_a_bad_pronoun_is_named(change, message):
    row = {"text": "Then she won.", "pronoun": "she", "candidates": "Oda|Ilse", "answer": "Oda"}
    with pytest.raises(InputError, match=f"row 2.*{message}"):
        PronounReader([row, row | change]).checked()


@pytest.mark.parametrize("offset", ["9", "9.0", "9.0E+00", 9.0])
def test_an_offset_may_be_written_as_a_spreadsheet_does(offset):
    row = {"text": "she said she won", "pronoun": "she", "candidates": "Oda|Ilse"}
    assert PronounReader([row | {"pronoun_start": offset}]).checked(labelled=False)[0].span == (
        9,
        12,
    )


def test_winogenders_pronoun_is_the_one_of_its_gender(tmp_path):
    row = "pilot.child.1.female.txt\tThe pilot told the child it was time that she slept."
    [example] = PronounReader(written(tmp_path, f"sentid\tsentence\n{row}")).checked()
    found = example.text[slice(*example.span)], example.candidates[example.label], example.gender
    assert found == ("she", "the child", "feminine")


@pytest.mark.parametrize(
    ("text", "pronoun", "span"),
    [
        ("安娜告诉李明她会来。", "她", (6, 7)),
        ("Then he left.", "he", (5, 7)),
        ("[MASK]s", "[MASK]", (0, 6)),
    ],
)
def test_a_pronoun_is_a_whole_word_where_the_script_has_words(text, pronoun, span):
    row = {"text": text, "pronoun": pronoun, "candidates": ["安娜", "李明"]}
    assert PronounReader([row]).checked(labelled=False)[0].span == span


@pytest.mark.parametrize(
    ("metric", "name", "predicted", "message"),
    [
        ("gap", "pronouns.gap.tsv", "a\tTRUE\tFALSE\nb\tyes\tno", "line 2: .*'yes' where TRUE"),
        ("gap", "pronouns.gap.tsv", "other\tTRUE\tFALSE", "none of the ids"),
        ("winograd", "pronouns.csv", "Nobody\n" * 4, "'Nobody' is not one of its candidates"),
    ],
)
def test_a_bad_prediction_is_named(tmp_path, capsys, metric, name, predicted, message):
    with pytest.raises(SystemExit, match=message):
        command(capsys, "score", metric, SAMPLES / name, written(tmp_path, predicted))
