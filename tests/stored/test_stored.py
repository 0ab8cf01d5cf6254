"""What any release stored still opens, gives the same numbers, and goes on where it stopped."""

import json
import zipfile
from pathlib import Path
from unittest import mock

import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook

import spanbert_lite as sl
from spanbert_lite.tasks.registry import TASKS
from tests.helpers import tag_the_samples
from tests.stored.make import calls, guesses, losses

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))
STORED = [
    pytest.param(path, name, entry, id=f"{path.stem} {name}")
    for path in ARCHIVES
    for name, entry in json.loads(zipfile.Path(path, "made.json").read_bytes()).items()
]


def test_every_kind_of_result_is_in_some_archive():
    assert {case.values[1] for case in STORED} >= calls().keys()
    assert {task for _, own, _ in calls().values() for task in own} == {*TASKS}


@pytest.mark.parametrize(("archive", "name", "entry"), STORED)
def test_it_still_opens(archive, name, entry, tmp_path, monkeypatch):
    with zipfile.ZipFile(archive) as files:
        wanted = [file for file in files.namelist() if file.split("/")[0] in (name, "start", file)]
        files.extractall(tmp_path, wanted)
    monkeypatch.chdir(tmp_path)
    if name == "corefbert":
        tag_the_samples(sl.load_tokenizer("start"))
    with register_optimizer_step_pre_hook(updates := mock.Mock(return_value=None)):
        getattr(sl, entry["function"])(*entry["task"], output_dir=name, **entry["keywords"])
    assert updates.call_count == name.startswith("unfinished")
    if "wanted" in entry:
        got = losses(name, *entry["losses"]) if "losses" in entry else guesses(name)
        assert got == pytest.approx(entry["wanted"], rel=1e-3) and sl.Run.open(name).history
    elif name == "compare":
        assert len(sl.Comparison.open(name).values("b", "span_recovery")) == 2
