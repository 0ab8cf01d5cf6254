"""Turn a model's name into a local folder, so that everything after it works offline."""

import re
from functools import cache
from pathlib import Path

from huggingface_hub import model_info, snapshot_download, try_to_load_from_cache
from huggingface_hub.utils import disable_progress_bars

from spanbert_lite.report import InputError, say

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_SMALL_FILES = ["*.json", "*.txt", "*.model", "README.md"]


def model_folder(name: str | Path, weights: bool = True) -> Path:
    """`name` itself if it is on disk, otherwise its copy from the Hugging Face hub."""
    if not isinstance(name, str | Path) or not name:
        raise InputError(f"A model is named by a hub name or a folder, not by {name!r:.40}.")
    path = Path(name).expanduser()
    if path.exists():
        return path
    if isinstance(name, Path) or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise InputError("there is no such model folder. Check the path.", path)
    return _from_hub(name, weights)


@cache
def _from_hub(name: str, weights: bool) -> Path:
    # With no network, `from_pretrained` retries file after file for minutes, even when the model
    # is cached. This asks once.
    cached = _cached(name, weights)
    try:
        files = [file.rfilename for file in model_info(name, timeout=10).siblings or []]
        wanted = list(_SMALL_FILES)
        if weights:
            safe = any(re.fullmatch(r"model.*\.safetensors", file) for file in files)
            wanted += [_WEIGHTS[0], "heads.safetensors"] if safe else [_WEIGHTS[1]]
            if not cached:
                say(f"Downloading {name} from the Hugging Face hub.")
        with disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns="*/*"))
    except Exception as error:  # the hub's errors share no base class with its HTTP client's
        if cached:
            return cached
        raise InputError(
            f"The model {name!r} is not a folder here, and could not be fetched from the Hugging "
            f"Face hub ({type(error).__name__}). Check the name and the network, or name a folder "
            "that holds it."
        ) from None


def _cached(name: str, weights: bool) -> Path | None:
    config = try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    has_weights = any(any(folder.glob(pattern)) for pattern in _WEIGHTS)
    return folder if has_weights or not weights else None
