"""The default recipe for continuing a model."""

import json
from unittest import mock

import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

import spanbert_lite as sl
from spanbert_lite.cli.main import main
from spanbert_lite.heads.sampled_softmax import SampledLoss
from spanbert_lite.masking.spans import mask_budget, sample_mixed
from spanbert_lite.pretraining import settings
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.training import best
from tests.helpers import LINES, as_flags, stopped_then_resumed, weights


@pytest.fixture
def default(quick):
    del quick["preset"]
    return quick | {"max_steps": 20, "learning_rate": 3e-3}


def stored(folder):
    return json.loads((folder / "spanbert_lite.json").read_text(encoding="utf-8"))["settings"]


@pytest.mark.parametrize(
    ("keywords", "adapts"),
    [
        ({}, True),
        ({"preset": None, "from_scratch": None}, True),
        ({"preset": "adapt"}, True),
        ({"preset": "paper"}, False),
        ({"preset": "continue"}, False),
        ({"preset": "spanbert-base"}, False),
        ({"from_scratch": "tiny"}, False),
        ({"objective": "bert"}, False),
        ({"objective": "corefbert"}, False),
    ],
)
def test_it_is_the_default_only_when_spanbert_continues_a_model(keywords, adapts):
    s = PretrainSettings.from_keywords({"corpus": "text", "output_dir": "run"} | keywords)
    s = s.with_learning_rates(hidden_size=128)
    recipe = s.mask_rate, s.softmax_samples, s.new_words, s.embedding_learning_rate
    assert (recipe == (0.15, 0, 0, None)) != adapts
    assert s.keep == ("average" if adapts else "last" if keywords.get("preset") else "best")
    assert (s.masking == "mixed") == adapts


@pytest.mark.parametrize("other", [{"from_scratch": "tiny"}, {"objective": "pmr"}])
def test_it_is_refused_where_it_cannot_apply(other):
    with pytest.raises(sl.InputError, match="--preset adapt continues a model"):
        sl.pretrain(corpus="text", output_dir="run", preset="adapt", **other)


@pytest.mark.parametrize("words", [["--mask-rate", "0.15"], ["--mask_rate=0.15"]])
def test_a_flag_wins_even_when_it_has_the_papers_value(default, words):
    main(["pretrain", *as_flags(default | {"max_steps": 1}), *words])
    used = stored(default["output_dir"])
    assert (used["mask_rate"], used["masking"]) == (0.15, "mixed")


@pytest.mark.parametrize("dropout", ["never", "always"])
def test_every_update_samples_the_softmax_and_no_evaluation_does(default, monkeypatch, dropout):
    sampled_loss = mock.Mock(wraps=SampledLoss)
    monkeypatch.setattr("spanbert_lite.pretraining.model.SampledLoss", sampled_loss)
    sl.pretrain(**default | {"max_steps": 3}, dropout=dropout)
    assert sampled_loss.call_count == 3


def test_mixed_masking_spends_its_budget_on_both_kinds():
    rng = np.random.default_rng(0)
    for n in [1, 2, 3, 10, 126]:
        spans = sample_mixed(np.ones(n, bool), rng, 0.3)
        masked = [i for s, e in spans for i in range(s, e + 1)]
        assert masked == sorted(set(masked)) and len(masked) == mask_budget(n, 0.3)
    lengths = [e - s + 1 for _ in range(50) for s, e in sample_mixed(np.ones(126, bool), rng, 0.3)]
    assert 0.13 < sum(n for n in lengths if n > 1) / sum(lengths) < 0.19


@pytest.mark.parametrize("family", ["bert", "roberta", "albert"])
def test_the_saved_model_is_the_one_that_was_scored(default, family_folder, family, tmp_path):
    start = family_folder(family)
    run = sl.pretrain(**default | {"model": start, "softmax_samples": 50})
    assert run.metrics["mlm_loss"] < run.metrics["initial_mlm_loss"]
    exact = {"model": run.path, "output_dir": tmp_path / "again", "softmax_samples": 0}
    again = sl.pretrain(**default | exact | {"max_steps": 1})
    for name in ("mlm_loss", "sbo_loss"):
        assert again.metrics[f"initial_{name}"] == pytest.approx(run.metrics[name])

    tokenizer, ours = AutoTokenizer.from_pretrained(run.path), sl.load(run, device="cpu").model
    assert tokenizer.get_vocab() == AutoTokenizer.from_pretrained(start).get_vocab()
    ids = tokenizer(LINES[0][:80], return_tensors="pt")["input_ids"]
    logits = ours.mlm(ours.encode(ids, None)) @ ours.embeddings.T + ours.mlm.bias
    torch.testing.assert_close(AutoModelForMaskedLM.from_pretrained(run.path)(ids).logits, logits)


