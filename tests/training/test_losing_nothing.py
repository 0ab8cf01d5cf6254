"""A run or a command destroys no file of the user's, shares none, and leaves the process alone."""

import csv
import errno
import gc
import json
import os
import pickle
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState

import spanbert_lite as sl
from spanbert_lite.cli.main import main
from spanbert_lite.training import checkpoints, loop
from spanbert_lite.training import run as run_module
from spanbert_lite.training.loop import Batch
from tests.helpers import (
    QUESTIONS,
    SAMPLES,
    command,
    qa_row,
    stopped_then_resumed,
    stopping_at_a_checkpoint,
    weights,
    written,
)

REVIEWS = SAMPLES / "reviews.csv"


def predict(run, file, output, *flags):
    main(
        ["predict", "--model", str(run.path), "--input", str(file), "--output", str(output), *flags]
    )


def test_predict_replaces_only_its_own_unchanged_output(tune, tmp_path):
    run, output = tune("classify", REVIEWS), tmp_path / "labels.tsv"
    predict(run, REVIEWS, output)
    predict(run, REVIEWS, output)
    output.write_text(edited := output.read_text("utf-8") + "20\tgood\n", encoding="utf-8")
    with pytest.raises(SystemExit, match="--overwrite"):
        predict(run, REVIEWS, output)
    assert output.read_text("utf-8") == edited
    predict(run, REVIEWS, output, "--overwrite")
    assert output.read_text("utf-8") != edited


def test_no_input_of_predict_can_be_its_output(tune, tmp_path):
    run, labels = tune("classify", REVIEWS, head="matrix"), written(tmp_path, "a: one\nb: two\n")
    with pytest.raises(SystemExit, match="is an input"):
        predict(run, REVIEWS, labels, "--labels", str(labels), "--overwrite")


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and pipes")
def test_a_link_or_a_pipe_is_written_to(tune, tmp_path):
    run, (real, link, pipe) = tune("classify", REVIEWS), (tmp_path / name for name in "abc")
    link.symlink_to(real)
    predict(run, REVIEWS, link)
    os.mkfifo(pipe)
    got = []
    (reader := threading.Thread(target=lambda: got.append(pipe.read_bytes()), daemon=True)).start()
    predict(run, REVIEWS, pipe)
    reader.join(10)
    assert link.is_symlink() and pipe.is_fifo() and got == [real.read_bytes()]


@pytest.mark.parametrize("suffix", [".tsv", ".csv"])
@pytest.mark.parametrize("task", ["classify", "ner"])
def test_no_cell_is_a_formula(tune, tmp_path, capsys, task, suffix):
    cells = ["=1+1", "@x", '"=2"', "a,=3", "b;=4", "+y"]
    rows = [{"id": c, "text": "the sea", "label": f"={k % 2}x"} for k, c in enumerate(cells)]
    rows = rows if task == "classify" else [{"tokens": cells, "tags": ["B-x", *"OOOOO"]}]
    file, output = written(tmp_path, "\n".join(map(json.dumps, rows))), tmp_path / f"out{suffix}"
    run = tune(task, file)
    predict(run, file, output)
    table = csv.reader(output.read_text("utf-8").splitlines(), delimiter=",\t"[suffix == ".tsv"])
    assert not [cell for row in table for cell in row if cell.startswith(("=", "+", "@"))]
    scored = command(capsys, "score", "glue" if task == "classify" else "ner", file, output)
    assert scored == pytest.approx({name: run.metrics[name] for name in scored})


def stopped(quick, monkeypatch):
    with stopping_at_a_checkpoint(monkeypatch):
        sl.pretrain(**quick)
    return next((quick["output_dir"] / "checkpoints").glob("step-*"))


def test_a_run_does_not_delete_the_checkpoint_that_it_starts_from(quick, monkeypatch):
    checkpoint = stopped(quick, monkeypatch)
    with pytest.raises(sl.InputError, match="this run would delete"):
        sl.pretrain(**quick | {"model": checkpoint}, overwrite=True)
    assert (checkpoint / "model.safetensors").exists()


