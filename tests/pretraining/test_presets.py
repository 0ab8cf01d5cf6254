import json

import pytest
import torch

import spanbert_lite as sl
from spanbert_lite.cli.main import main
from spanbert_lite.pretraining.pretrain import PretrainingJob
from spanbert_lite.pretraining.settings import PretrainSettings
from tests.helpers import as_flags


@pytest.mark.parametrize("size", ["base", "large"])
def test_the_papers_settings(size):
    keywords = {"preset": f"spanbert-{size}", "corpus": "text", "output_dir": "run"}
    s = PretrainSettings.from_keywords(keywords)
    assert (s.from_scratch, s.max_seq_length, s.batch_size) == (size, 512, 256)
    assert (s.max_steps, s.epochs, round(s.warmup * 2.4e6), s.learning_rate) == (
        2.4e6,
        None,
        1e4,
        1e-4,
    )
    with pytest.raises(sl.InputError, match="spanbert presets go with --from-scratch"):
        PretrainSettings.from_keywords(keywords | {"model": "mine"})


def test_continue_moves_the_new_head_before_anything_else(quick, monkeypatch):
    states, original = [], PretrainingJob.batch

    def batch(job, *arguments):
        states.append({key: t.clone() for key, t in job.model.state_dict().items()})
        return original(job, *arguments)

    monkeypatch.setattr(PretrainingJob, "batch", batch)
    main(["pretrain", *as_flags(quick | {"preset": "continue", "max_steps": 40})])

    def moved(step):
        return {
            k.split(".")[0] for k, t in states[step].items() if not torch.equal(t, states[0][k])
        }

    assert moved(2) == {"sbo"}  # 5% of 40 updates
    assert moved(3) == {"sbo", "mlm", "encoder"}


def test_prepare_leaves_pretrain_nothing_to_tokenise(quick, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SPANBERT_LITE_CACHE", str(tmp_path / "cache"))
    recipes = [
        ({"tokenizer": quick["model"]}, {}),
        ({"vocab_size": 400}, {"model": None, "from_scratch": "tiny", "vocab_size": 400}),
    ]
    for flags, _ in recipes:
        main(["prepare", *as_flags({"corpus": quick["corpus"], **flags})])
        assert json.loads(capsys.readouterr().out)["corpus"]["documents"] == 20
    monkeypatch.delattr("spanbert_lite.storage.atomic_folder")
    for _, changes in recipes:
        assert sl.pretrain(**quick | changes, overwrite=True).metrics["steps"] == 6