def test_the_result_lies_between_the_starting_and_the_best_weights(default, tmp_path):
    run = sl.pretrain(**default)
    best = sl.pretrain(**default | {"keep": "best", "output_dir": tmp_path / "best"})
    share, start, ends = run.metrics["trained_share"], weights(default["model"]), weights(best.path)
    assert 0 < share < 1
    for key, tensor in weights(run.path).items():
        wanted = ends[key] if key.startswith("sbo.") else start[key].lerp(ends[key], share)
        torch.testing.assert_close(tensor, wanted)


@pytest.mark.parametrize(
    ("losses", "share"),
    [
        ([4.8, 3.9, 3.6, 3.5, 3.4], 1.0),  # new text
        ([4.8, 3.9, 3.6, 3.5, 3.52], 1.0),
        ([4.8, 3.9, 3.6, 3.5, 3.6], 0.75),
        ([4.1, 3.95, 3.9, 4.0, 4.2], 0.2),  # familiar text
        ([4.1, 4.2, 4.5, 5.0, 9.0], 0.0),
    ],
)
def test_a_small_gain_justifies_only_a_small_move(losses, share):
    assert best.chosen_share(dict(zip(best.SHARES, losses, strict=True))) == share


def test_a_run_that_only_does_harm_keeps_the_starting_model(default, capsys):
    run = sl.pretrain(**default | {"learning_rate": 5.0})
    start, kept = weights(default["model"]), weights(run.path)
    assert all(torch.equal(kept[key], start[key]) for key in start)
    assert "keeps the starting weights" in capsys.readouterr().err


def test_an_overfitted_run_keeps_its_best_checkpoint_even_after_a_resume(default, monkeypatch):
    folder = default["output_dir"].parent
    (folder / "small.txt").write_text(" ".join(LINES[:3]), encoding="utf-8")
    (folder / "dev.txt").write_text(" ".join(LINES[3:12]), encoding="utf-8")
    files = {"corpus": folder / "small.txt", "dev_corpus": folder / "dev.txt"}
    long = {"max_steps": 120, "evaluations": 10, "save_steps": 100, "learning_rate": 1e-2}

    def train(name, **more):
        return sl.pretrain(**default | files | long | {"output_dir": folder / name}, **more)

    whole = train("whole", keep="best", softmax_samples=30)
    losses = [point["mlm_loss"] for point in whole.history["dev"][1:]]
    assert whole.metrics["mlm_loss"] == pytest.approx(min(losses)) != losses[-1]
    assert whole.metrics["best_step"] < 100
    resumed = stopped_then_resumed(train, monkeypatch, keep="best", softmax_samples=30)
    torch.testing.assert_close(weights(resumed.path), weights(whole.path), atol=0, rtol=0)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_resumed_run_keeps_the_defaults_that_it_began_with(default, monkeypatch, overwrite):
    whole = sl.pretrain(**default)

    def train(name, resume=False):
        if resume:
            monkeypatch.setitem(settings._ADAPT_RECIPE, "sbo_weight", 0.9)
        folder = default["output_dir"].parent / name
        return sl.pretrain(**default | {"output_dir": folder}, resume=resume, overwrite=overwrite)

    resumed = stopped_then_resumed(train, monkeypatch)
    torch.testing.assert_close(weights(resumed.path), weights(whole.path), atol=0, rtol=0)


def test_the_starting_models_pooler_is_passed_on(default, family_folder):
    """Or `adapt classify` would give the original encoder a head start."""
    start = family_folder("bert", "AutoModelForPreTraining")
    before, after = weights(start), weights(sl.pretrain(**default | {"model": start}).path)
    for key in ("bert.pooler.dense.weight", "bert.pooler.dense.bias"):
        assert torch.equal(before[key], after[key])


def test_the_help_shows_the_defaults_of_a_run_with_no_flags(capsys):
    with pytest.raises(SystemExit):
        main(["pretrain", "--help"])
    assert "(default: 1500)" in " ".join(capsys.readouterr().out.replace("│", " ").split())
