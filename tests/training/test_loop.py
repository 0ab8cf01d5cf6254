import signal
from functools import partial
from itertools import count

import pytest
import torch
from accelerate import Accelerator

import spanbert_lite as sl
from spanbert_lite.models.folder import list_checkpoints
from spanbert_lite.pretraining.pretrain import PretrainingJob
from spanbert_lite.storage import read_json
from spanbert_lite.training import checkpoints, devices, loop
from tests.helpers import LINES, tiny_stock, weights


def ctrl_c(_):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("objective", ["spanbert", "bert"])
def test_accumulation_equals_one_large_batch(no_dropout, updates, objective):
    settings = no_dropout | {"max_steps": 1, "max_grad_norm": 1e9, "objective": objective}
    for size in (None, 3, 1):
        sl.pretrain(**settings, micro_batch_size=size, overwrite=True)
    for update in updates[1:]:
        torch.testing.assert_close(update["gradient"], updates[0]["gradient"], atol=1e-6, rtol=1e-4)


def test_clipping_warm_up_decay_and_the_new_heads_rate(quick, updates):
    sl.pretrain(**quick | {"max_steps": 10}, warmup=0.2, max_grad_norm=0.01, learning_rate=1e-3)
    assert [u["gradient"].norm().item() for u in updates] == pytest.approx([0.01] * 10, rel=1e-3)
    shares = [0.25, 0.75, *((9.5 - step) / 8 for step in range(2, 10))]
    assert [u["rates"][0] for u in updates] == pytest.approx([1e-3 * share for share in shares])
    assert updates[1]["rates"] == pytest.approx([7.5e-4] * 4 + [7.5e-3] * 2)  # encoder, MLM; SBO


def test_each_epoch_sees_each_block_once_with_new_masks(quick, monkeypatch):
    seen, original = {}, PretrainingJob.batch

    def batch(job, epoch, indices):
        made = original(job, epoch, indices)
        for index, positions in zip(indices, made.inputs["masked_positions"], strict=True):
            assert (epoch, index) not in seen
            seen[epoch, index] = positions[positions >= 0].tolist()
        return made

    monkeypatch.setattr(PretrainingJob, "batch", batch)
    sl.pretrain(**quick | {"max_steps": None}, epochs=2)
    size = len(seen) // 2
    assert sorted(seen) == [(epoch, index) for epoch in range(2) for index in range(size)]
    assert sum(seen[0, index] != seen[1, index] for index in range(size)) > 0.8 * size


def test_a_budget_in_minutes_drives_the_schedule(quick, updates, monkeypatch):
    class Clock:  # each update takes six seconds
        perf_counter = staticmethod(lambda: 6.0 * len(updates))

    monkeypatch.setattr(loop, "time", Clock)
    run = sl.pretrain(**quick | {"max_steps": None}, minutes=1, learning_rate=1e-3, warmup=0)
    assert (run.metrics["steps"], run.metrics["seconds"]) == (10, 60)
    assert updates[-1]["rates"][0] == pytest.approx(1e-4, rel=0.01)


def test_ctrl_c_leaves_a_run_that_resumes_bit_for_bit(quick, at_batch, tmp_path):
    unbroken = sl.pretrain(**quick | {"output_dir": tmp_path / "unbroken"})
    handler = signal.getsignal(signal.SIGINT)
    at_batch(4, ctrl_c)
    with pytest.raises(KeyboardInterrupt, match="saved at step 4"):
        sl.pretrain(**quick, resume=True)
    assert signal.getsignal(signal.SIGINT) is handler
    with pytest.raises(sl.InputError, match="unfinished run"):
        sl.pretrain(**quick)
    resumed = sl.pretrain(**quick, resume=True)
    torch.testing.assert_close(weights(resumed.path), weights(unbroken.path), atol=0, rtol=0)
    assert resumed.history == unbroken.history
    assert not (resumed.path / "checkpoints").exists()


def test_a_repeated_sigterm_still_saves(quick, at_batch):
    at_batch(2, lambda _: [signal.raise_signal(signal.SIGTERM) for _ in range(2)])
    with pytest.raises(KeyboardInterrupt, match="saved at step 2"):
        sl.pretrain(**quick)


