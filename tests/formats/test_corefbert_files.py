import json
import random

import pytest

from spanbert_lite import InputError
from spanbert_lite.tasks.doc_relation.data import read_articles
from spanbert_lite.tasks.pronoun.data import checked_pronouns, read_pronouns
from spanbert_lite.tasks.verify.data import checked_claims, read_claims, read_verdicts
from tests.helpers import SAMPLES, command, written

FILES = {
    "pronouns.txt": ("winograd", 12),
    "pronouns.csv": ("csv", 4),
    "pronouns.gap.tsv": ("gap", 12),
    "pronouns.winograd.xml": ("winograd-xml", 4),
    "pronouns.winogender.tsv": ("winogender", 6),
    "facts.docred.json": ("docred", 8),
    "claims.jsonl": ("jsonl", 18),
    "claims.kgat.jsonl": ("kgat", 18),
    "claims.fever.jsonl": ("fever", 18),
    "claims.climate-fever.jsonl": ("climate-fever", 18),
}
READERS = {"pronouns": read_pronouns, "facts": read_articles, "claims": read_claims}


@pytest.mark.parametrize("name", FILES)
def test_each_sample_is_recognised_and_its_copy_reads_the_same(name, tmp_path, capsys):
    file = written(tmp_path, (SAMPLES / name).read_text(encoding="utf-8"))
    report = command(capsys, "check", file, "--json", "--fixed", tmp_path / "copy")
    assert (report["format"], report["records"], report["repaired"]) == (*FILES[name], [])
    read = READERS[name.split(".")[0]]
    assert read(tmp_path / "copy").examples == read(file).examples
    assert command(capsys, "check", tmp_path / "copy", "--json")["records"] == report["records"]


@pytest.mark.parametrize("name", [name for name in FILES if ".json" in name])
def test_a_value_of_the_wrong_kind_gives_a_finding(name):
    rng, text = random.Random(0), (SAMPLES / name).read_text(encoding="utf-8")
    line, refused = next(t for t in text.splitlines() if "{" in t).rstrip(","), 0
    for _ in range(400):
        record = parent = json.loads(line)
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (parent[key] and isinstance(parent[key], list | dict)) or rng.random() < 0.2:
                break
            parent = parent[key]
        parent[key] = rng.choice([None, -1, 1.5, float("inf"), "", "x", [], [[]], {}, True])
        refused += len(READERS[name.split(".")[0]]([record]).findings.unreadable)
    assert refused > 10


def test_a_pronoun_that_occurs_twice_is_the_first_after_the_candidates(tmp_path):
    text = "When it rained, the roof hit the wall as it fell, and it broke."
    file = read_pronouns(written(tmp_path, f"\n{text}\nit\nthe roof , the wall\nThe Roof\n"))
    [example], [finding] = file.examples, file.findings.repaired
    assert (text[example.span[0] :][:7], example.label) == ("it fell", 0)
    assert finding.line == 2 and "occurs 3 times" in finding.reason
    copy = read_pronouns(written(tmp_path, file.repaired_text()))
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
        checked_pronouns([row, row | change])


@pytest.mark.parametrize("offset", ["9", "9.0", "9.0E+00", 9.0])
def test_an_offset_may_be_written_as_a_spreadsheet_does(offset):
    row = {"text": "she said she won", "pronoun": "she", "candidates": "Oda|Ilse"}
    assert checked_pronouns([row | {"pronoun_start": offset}], labelled=False)[0].span == (9, 12)


def test_winogenders_pronoun_is_the_one_of_its_gender(tmp_path):
    row = "pilot.child.1.female.txt\tThe pilot told the child it was time that she slept."
    [example] = checked_pronouns(written(tmp_path, f"sentid\tsentence\n{row}"))
    found = example.text[slice(*example.span)], example.candidates[example.label], example.gender
    assert found == ("she", "the child", "feminine")


def test_a_mention_outside_its_sentence_is_named():
    row = {"title": "T", "sents": [["a", "b"]], "vertexSet": [[{"sent_id": 0, "pos": [1, 3]}]]}
    [finding] = read_articles([row]).findings.unreadable
    assert (finding.id, finding.reason) == ("T", "entity 0's pos is 3, and must be from 0 to 2")


def test_a_name_that_is_not_at_its_pos_is_reported():
    mention = {"name": "Ann", "sent_id": 0, "pos": [1, 2]}
    [finding] = read_articles(
        [{"sents": [["Ann", "was"]], "vertexSet": [[mention]]}]
    ).findings.repaired
    assert "named 'Ann'" in finding.reason and "'was'" in finding.reason


def test_claims_whose_evidence_has_another_name_are_refused(tmp_path, capsys):
    file = written(tmp_path, json.dumps({"claim": "c", "sentences": ["s"], "label": "SUPPORTS"}))
    with pytest.raises(SystemExit, match="no field named evidence, only claim, sentences"):
        command(capsys, "check", file)


def test_kgats_escapes_are_undone_in_the_text_and_kept_in_the_page():
    row = {
        "claim": "c",
        "label": "supports",
        "evidence": [["A_-LRB-b-RRB-", 3, "-LSB- x -RSB-", 1]],
    }
    [claim] = checked_claims([row])
    assert (claim.label, claim.evidence) == ("SUPPORTS", (("A_-LRB-b-RRB-", 3, "[ x ]"),))


def test_verdicts_pair_by_id_and_none_may_be_missing(tmp_path):
    rows = [json.dumps({"id": k, "predicted_label": f"y{k}"}) for k in (2, 1)]
    file = written(tmp_path, "\n".join(rows))
    assert [label for label, _ in read_verdicts(file, ["1", "2"])] == ["y1", "y2"]
    with pytest.raises(InputError, match="none for id 3"):
        read_verdicts(file, ["1", "3"])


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
    assert checked_pronouns([row], labelled=False)[0].span == span