def test_the_users_own_files_outlive_a_run(quick, monkeypatch):
    folder = stopped(quick, monkeypatch).parent.parent
    (folder / "README.md").write_text("My notes.", encoding="utf-8")
    (folder / ".partial-download").mkdir()
    for flag in ("resume", "overwrite"):
        sl.pretrain(**quick, **{flag: True})
        assert (folder / "README.md").read_text("utf-8") == "My notes."
        assert "It continues" in (folder / "MODEL_CARD.md").read_text("utf-8")
    assert (folder / ".partial-download").exists()


def test_another_tools_checkpoint_is_not_taken_for_ours(quick):
    (theirs := quick["output_dir"] / "checkpoints" / "step-000000003").mkdir(parents=True)
    with pytest.raises(sl.InputError, match="is not a run"):
        sl.pretrain(**quick, overwrite=True)
    assert theirs.exists()


@pytest.mark.system
def test_a_folder_has_one_run_at_a_time_and_a_kill_frees_it(quick):
    quick["output_dir"].mkdir()
    hold = "import filelock, sys; x = filelock.FileLock(sys.argv[1]); x.acquire(); print(); input()"
    words = [sys.executable, "-uc", hold, quick["output_dir"] / ".lock"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(sl.InputError, match="in use by another run"):
            sl.pretrain(**quick)
        other.kill()
    assert sl.pretrain(**quick).metrics["steps"] == 6


def test_a_run_holds_its_lock_while_it_trains(quick):
    def sampler(word_starts, rng):
        with pytest.raises(sl.InputError, match="in use by another run"):
            sl.pretrain(**quick)
        return [(0, 0)]

    sl.pretrain(**quick | {"max_steps": 1, "dev_blocks": 1}, sampler=sampler)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_loaded_model_lets_go_of_its_files(tune):
    run = tune("qa", SAMPLES / "questions.jsonl", head="crf")
    reader = sl.load(run)
    assert str(run.path) not in Path("/proc/self/maps").read_text("utf-8") and reader


def test_a_run_names_no_folder_and_no_training_fact(tune, quick, bert):
    facts = tune("doc-relation", SAMPLES / "facts.docred.json", "facts")
    assert "ign_f1" in facts.metrics
    for run in (facts, sl.pretrain(**quick)):
        text = (run.path / "spanbert_lite.json").read_text("utf-8")
        assert not any(json.dumps(str(f))[1:-1] in text for f in (bert.parent, SAMPLES))
    assert json.loads((facts.path / "spanbert_lite.json").read_bytes())["learned"].keys() == {
        "labels",
        "threshold",
    }


def test_numpy_numbers_serve_as_settings(tune):
    run = tune(
        "classify",
        REVIEWS,
        batch_size=np.int64(2),
        learning_rate=np.float32(1e-3),
        max_seq_length=np.int64(64),
    )
    assert sl.load(run, batch_size=np.int64(4))("the sea").label


def test_a_resume_notices_other_descriptions_and_other_code(tune, quick, monkeypatch):
    described = dict.fromkeys(sl.load(tune("classify", REVIEWS, head="matrix")).labels, "it")
    with pytest.raises(sl.InputError, match="wording changed"):
        tune("classify", REVIEWS, head="matrix", labels=described, resume=True)

    def train(name, resume=False):
        first = lambda starts, rng: [(0, 0)]  # noqa: E731
        edited = lambda starts, rng: [(0, 1)]  # noqa: E731
        folder = quick["output_dir"].with_name(name)
        return sl.pretrain(
            **quick | {"output_dir": folder}, sampler=edited if resume else first, resume=resume
        )

    with pytest.raises(sl.InputError, match="sampler's code changed"):
        stopped_then_resumed(train, monkeypatch)


def test_a_run_leaves_the_process_as_it_found_it(tune):
    def state():
        return (
            torch.get_rng_state().tolist(),
            dict(AcceleratorState._shared_state),
            csv.field_size_limit(),
        )

    before = state()
    with torch.no_grad():
        tune("classify", REVIEWS, precision="bf16")
    assert state() == before


def test_a_reader_can_be_pickled(tune):
    reader = sl.load(tune("qa", [qa_row("It is at sea.", "sea")]))
    assert pickle.loads(pickle.dumps(reader))("Where?", "At sea.") == reader("Where?", "At sea.")


def test_accelerates_environment_cannot_change_the_updates(quick, monkeypatch):
    plain = sl.pretrain(**quick, max_grad_norm=1e-7)
    monkeypatch.setenv("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "4")
    assert sl.pretrain(**quick, max_grad_norm=1e-7, overwrite=True).history == plain.history
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    with pytest.raises(sl.InputError, match="FSDP"):
        sl.pretrain(**quick, overwrite=True)


def test_a_cache_file_with_zeros_in_it_is_made_again(quick, monkeypatch, tmp_path):
    monkeypatch.setenv("SPANBERT_LITE_CACHE", str(tmp_path / "cache"))
    first = sl.pretrain(**quick)
    [ids] = tmp_path.glob("cache/corpora/*/ids.bin")
    whole = ids.read_bytes()
    ids.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    assert sl.pretrain(**quick, overwrite=True).history == first.history


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
def test_a_full_disk_is_named(tune):
    with pytest.raises(SystemExit, match="No space left"):
        predict(tune("classify", REVIEWS), REVIEWS, "/dev/full")


def test_a_full_disk_is_named_by_check():
    with pytest.raises(SystemExit, match="No space left"):
        main(["check", str(REVIEWS), "--fixed", "/dev/full"])


def test_a_full_disk_at_the_last_save_loses_no_training(tune, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(sl.InputError, match=r"No space.*--resume"):
        patch.setattr(run_module, "loss_plot", full)
        tune("classify", REVIEWS)
    run = tune("classify", REVIEWS, resume=True)
    torch.testing.assert_close(weights(run.path), weights(tune("classify", REVIEWS, "whole").path))


def test_a_file_that_has_a_name_of_the_runs_is_set_aside(tune, tmp_path, monkeypatch):
    with stopping_at_a_checkpoint(monkeypatch):
        tune("classify", REVIEWS, save_steps=1)
    (tmp_path / "run/config.json").write_text("mine", encoding="utf-8")
    run = tune("classify", REVIEWS, resume=True)
    assert (run.path / "config.json.1").read_text("utf-8") == "mine" and sl.load(run).labels


@pytest.mark.parametrize("kind", ["pretrain", "classify", "qa"])
def test_a_finished_run_lets_go_of_its_model(tune, quick, kind):
    def encoders():
        return sum(type(thing).__name__ == "BertModel" for thing in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = encoders()
        if kind == "pretrain":
            sl.pretrain(**quick)
        else:
            tune(kind, QUESTIONS if kind == "qa" else REVIEWS)
        assert encoders() == before
    finally:
        gc.enable()


def test_only_cuda_copies_a_batch_in_the_background():
    spy = SimpleNamespace(to=lambda device, non_blocking: non_blocking)
    copies = [Batch({"x": spy}, {}, 0).on(device)["x"] for device in ("cpu", "mps", "cuda:1")]
    assert copies == [False, False, True]


def test_on_a_stop_every_process_waits_for_the_save(quick, monkeypatch):
    @contextmanager
    def already_asked_to_stop():
        yield SimpleNamespace(is_set=lambda: True)

    saved = []
    monkeypatch.setattr(loop, "deferred_interrupt", already_asked_to_stop)
    monkeypatch.setattr(
        checkpoints,
        "wait_for_everyone",
        lambda: saved.extend(quick["output_dir"].glob("checkpoints/*")),
    )
    with pytest.raises(KeyboardInterrupt):
        sl.pretrain(**quick)
    assert len(saved) == 1
