import json

import pytest

from spanbert_lite.tasks.doc_relation.data import DocRelationReader
from tests.helpers import SAMPLES, command, written


def test_a_mention_outside_its_sentence_is_named():
    row = {"title": "T", "sents": [["a", "b"]], "vertexSet": [[{"sent_id": 0, "pos": [1, 3]}]]}
    [finding] = DocRelationReader([row]).findings.unreadable
    assert (finding.id, finding.reason) == ("T", "entity 0's pos is 3, and must be from 0 to 2")


def test_a_name_that_is_not_at_its_pos_is_reported():
    mention = {"name": "Ann", "sent_id": 0, "pos": [1, 2]}
    [finding] = DocRelationReader(
        [{"sents": [["Ann", "was"]], "vertexSet": [[mention]]}]
    ).findings.repaired
    assert "named 'Ann'" in finding.reason and "'was'" in finding.reason


def test_a_fact_for_an_unknown_title_is_wrong_and_a_training_fact_earns_no_precision(
    tmp_path, capsys
):
    mentions = [[{"sent_id": 0, "pos": [k, k + 1]}] for k in range(2)]
    row = {"title": "T", "sents": [["Ann", "Ey"]], "vertexSet": mentions}
    gold = written(tmp_path, json.dumps(row | {"labels": [{"h": 0, "t": 1, "r": "born"}]}))
    facts = [{"title": title, "h_idx": 0, "t_idx": 1, "r": "Born"} for title in ("T", "U")]
    files = gold, written(tmp_path, json.dumps(facts))
    scores, warnings = command(capsys, "score", "docred", *files, "--train-file", gold, errors=True)
    assert (scores["precision"], scores["recall"], scores["ign_f1"]) == (50, 100, 0)
    assert "1 title that the gold file lacks, such as 'U'" in warnings


def test_a_bad_prediction_is_named_by_its_number(tmp_path, capsys):
    facts = [{"title": "T", "h_idx": head, "t_idx": 1, "r": "born"} for head in (0, "x")]
    files = SAMPLES / "facts.docred.json", written(tmp_path, json.dumps(facts))
    with pytest.raises(SystemExit, match="in prediction 2, h_idx is x"):
        command(capsys, "score", "docred", *files)
