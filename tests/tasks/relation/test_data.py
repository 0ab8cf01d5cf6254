import json
from dataclasses import replace

import pytest

from spanbert_lite import InputError
from spanbert_lite.tasks.relation.data import RelationReader
from tests.helpers import SAMPLES, written

ROW = {"id": "a", "relation": "near", "token": ["-LRB-", "Salt", "Hall", "-RRB-", "by", "quay"]}
ROW |= {"subj_start": 5, "subj_end": 5, "obj_start": 1, "obj_end": 2}


def parts(e):
    return e.text[slice(*e.subject)], e.text[slice(*e.object)], e.subject_type, e.label


def test_tacred_has_inclusive_ends_and_escaped_brackets():
    [example] = RelationReader([ROW]).checked()
    assert example.text == "( Salt Hall ) by quay"
    assert parts(example) == ("quay", "Salt Hall", "", "near")


def test_the_samples_agree():
    tacred, table = (
        RelationReader(SAMPLES / f"relations.{x}").checked() for x in ("tacred.json", "csv")
    )
    assert [*map(parts, tacred)] == [*map(parts, table)]
    first = RelationReader(SAMPLES / "relations.semeval.txt").checked()[0]
    assert parts(first) == ("storm", "flood", "", "Cause-Effect(e1,e2)")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"subj_end": 6}, "subj_start 5 to subj_end 6 is not a span of its 6 tokens"),
        ({"obj_start": -1}, "not a span"),
        ({"obj_start": 3}, "not a span"),
        ({"obj_end": 5}, "overlap"),
        ({"obj_end": 1.5}, "whole number named obj_end"),
        ({"obj_end": True}, "whole number named obj_end"),
        ({"token": "Salt Hall"}, "list of strings"),
        ({"relation": ["a", "b"]}, "one value"),
    ],
)
def test_a_bad_record_is_refused_with_its_place(tmp_path, change, reason):
    path = written(tmp_path, "\n".join(map(json.dumps, [ROW, ROW | {"id": "b"} | change])))
    with pytest.raises(InputError, match=f"{path.name}: line 2, id b: .*{reason}"):
        RelationReader(path).checked()
    assert RelationReader(written(tmp_path, RelationReader(path).repaired_text())).checked() == (
        RelationReader([ROW]).checked()
    )


def test_a_missing_label_is_not_the_negative_one(tmp_path):
    path = written(tmp_path, '7\t"<e1>a</e1> b <e2>c</e2>"\n8\t"<e1>d</e1><e2>e</e2>"\n')
    assert [e.label for e in RelationReader(path).checked(labelled=False)] == [None, None]
    with pytest.raises(InputError, match="line 1: id 7 has no label"):
        RelationReader(path).checked()


@pytest.mark.parametrize(
    "bad", ['2\t"<e1>a b <e2>c</e2>"', '2 "<e1>a</e1> <e2>c</e2>"', "2\t<e1>a"]
)
def test_semeval_keeps_the_records_around_a_bad_one(tmp_path, bad):
    good = '{}\t"<e1>a</e1> b <e2>c</e2>"\nOther\nComment: <e1>\n\n'
    file = RelationReader(written(tmp_path, f"{good.format(1)}{bad}\nOther\n\n{good.format(3)}"))
    assert [e.id for e in file.examples] == ["1", "3"]
    assert [finding.line for finding in file.findings.unreadable] == [5]
    assert RelationReader(written(tmp_path, file.repaired_text())).checked() == file.examples


def test_a_repeated_id_loses_nothing():
    first, second = RelationReader([ROW, ROW]).checked()
    assert second == replace(first, id="a#2")
