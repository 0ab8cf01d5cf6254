"""Tiny tokenizers and random models, built here so that unit tests need no network."""

import os
import signal
from importlib.util import find_spec

import pytest
import torch
import transformers

import spanbert_lite as sl
from spanbert_lite.text.tags import TAGGER
from spanbert_lite.text.tokenizer import train_vocabulary
from tests.helpers import ARTICLES, byte_level, tiny_stock, unavailable

os.environ["SPANBERT_LITE_OFFLINE"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # a core each, for the worker and for what it starts
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
transformers.logging.disable_progress_bar()
# A shell starts a background job with SIGINT ignored, and some tests press Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPANBERT_LITE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SPANBERT_LITE_RUNS", str(tmp_path_factory.mktemp("runs")))
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture
def real_tagger():
    if not (find_spec("spacy") and find_spec(TAGGER)):
        unavailable("spaCy's English model is not installed")


@pytest.fixture(scope="session")
def wordpiece():
    return train_vocabulary([ARTICLES], 700)


@pytest.fixture(scope="session")
def bpe():
    return byte_level(600)


@pytest.fixture(params=["wordpiece", "bpe"])
def tokenizer(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def family_folder(tmp_path_factory, wordpiece, bpe):
    """A function that saves a random model of one family, with its tokenizer."""

    def save(family, head="AutoModelForMaskedLM"):
        folder = tmp_path_factory.mktemp(family)
        tokenizer = bpe if family == "roberta" else wordpiece
        tiny_stock(family, tokenizer, head).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="session")
def bert(family_folder):
    return family_folder("bert")


@pytest.fixture
def quick(bert, tmp_path):
    """Keywords for a run of well under a second."""
    return {
        "preset": "paper",
        "corpus": ARTICLES,
        "model": bert,
        "output_dir": tmp_path / "run",
        "max_steps": 6,
        "batch_size": 8,
        "max_seq_length": 48,
        "evaluations": 2,
        "device": "cpu",
        "precision": "fp32",
    }


@pytest.fixture
def tune(bert, tmp_path):
    """A function that fine-tunes a tiny model on one file, which is its dev file too."""

    def finetune(task, file, name="run", **keywords):
        files = {"train_file": file, "dev_file": file, "output_dir": tmp_path / name}
        quick = {"max_steps": 2, "evaluations": 1, "device": "cpu", "precision": "fp32"}
        return sl.finetune(task, **{"model": bert, "max_seq_length": 64} | files | quick | keywords)

    return finetune
