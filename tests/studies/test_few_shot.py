"""`few-shot` on the tasks that have a matrix head."""

import json

import numpy as np
import pytest

import spanbert_lite as sl
from spanbert_lite.studies.few_shot import FewShot
from spanbert_lite.studies.settings import FewShotSettings
from tests.helpers import QUESTIONS, as_flags, command, qa_row, written
from tests.tasks.helpers import FLAT, NESTED


def test_few_shot_runs_resumes_and_keeps_no_models(bert, tmp_path, capsys, monkeypatch):
    reworded = written(tmp_path, "person: who\nplace: where\norganisation: which body\n")
    given = {"model": bert, "train_file": FLAT, "output_dir": tmp_path / "study", "splits": 2}
    given |= {
        "epochs": 1,
        "min_steps": 2,
        "max_seq_length": 64,
        "device": "cpu",
        "reworded": reworded,
    }
    flags = ["few-shot", "ner", *as_flags(given), "--test-file", FLAT, NESTED, "--sizes", 0, 2]
    result = command(capsys, *flags)
    assert len(result["scores"]) == 4 and not list(tmp_path.rglob("*.safetensors"))
    row = result["scores"][f"entities.conll with {reworded.name}"]["2"]
    assert len(row["values"]) == 2 and row["deviation"] == pytest.approx(np.std(row["values"]))
    assert json.loads((tmp_path / "study/few_shot.json").read_text("utf-8")) == result
    monkeypatch.setattr(sl.studies.few_shot, "finetune", None)
    assert command(capsys, *flags) == result
    for more, problem in [(["--min-steps", 3], "--min-steps was 2"), (["--sizes", 9], "too few")]:
        with pytest.raises(SystemExit, match=problem):
            command(capsys, *flags, *more)
    reworded.write_text("person: who\nplace: where\norganization: which body\n", encoding="utf-8")
    with pytest.raises(SystemExit, match=r"describes organization, .* organisation"):
        command(capsys, *flags)


def test_few_shot_splits_are_disjoint_and_have_every_type(bert, tmp_path):
    given = {"model": bert, "test_file": [FLAT], "output_dir": tmp_path, "sizes": [2], "splits": 1}
    study = FewShot(FewShotSettings(task="ner", train_file=FLAT, **given))
    train, dev = study.sample(2, 42)
    assert len({*train, *dev}) == 12 and study.sample(2, 42)[0] == train != study.sample(2, 43)[0]
    assert all(
        sum(any(k == kind for *_, k in s.label) for s in train) >= 2 for kind in ("person", "place")
    )
    rows = [qa_row("The sea.", "sea", id=str(k), question=f"Which {k}?") for k in range(4)]
    (tmp_path / "2-42").write_text("\n".join(map(json.dumps, rows[:2])), "utf-8")
    given |= {"test_file": [QUESTIONS], "split_files": f"{tmp_path}/{{size}}-{{seed}}"}
    parts = FewShot(FewShotSettings(task="qa", train_file=rows, **given)).sample(2, 42)
    assert [sorted(q.id for q in part) for part in parts] == [["0", "1"], ["2", "3"]]
