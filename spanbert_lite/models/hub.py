"""Turn a model's name into a local folder, so that everything after it works offline."""

import re
from fnmatch import fnmatch
from functools import cache
from os import PathLike
from pathlib import Path

from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_url,
    model_info,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import disable_progress_bars

from spanbert_lite.course.catalogue import catalogue, data_folder, download
from spanbert_lite.report import InputError, say
from spanbert_lite.storage import atomic_folder, make_writable, remove_folder

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_SMALL_FILES = ["*.json", "*.txt", "*.model", "README.md"]


def model_folder(name: str | Path, weights: bool = True) -> Path:
    """`name` itself if it is on disk, otherwise its copy in the data folder, or from the hub."""
    name = Path(name) if isinstance(name, PathLike) else name
    if not isinstance(name, str | Path) or not name:
        raise InputError(f"A model is named by a hub name or a folder, not by {name!r:.40}.")
    path = Path(name).expanduser()
    if any(path.glob("checkpoints/step-*")) and not (path / "config.json").exists():
        raise InputError("is an unfinished run. Give its command again, with --resume.", path)
    if path.exists():
        return path
    if isinstance(name, Path) or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?(@[\w./-]+)?", name):
        raise InputError("there is no such model folder. Check the path.", path)
    return _downloaded(name, weights) or _from_hub(name, weights)


def _repository(name: str) -> tuple[str, str | None]:
    """`owner/model@revision` in its parts. The lessons' models are pinned in the catalogue."""
    repository, _, revision = name.partition("@")
    models = catalogue("models")
    entry = models.get(repository) or models.get(f"{repository}:tokenizer") or {}
    return repository, revision or entry.get("revision")


@cache
def _from_hub(name: str, weights: bool) -> Path:
    # With no network, `from_pretrained` retries file after file for minutes, even when the model
    # is cached. This asks once.
    cached = _cached(name, weights)
    try:
        wanted = _listing(name, weights)[1]
        repository, revision = _repository(name)
        if weights and not cached:
            say(f"Downloading {name} from the Hugging Face hub.")
        with disable_progress_bars():
            return Path(snapshot_download(repository, revision=revision, allow_patterns=wanted))
    except Exception as error:  # the hub's errors share no base class with its HTTP client's
        if cached:
            return cached
        if isinstance(error, RevisionNotFoundError):
            raise InputError(f"The hub has no such revision as {name!r} names.") from None
        if isinstance(error, RepositoryNotFoundError):  # gated ones too
            raise InputError(
                f"The model {name!r} is not a folder here, and the Hugging Face hub does not show "
                "it to you. Check the name. If it is gated or private, accept its terms on its "
                "page, and log in with `hf auth login`."
            ) from None
        raise InputError(
            f"The model {name!r} is not a folder here, and could not be fetched from the Hugging "
            f"Face hub ({type(error).__name__}). Check the name and the network, or name a folder "
            "that holds it."
        ) from None


def _listing(name: str, weights: bool) -> tuple[str | None, list[str]]:
    """The model's commit, and those of its files that we use."""
    repository, revision = _repository(name)
    info = model_info(repository, revision=revision, timeout=10)
    files = [file.rfilename for file in info.siblings or [] if "/" not in file.rfilename]
    patterns = list(_SMALL_FILES)
    if weights:
        safe = any(fnmatch(file, _WEIGHTS[0]) for file in files)
        patterns += [_WEIGHTS[0], "heads.safetensors"] if safe else [_WEIGHTS[1]]
    return info.sha, [file for file in files if any(fnmatch(file, p) for p in patterns)]


def download_model(name: str, target: Path, weights: bool = True) -> None:
    """Make `target` a plain folder with the model's files, each checked against the hub's hash."""
    try:
        revision, names = _listing(name, weights)
        urls = {file: hf_hub_url(_repository(name)[0], file, revision=revision) for file in names}
        facts = {file: get_hf_file_metadata(url) for file, url in urls.items()}
    except Exception as error:
        problem = f"{type(error).__name__}). Check the network, and HF_HUB_OFFLINE."
        raise InputError(f"The Hugging Face hub did not list {name} ({problem}") from None
    make_writable(target.parent, "Set SPANBERT_LITE_DATA to a folder of your own.")
    say(f"Downloading {name}{'' if weights else ', without its weights'}.")
    with atomic_folder(target) as folder:
        for file, fact in facts.items():
            download(urls[file], folder / file, fact.size or 0, str(fact.etag))
        if target.exists():  # its tokenizer alone
            remove_folder(target)


def local_model(name: str, weights: bool = True) -> Path | None:
    """A hub model's folder, if it can be had with no network."""
    return _downloaded(name, weights) or _cached(name, weights)


def _downloaded(name: str, weights: bool) -> Path | None:
    return if_usable(data_folder() / "models" / name, weights)


def _cached(name: str, weights: bool) -> Path | None:
    repository, revision = _repository(name)
    config = try_to_load_from_cache(repository, "config.json", revision=revision)
    return if_usable(Path(config).parent, weights) if isinstance(config, str) else None


def if_usable(folder: Path, weights: bool) -> Path | None:
    has_weights = any(any(folder.glob(pattern)) for pattern in _WEIGHTS)
    return folder if (folder / "config.json").is_file() and (has_weights or not weights) else None
