"""Where things are kept, and how to write them so that a crash leaves no half.

Cache entries: made once, by one process, and whole or not at all.
"""

import gzip
import hashlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from safetensors import SafetensorError

from spanbert_lite.report import InputError, say


def bundled(*parts: str) -> Path:
    """A path under data/ or notebooks/, in an installed wheel or in a checkout."""
    package = Path(__file__).parent
    root = package / "_bundled"
    return (root if root.is_dir() else package.parent).joinpath(*parts)


def from_stick(part: str) -> Path | None:
    """The `data` or the `lessons` that a workshop's start.py left in this environment."""
    folder = Path(sys.prefix, f"spanbert-lite-{part}")
    return folder if folder.is_dir() else None


def cache_folder() -> Path:
    named = os.environ.get("SPANBERT_LITE_CACHE")
    return Path(named).expanduser() if named else user_cache_path("spanbert-lite", appauthor=False)


def workspace() -> Path:
    """Where lessons and the demo keep their runs."""
    folder = Path(os.environ.get("SPANBERT_LITE_RUNS") or "~/spanbert-lite-runs").expanduser()
    make_writable(folder, "Set SPANBERT_LITE_RUNS to a folder of your own.")
    return folder


def make_writable(folder: Path, cure: str) -> None:
    """Create `folder` and prove that a file can be written in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / f".probe-{uuid.uuid4().hex}"
        probe.write_bytes(b"probe")
        probe.unlink()
    except OSError as error:
        raise InputError(f"cannot write here ({error.strerror}). {cure}", folder) from None


@contextmanager
def scratch_folder(parent: Path, label: str = "new") -> Iterator[Path]:
    """A hidden folder in which to assemble files before renaming them into place."""
    folder = parent / f".partial-{label}-{uuid.uuid4().hex}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_folder(target: Path) -> Iterator[Path]:
    """Fill the yielded folder; it becomes `target` whole, or not at all."""
    with scratch_folder(target.parent, target.name) as folder:
        yield folder
        for path in folder.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        try:
            folder.rename(target)
        except OSError:
            if not target.is_dir():  # otherwise another process has just made the same thing
                raise


def remove_folder(folder: Path) -> None:
    """It loses its name first, so that a crash cannot leave half of it looking whole."""
    with scratch_folder(folder.parent) as bin_:
        folder.rename(bin_ / folder.name)


def abandoned_folders(parent: Path) -> list[Path]:
    """What `scratch_folder` left behind when its process was killed."""
    return list(parent.glob(".partial-*-" + "[0-9a-f]" * 32))


def write_text(path: Path, text: str) -> None:
    write_lines(path, [text])


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Whole or not at all, and gzipped if the name says so. A link is followed, not replaced."""

    def write(target: Path) -> None:
        with (gzip.open if path.suffix == ".gz" else open)(target, "wb") as file:
            file.writelines(line.encode("utf-8", "backslashreplace") for line in lines)

    with explaining_failure(path):
        if is_stream(path):
            write(path)
            return
        real = path.resolve()
        with scratch_folder(real.parent) as folder:
            write(folder / real.name)
            if real.exists():  # a private file stays private
                shutil.copymode(real, folder / real.name)
            (folder / real.name).replace(real)


def is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def explaining_failure(
    path: Path, advice: str = "Free some space, and try again."
) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"could not be written ({reason}). {advice}", path) from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read as JSON ({error}). Restore the file.", path) from None


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=1, default=str)
    path.write_text(text + "\n", encoding="utf-8", newline="\n")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read one of our stored JSON formats, refusing one from a later release."""
    stored = read_json(path)
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise InputError("has no format_version, so spanbert-lite did not write it.", path)
    if version > newest:
        raise InputError(
            f"has format version {version}, and this release reads up to {newest}. "
            "Upgrade spanbert-lite.",
            path,
        )
    return stored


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
