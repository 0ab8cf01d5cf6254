"""The course promises that a few files explain one update of pre-training."""

import re
import sys
from pathlib import Path

import pytest

import spanbert_lite as sl
from spanbert_lite.masking import spans
from spanbert_lite.pretraining.model import SpanBertForPreTraining
from spanbert_lite.training.loop import Trainer

PACKAGE = Path(sl.__file__).parent
CORE = re.findall(r"^ +\d\. (\S+\.py)", spans.__doc__, re.MULTILINE)


def calls_of_one_update(keywords, monkeypatch):
    """The file and the code of each call, from the end of update 1 to the end of update 2."""
    calls, update = [], Trainer.update

    def note(frame, event, _):
        file = Path(frame.f_code.co_filename)
        if event == "call" and file.is_relative_to(PACKAGE):
            calls.append((file.relative_to(PACKAGE).as_posix(), frame.f_code))

    def watched(trainer, examples, progress):
        update(trainer, examples, progress)
        sys.setprofile(note if progress.step == 1 else None)

    monkeypatch.setattr(Trainer, "update", watched)
    try:
        sl.pretrain(**keywords)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("preset", ["paper", "adapt"])
def test_an_update_crosses_few_files_and_finds_its_targets_once(quick, monkeypatch, preset):
    calls = calls_of_one_update(quick | {"preset": preset}, monkeypatch)
    # Between two updates, the loop also asks whether a checkpoint is due.
    files = {file for file, _ in calls} - {"training/checkpoints.py"}
    assert len(CORE) == 8 and len(files) <= 12, " ".join(sorted(files))
    unused = {"heads/vocabulary_loss.py"} if preset == "adapt" else set()  # it samples the softmax
    assert set(CORE) - files == unused
    assert [code for _, code in calls].count(SpanBertForPreTraining.targets.__code__) == 1
