"""kill -9, at random moments and at each step of writing to disk."""

import multiprocessing
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import spanbert_lite as sl
from spanbert_lite.pretraining.pretrain import PretrainingJob
from spanbert_lite.text import corpus as cache
from spanbert_lite.training import checkpoints
from spanbert_lite.training import run as run_module
from tests.helpers import ARTICLES, weights

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(sys.platform != "linux", reason="needs SIGKILL and a fork server"),
]


def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)


def half_removed(folder, remove=shutil.rmtree, **options):
    """Die while deleting the newest checkpoint, when the run has just finished."""
    for file in Path(folder).rglob("optimizer.safetensors"):
        if file.parent.name.endswith("040"):
            file.unlink()
            die()
    remove(folder, **options)


def victim(settings, moment, variables):
    os.environ.update(variables)
    torch.set_num_threads(1)
    if moment == "tokenising":
        cache.write_json = die
    elif moment == "saving":
        checkpoints.write_json = die  # the weights and moments are already written
    elif moment == "finishing":
        run_module.loss_plot = die
    elif moment == "cleaning up":
        shutil.rmtree = half_removed
    elif moment is not None:
        original = PretrainingJob.batch

        def batch(*arguments):
            PretrainingJob.batch = original
            threading.Timer(moment, die).start()
            return original(*arguments)

        PretrainingJob.batch = batch
    sl.pretrain(**settings, resume=True)


def test_a_run_killed_again_and_again_ends_bit_for_bit_the_same(quick, tmp_path):
    context = multiprocessing.get_context("forkserver")  # imports torch once for all victims
    context.set_forkserver_preload([__name__, "spanbert_lite.pretraining.pretrain"])
    variables = {"SPANBERT_LITE_CACHE": str(tmp_path / "cache")}
    settings = quick | {"max_steps": 40, "save_steps": 1, "corpus": ARTICLES}

    def run(moment, **changes):
        process = context.Process(target=victim, args=(settings | changes, moment, variables))
        process.start()
        process.join(120)
        return process.exitcode

    delays = np.random.default_rng(0).uniform(0, 0.04, 6).tolist()
    for moment in ["tokenising", *delays[:3], "saving", *delays[3:], "finishing", "cleaning up"]:
        assert run(moment) == -signal.SIGKILL, moment
    assert run(None) == run(None, output_dir=tmp_path / "unbroken") == 0
    killed, unbroken = (sl.Run.open(tmp_path / name) for name in ("run", "unbroken"))
    torch.testing.assert_close(weights(killed.path), weights(unbroken.path), atol=0, rtol=0)
    assert killed.history == unbroken.history
    assert not [*tmp_path.rglob(".partial-*"), *tmp_path.rglob("step-*")]
