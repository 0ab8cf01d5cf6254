"""What we assume of GPUs, and of a newcomer's first guesses."""

import json
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

import spanbert_lite as sl
from spanbert_lite.cli.main import main
from spanbert_lite.course.workshop import doctor, torch_build
from tests.helpers import QUESTIONS, SAMPLES, as_flags


@pytest.mark.parametrize(
    ("gpu", "build"),
    [
        (None, "cpu"),
        ((7.0, 580), "cu126"),
        ((7.5, 550), "cu126"),
        ((7.5, 580), "cu130"),
        ((12.0, 570), "cu130"),
    ],
)
def test_the_build_of_pytorch_suits_the_gpu(gpu, build):
    assert torch_build.suitable_build(gpu) == build


def test_an_install_goes_on_if_pytorchs_index_cannot_be_reached(monkeypatch, capsys):
    pip = MagicMock(return_value=SimpleNamespace(returncode=1))
    monkeypatch.setattr(torch_build.subprocess, "run", pip)
    monkeypatch.setattr(torch_build, "nvidia_gpu", lambda: (7.0, 535))
    monkeypatch.delenv("SPANBERT_LITE_OFFLINE")
    torch_build.main()
    assert f"{torch_build.INDEX}/cu126" in pip.call_args.args[0]
    assert "from PyPI" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("step", "level"), [("raise RuntimeError('no kernel image')", "FAIL"), ("print(500)", "note")]
)
def test_doctor_names_the_build_for_a_gpu_that_is_not_used(monkeypatch, step, level):
    monkeypatch.setattr(doctor, "_TRAINING_STEP", step)
    monkeypatch.setattr(doctor, "nvidia_gpu", lambda: (7.0, 535))
    assert dict(doctor.training())[level].endswith("/cu126")


def test_finetune_with_no_task_has_help(capsys):
    main(["finetune", "-h"])
    assert "finetune ner" in capsys.readouterr().out


def test_one_size_serves_as_a_list_of_sizes(bert, tmp_path):
    files = {"train_file": QUESTIONS, "test_file": QUESTIONS, "output_dir": tmp_path}
    quick = {"splits": 1, "epochs": 1, "min_steps": 1, "learning_rates": 1e-4}
    sl.few_shot("qa", model=bert, sizes=2, max_seq_length=64, **files, **quick)
    assert (tmp_path / "few_shot.json").is_file()


def test_two_hints_do_not_run_together(tune):
    with pytest.raises(sl.InputError, match=r"as JSONL first\. If it is for another task"):
        tune("qa", [{"text": "It is.", "label": "yes"}])


def test_a_flag_that_equals_its_default_still_beats_the_preset(bert, tmp_path):
    files = {"train_file": QUESTIONS, "dev_file": QUESTIONS, "output_dir": tmp_path}
    flags = {"preset": "crf-report", "warmup": 0.1, "max_steps": 1, "max_seq_length": 128}
    main(["finetune", "qa", *as_flags({"model": bert, "overlap": 16} | files | flags)])
    stored = json.loads((tmp_path / "spanbert_lite.json").read_bytes())["settings"]
    assert (stored["warmup"], stored["warmup_steps"]) == (0.1, None)


def test_coreference_reads_as_many_documents_at_once_as_asked(tune):
    resolver = sl.load(tune("coref", SAMPLES / "stories.conll"), batch_size=2)
    sizes = []
    resolver.task.model.register_forward_pre_hook(
        lambda _, __, inputs: sizes.append(len(inputs["input_ids"])), with_kwargs=True
    )
    resolver(["It is the sea."] * 3)
    assert sizes == [2, 1]
