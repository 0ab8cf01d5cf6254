"""Values that the official scorers of Quoref, GAP, DocRED and FEVER give."""

import json

import numpy as np
import pytest

from spanbert_lite.metrics import docred, fever, pronouns, quoref
from tests.helpers import command, written

NEI = "NOT ENOUGH INFO"


@pytest.mark.parametrize(
    ("gold", "predicted", "wanted"),
    [
        (["Robert", "Cathy"], ["Cathy", "Robert Wilson"], (0, 0.83)),
        (["2 ships"], ["3 ships"], (0, 0)),
        (["well known 2"], ["well-known 2.0"], (1, 1)),
        (["Oda", "Ilse"], ["Oda", "Oda", "Ilse"], (0, 0.67)),
        (["Oda Quill", "Oda"], ["Oda", "Quill"], (0, 0.83)),  # greedy pairing would give less
        (["Oda"], [], (0, 0)),
        ([], [], (1, 1)),
    ],
)
def test_quoref(gold, predicted, wanted):
    assert quoref.score_question(predicted, gold) == wanted


def test_gap():
    a, b, neither = (True, False), (False, True), (False, False)
    gold, genders = [a, b, a, neither], ["masculine"] * 2 + ["feminine"] * 2
    found = pronouns.score_gap(gold, [a] * 4, genders)
    wanted = {"f1": 57.14, "masculine_f1": 50, "feminine_f1": 66.67, "bias": 1.33}
    assert {name: round(found[name], 2) for name in wanted} == wanted
    assert pronouns.score_gap(gold, [a, b, a, None], genders)["recall"] == 60


def test_docred(tmp_path, capsys):
    def article(title, labels):
        mentions = [[{"name": w, "sent_id": 0, "pos": [k, k + 1]}] for k, w in enumerate("abc")]
        facts = [{"h": h, "t": t, "r": r} for h, t, r in labels]
        row = {"title": title, "sents": [list("abc")], "vertexSet": mentions, "labels": facts}
        return written(tmp_path, json.dumps([row]))

    gold = article("x", [(0, 1, "P"), (1, 2, "P"), (0, 2, "Q"), (2, 0, "Q")])
    guesses = [(0, 1, "P"), (1, 2, "P"), (1, 2, "P"), (1, 0, "P")]
    rows = [{"title": "x", "h_idx": h, "t_idx": t, "r": r} for h, t, r in guesses]
    files = gold, written(tmp_path, json.dumps(rows)), "--train-file", article("y", [(0, 1, "P")])
    found = command(capsys, "score", "docred", *files)
    assert (found["f1"], found["ign_f1"]) == pytest.approx((57.143, 50), abs=0.001)


def test_the_threshold_is_the_best_that_there_is():
    for rng in map(np.random.default_rng, range(50)):
        scores, correct = rng.integers(1, 9, 20) / 10, rng.random(20) < 0.4
        each = [
            2 * correct[scores > t].sum() / ((scores > t).sum() + 25)
            for t in (docred.best_threshold(scores, correct, 25), 0, *scores)
        ]
        assert each[0] == max(each)


def test_fever():
    p, q, r, z = ((page, 0) for page in "pqrz")
    gold = [("SUPPORTS", [[p, q]]), ("REFUTES", [[p], [r]]), (NEI, None), (NEI, None)]
    found = fever.score(gold, [("SUPPORTS", [p]), ("REFUTES", [r, z]), (NEI, []), ("SUPPORTS", [])])
    names = "fever_score", "accuracy", "evidence_precision", "evidence_recall"
    assert [found[name] for name in names] == [50, 75, 75, 50]
    assert fever.score(gold[1:2], [("REFUTES", [z] * 5 + [r])])["fever_score"] == 0
    assert "fever_score" not in fever.score([("REFUTES", None)], [("REFUTES", [r])])
