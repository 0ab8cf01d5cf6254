"""Where things are kept, and how to write them so that a crash leaves no half."""

import gzip
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from safetensors import SafetensorError

from spanbert_lite.report import InputError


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
