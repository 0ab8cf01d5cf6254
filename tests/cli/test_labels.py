import json

import pytest

from spanbert_lite.cli.main import main
from tests.helpers import QUESTIONS, SAMPLES, command, written


def test_check_reports_and_writes_a_repaired_copy_with_nothing_else_changed(tmp_path, capsys):
    clean = json.loads(QUESTIONS.read_bytes())
    damaged = json.loads(QUESTIONS.read_bytes())
    questions = damaged["data"][0]["paragraphs"][0]["qas"]
    questions[0]["answers"][0]["answer_start"] += 2
    questions[1]["id"] = "skerrow-1"
    questions.append({"id": "blank", "question": " "})
    path, fixed = tmp_path / "damaged.json", tmp_path / "fixed.json"
    path.write_text(json.dumps(damaged), encoding="utf-8")
    with pytest.raises(SystemExit, match="1"):
        main(["check", str(path), "--json", "--fixed", str(fixed)])
    report = json.loads(capsys.readouterr().out)
    assert (report["format"], report["records"], len(report["repaired"])) == ("squad", 41, 2)
    assert report["rejected"] == [{"id": "blank", "reason": "has no question"}]
    clean["data"][0]["paragraphs"][0]["qas"][1]["id"] = "skerrow-1#2"
    assert json.loads(fixed.read_bytes()) == clean
    main(["check", str(fixed)])
    assert "repaired: 0\nrejected: 0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"other": "x"}', "none of the ids"), ('["x"]', "must map each id"), ("{", "line 1")],
)
def test_score_refuses_predictions_that_cannot_be_meant(tmp_path, content, message):
    (tmp_path / "p.json").write_text(content, encoding="utf-8")
    with pytest.raises(SystemExit, match=message):
        main(["score", "squad", str(QUESTIONS), str(tmp_path / "p.json")])


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("relations.tacred.json", {"format": "tacred", "records": 32}),
        ("relations.csv", {"format": "csv", "records": 32}),
        ("relations.semeval.txt", {"format": "semeval", "records": 24}),
        ("reviews.csv", {"format": "csv", "labels": {"good": 10, "bad": 10}}),
        ("pairs.tsv", {"format": "glue", "records": 16}),
        ("stories.conll", {"format": "conll", "records": 8}),
        ("stories.jsonl", {"format": "coref-jsonl", "records": 8}),
    ],
)
def test_check_tells_each_format_and_its_copy_holds_the_same(capsys, tmp_path, name, wanted):
    found = command(capsys, "check", SAMPLES / name, "--json", "--fixed", tmp_path / "copy")
    assert found.items() >= wanted.items()
    assert command(capsys, "check", tmp_path / "copy", "--json") | wanted == found


def test_singletons_count_unless_they_are_dropped(capsys, tmp_path):
    row = '{{"sentences": [["a", "b", "c"]], "clusters": [[[0, 0], [1, 1]]{}]}}'
    files = [written(tmp_path, row.format(more)) for more in (", [[2, 2]]", "")]
    found, errors = command(capsys, "score", "conll", *files, errors=True)
    assert found["ceaf_e_recall"] == 50 and "--drop-singletons" in errors
    assert command(capsys, "score", "conll", *files, "--drop-singletons")["f1"] == 100
