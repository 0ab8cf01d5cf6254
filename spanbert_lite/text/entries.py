"""Cache entries: made once, by one process, and whole or not at all."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from spanbert_lite.report import InputError, say
from spanbert_lite.storage import (
    atomic_folder,
    cache_folder,
    make_writable,
    read_json,
    remove_folder,
    write_json,
)

T = TypeVar("T")
_CHECKSUMS = "checksums.json"


def digest(recipe: str, files: Sequence[Path]) -> str:
    """A key from the files' content, so that they may move."""
    key = hashlib.sha256(recipe.encode())
    for path in files:
        try:
            with path.open("rb") as file:
                key.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror}).", path) from None
    return key.hexdigest()[:32]


def cached(kind: str, key: str, build: Callable[[Path], None], read: Callable[[Path], T]) -> T:
    """`read` an entry, after `build` has filled its folder if it is missing or damaged."""
    folder = cache_folder() / kind / key
    if (found := _readable(folder, read)) is not None:
        return found
    make_writable(folder.parent, "Set SPANBERT_LITE_CACHE to a folder of your own.")
    lock = FileLock(folder.parent / f".{key}.lock")  # the system frees it if its holder dies
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say("Another process is preparing this text. Waiting for it.")
        lock.acquire()
    except (OSError, NotImplementedError) as error:
        cure = "Set SPANBERT_LITE_CACHE to a folder on another disk."
        raise InputError(f"cannot be locked ({error}). {cure}", folder) from None
    try:
        if (found := _readable(folder, read)) is not None:
            return found
        if folder.exists():
            say("The cached copy is damaged, so it will be made again.")
            remove_folder(folder)
        for abandoned in folder.parent.glob(f".partial-{key}-*"):
            shutil.rmtree(abandoned)
        with atomic_folder(folder) as partial:
            build(partial)
            write_json(partial / _CHECKSUMS, _checksums(partial))
        return read(folder)
    except OSError as error:
        cure = "Free some space, or set SPANBERT_LITE_CACHE to another folder."
        raise InputError(f"cannot be written ({error.strerror}). {cure}", folder) from None
    finally:
        lock.release()


def _readable(folder: Path, read: Callable[[Path], T]) -> T | None:
    try:
        if (folder / _CHECKSUMS).exists() and read_json(folder / _CHECKSUMS) != _checksums(folder):
            return None
        return read(folder) if folder.exists() else None
    except (OSError, KeyError, ValueError):
        return None


def _checksums(folder: Path) -> dict[str, str]:
    """A crash or a full disk can leave a file of the right size with zeros in it."""
    files = (file for file in folder.iterdir() if file.is_file() and file.name != _CHECKSUMS)
    return {file.name: digest("", [file]) for file in files if not file.name.startswith(".")}
