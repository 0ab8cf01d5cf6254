import json

import pytest

from spanbert_lite import InputError
from spanbert_lite.tasks.verify.data import ClaimReader, read_predictions
from tests.helpers import command, written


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
    [claim] = ClaimReader([row]).checked()
    assert (claim.label, claim.evidence) == ("SUPPORTS", (("A_-LRB-b-RRB-", 3, "[ x ]"),))


def test_verdicts_pair_by_id_and_none_may_be_missing(tmp_path):
    rows = [json.dumps({"id": k, "predicted_label": f"y{k}"}) for k in (2, 1)]
    file = written(tmp_path, "\n".join(rows))
    assert [label for label, _ in read_predictions(file, ["1", "2"])] == ["y1", "y2"]
    with pytest.raises(InputError, match="none for id 3"):
        read_predictions(file, ["1", "3"])