def test_resuming_with_other_settings_or_text_is_refused_by_name(quick, at_batch, tmp_path):
    at_batch(2, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        sl.pretrain(**quick)
    with pytest.raises(sl.InputError, match="--batch-size was 8 and is now 4"):
        sl.pretrain(**quick | {"batch_size": 4}, resume=True)
    (tmp_path / "other.txt").write_text("\n\n".join(LINES), encoding="utf-8")
    with pytest.raises(sl.InputError, match="the text or the tokenizer changed"):
        sl.pretrain(**quick | {"corpus": tmp_path / "other.txt"}, resume=True)
    assert sl.pretrain(**quick, resume=True, micro_batch_size=2).metrics["steps"] == 6


def test_a_non_finite_loss_stops_and_its_advice_works(quick, at_batch, tmp_path):
    at_batch(6, lambda job: job.model.mlm.dense.weight.data.fill_(float("nan")))
    with pytest.raises(sl.InputError, match=r"no longer finite.*--learning-rate.*step-000000005"):
        sl.pretrain(**quick | {"max_steps": 9}, save_steps=1)
    kept = list_checkpoints(quick["output_dir"])
    assert [folder.name[-1] for folder in kept] == ["4", "5"]
    assert all(tensor.isfinite().all() for tensor in weights(kept[-1]).values())
    run = sl.pretrain(**quick | {"model": kept[-1], "output_dir": tmp_path / "second"})
    assert run.metrics["mlm_loss"] < 10


def test_checkpoints_with_a_huge_loss_do_not_displace_the_last_good_one(quick, monkeypatch):
    steps, original = count(1), PretrainingJob.batch

    def batch(job, *arguments):
        factor = {3: 1e4, 7: float("nan")}.get(next(steps), 1)
        job.model.mlm.bias.data.mul_(factor)
        return original(job, *arguments)

    monkeypatch.setattr(PretrainingJob, "batch", batch)
    with pytest.raises(sl.InputError, match=r"last good checkpoint is .*step-00000000[12]"):
        sl.pretrain(**quick | {"max_steps": 9}, save_steps=1)
    assert len(list_checkpoints(quick["output_dir"])) == 3


def test_an_interrupted_overwrite_keeps_the_old_run_and_says_so(quick, at_batch, capsys):
    first = sl.pretrain(**quick)
    at_batch(2, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        sl.pretrain(**quick, overwrite=True, seed=1)
    assert sl.Run.open(first.path) == first
    sl.load(first.path)
    assert capsys.readouterr().err.count("a newer run here is unfinished") == 2
    (first.path / "spanbert_lite.json").unlink()
    with pytest.raises(sl.InputError, match="not a finished run"):
        sl.Run.open(first.path)


def test_a_failed_save_costs_no_earlier_checkpoint(quick, at_batch, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        at_batch(3, lambda _: patch.setattr(checkpoints, "write_json", full_disk))
        with pytest.raises(sl.InputError, match="No space left"):
            sl.pretrain(**quick, save_steps=2)
    assert [p.name for p in (quick["output_dir"] / "checkpoints").iterdir()] == ["step-000000002"]
    assert sl.pretrain(**quick, resume=True).metrics["steps"] == 6


def test_nothing_is_overwritten_unasked(quick):
    folder = quick["output_dir"]
    folder.mkdir()
    for name in ("metrics.json", "notes.txt"):
        (folder / name).write_text("mine", encoding="utf-8")
    with pytest.raises(sl.InputError, match=r"would replace: metrics\.json"):
        sl.pretrain(**quick, overwrite=True)
    (folder / "metrics.json").unlink()
    first = sl.pretrain(**quick)
    with pytest.raises(sl.InputError, match="finished run"):
        sl.pretrain(**quick)
    assert sl.pretrain(**quick, resume=True) == first
    sl.pretrain(**quick, overwrite=True, sbo_weight=0)
    assert not (folder / "heads.safetensors").exists()
    assert (folder / "notes.txt").read_text(encoding="utf-8") == "mine"


@pytest.fixture
def fp16_on_a_cpu(monkeypatch):
    """A T4's path. PyTorch can follow it on a CPU, where Accelerate would leave it out."""
    monkeypatch.setattr(devices, "choose_precision", lambda _, precision: (precision, ""))

    def accelerator(**options):
        made = Accelerator(**options)
        if made.mixed_precision == "fp16" and not made.scaler:
            made.native_amp, made.scaler = True, torch.amp.GradScaler("cpu")
        return made

    monkeypatch.setattr(devices, "Accelerator", accelerator)


def test_fp16_skips_an_update_that_overflows_and_saves_its_scale(quick, fp16_on_a_cpu, monkeypatch):
    monkeypatch.setattr(torch.amp, "GradScaler", partial(torch.amp.GradScaler, init_scale=2.0**40))
    monkeypatch.setattr(loop, "set_dropout", lambda *_: ctrl_c(None))
    for step in (1, 2):
        with pytest.raises(KeyboardInterrupt):
            sl.pretrain(**quick | {"precision": "fp16"}, resume=True)
        saved = list_checkpoints(quick["output_dir"])[-1]
        assert read_json(saved / "checkpoint.json")["loss_scaler"]["scale"] == 2.0 ** (40 - step)
    name = "bert.embeddings.word_embeddings.weight"
    assert torch.equal(weights(saved)[name], weights(quick["model"])[name])


@pytest.mark.usefixtures("fp16_on_a_cpu")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_low_precision_follows_fp32_and_resumes(no_dropout, at_batch, device, precision):
    settings = no_dropout | {"max_steps": 30, "overwrite": True}
    exact = sl.pretrain(**settings).metrics
    at_batch(10, ctrl_c)
    settings |= {"device": device, "precision": precision, "resume": True}
    with pytest.raises(KeyboardInterrupt):
        sl.pretrain(**settings)
    low = sl.pretrain(**settings).metrics
    assert exact["mlm_loss"] < exact["initial_mlm_loss"] - 0.1
    for name in ("mlm_loss", "sbo_loss"):
        assert low[name] != exact[name]
        assert low[name] == pytest.approx(exact[name], abs=0.03)


@pytest.mark.parametrize("objective", ["spanbert", "bert"])
@pytest.mark.parametrize("budget", [1, 1000, 6000])  # the last is more than an epoch
def test_a_budget_in_tokens_ends_with_the_update_that_reaches_it(quick, objective, budget):
    run = sl.pretrain(**quick | {"max_steps": None}, max_tokens=budget, objective=objective)
    tokens = [0, *(point["tokens"] for point in run.history["train"])]
    assert tokens[-2] < budget <= tokens[-1] == run.metrics["tokens"]


def test_resuming_from_another_model_or_sampler_is_refused(no_dropout, at_batch, wordpiece):
    at_batch(2, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        sl.pretrain(**no_dropout)
    with pytest.raises(sl.InputError, match="the sampler changed"):
        sl.pretrain(**no_dropout, resume=True, sampler=lambda *_: [(0, 0)])
    stock = tiny_stock("bert", wordpiece, dropout=0.0)
    stock.get_input_embeddings().weight.data *= 2
    stock.save_pretrained(no_dropout["model"])
    with pytest.raises(sl.InputError, match="the starting model changed"):
        sl.pretrain(**no_dropout, resume=True)
