import pytest
from huggingface_hub import constants

from spanbert_lite import InputError
from spanbert_lite.models.hub import PINNED_REVISIONS, download_model, local_model, model_folder
from tests.local_site import MODEL, local_site

TINY = "google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture
def site(tmp_path, monkeypatch):
    with local_site(tmp_path, monkeypatch) as site:
        yield site


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        (MODEL, "main"),
        (f"{MODEL}@v2", "v2"),
        (TINY, PINNED_REVISIONS[TINY]),
        (f"{TINY}@main", "main"),
    ],
)
def test_a_revision_is_the_named_one_or_the_pinned_one(site, name, revision):
    assert model_folder(name) == local_model(name)
    assert site.revisions[0] == revision


def test_only_the_files_that_we_use_are_downloaded(site):
    assert names_in(model_folder(MODEL, weights=False)) == ["config.json", "vocab.txt"]
    assert local_model(MODEL) is None
    assert names_in(model_folder(MODEL)) == ["config.json", "model.safetensors", "vocab.txt"]


def test_pickled_weights_are_taken_if_there_are_no_others(site):
    del site.model_files["model.safetensors"]
    assert "pytorch_model.bin" in names_in(model_folder(MODEL))


def test_a_model_with_no_weights_is_refused(site):
    del site.model_files["model.safetensors"], site.model_files["pytorch_model.bin"]
    with pytest.raises(InputError, match="PyTorch weights"):
        model_folder(MODEL)


@pytest.mark.parametrize("name", [MODEL, TINY])
@pytest.mark.parametrize("weights", ["model.safetensors", "pytorch_model.bin"])
def test_a_cached_model_needs_no_hub(site, monkeypatch, name, weights):
    site.model_files = {"config.json": b"{}", weights: b"weights"}
    folder = model_folder(name)
    site.refusal = 503, "Down"
    assert model_folder(name) == folder
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert model_folder(name) == folder


@pytest.mark.parametrize("name", [MODEL, TINY])
def test_a_cached_tokenizer_is_not_taken_for_a_whole_model(site, monkeypatch, name):
    folder = model_folder(name, weights=False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert model_folder(name, weights=False) == folder
    with pytest.raises(InputError, match="could not be fetched"):
        model_folder(name)


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((403, "GatedRepo"), "hf auth login"),
        ((404, "RepoNotFound"), "Check the name"),
        ((404, "RevisionNotFound"), "does not have the revision"),
        ((503, "Down"), "could not be fetched"),
    ],
)
def test_a_refusal_is_explained(site, refusal, message):
    site.refusal = refusal
    with pytest.raises(InputError, match=message):
        model_folder(MODEL)


def test_a_copy_in_the_data_folder_is_plain_and_replaces_the_hub(site, tmp_path):
    copy = tmp_path / "data" / "models" / MODEL
    download_model(MODEL, copy, weights=False)
    download_model(MODEL, copy)
    assert names_in(copy) == ["config.json", "model.safetensors", "vocab.txt"]
    assert not any(path.is_symlink() for path in copy.iterdir())
    site.refusal = 503, "Down"
    assert model_folder(MODEL) == copy


def test_a_copy_with_a_wrong_checksum_is_not_kept(site, tmp_path):
    site.faults["model.safetensors"] = ["junk"]
    with pytest.raises(InputError, match="wrong checksum"):
        download_model(MODEL, tmp_path / "models" / "copy")
    assert names_in(tmp_path / "models") == []
