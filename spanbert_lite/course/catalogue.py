"""The public data sets and models that the lessons use, as data/catalogue.json lists them.

`fetch` returns a data set's file, and downloads it first if necessary. An `Item` is a data set or
a model, as the `data` and `doctor` commands see it.
"""

import gzip
import json
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from tqdm import tqdm
from xopen import xopen

from spanbert_lite.models.hub import download_model, local_model
from spanbert_lite.report import InputError, progress_stream, say
from spanbert_lite.storage import (
    bundled,
    data_folder,
    explaining_failure,
    make_writable,
    read_json,
    scratch_folder,
)

RETRIES = 3


def catalogue(kind: str = "data_sets") -> dict[str, Any]:
    """Return the entries for "data_sets" or for "models", by name."""
    return read_json(bundled("data", "catalogue.json"))[kind]


def is_offline() -> bool:
    return os.environ.get("SPANBERT_LITE_OFFLINE", "") not in ("", "0")


def fetch(name: str, may_download: bool = True) -> Path:
    """Return a data set's local file. If it is missing, download its parts and join them."""
    entry = catalogue()[name]
    target = data_folder() / entry["file"]
    if target.is_file():
        return target
    if not may_download or is_offline():
        why = " (SPANBERT_LITE_OFFLINE is set)" if may_download else ""
        raise InputError(f"{entry['file']} is not in the data folder, and downloads are off{why}.")
    make_writable(target.parent, "Set SPANBERT_LITE_DATA to a folder of your own.")
    megabytes = sum(part["bytes"] for part in entry["parts"]) / 1e6
    say(f"Downloading {name} ({megabytes:.0f} MB; {entry['credit']}; {entry['licence']}).")
    with explaining_failure(target), scratch_folder(target.parent) as scratch:
        with xopen(scratch / target.name, "wb", compresslevel=6, threads=0) as file:
            for part in tqdm(entry["parts"], unit="file", delay=1, file=progress_stream()):
                file.write(_subset(_download(part["url"], part["sha256"], scratch), entry))
        (scratch / target.name).replace(target)
    return target


def _download(url: str, sha256: str, folder: Path) -> bytes:
    import pooch

    pooch.get_logger().setLevel("WARNING")  # or it would announce every part
    downloads = pooch.create(
        folder, base_url="", registry={sha256: sha256}, urls={sha256: url}, retry_if_failed=RETRIES
    )
    try:
        return Path(downloads.fetch(sha256)).read_bytes()
    except OSError as error:  # this includes network errors
        problem = str(error)
    except ValueError:
        problem = "wrong checksum: the file has changed, or the network alters it"
    raise InputError(f"Could not download {url} ({problem}). Nothing was kept.")


def _subset(content: bytes, entry: dict[str, Any]) -> bytes:
    """Keep the fixed part of a published file that its entry asks for. Most entries keep it all."""
    if "first_lines" in entry:
        content = b"".join(content.splitlines(keepends=True)[: entry["first_lines"]])
    if "first_items" in entry:  # the file is a JSON list
        content = json.dumps(json.loads(content)[: entry["first_items"]]).encode()
    if dropped := entry.get("without_articles"):  # the file has SQuAD's layout
        squad = json.loads(content)
        squad["data"] = [article for k, article in enumerate(squad["data"]) if k not in dropped]
        content = json.dumps(squad).encode()
    return content


@dataclass(frozen=True)
class Item:
    name: str  # a model's name ends in ":tokenizer" if the lessons do not need its weights
    description: str
    credit: str
    licence: str
    megabytes: float
    for_laptops: bool  # the lessons need it at laptop size
    may_be_shared: bool  # its licence allows a copy on a workshop's USB stick
    is_model: bool

    @property
    def needs_weights(self) -> bool:
        return not self.name.endswith(":tokenizer")

    @property
    def hub_name(self) -> str:
        return self.name.removesuffix(":tokenizer")

    def path_in(self, folder: Path) -> Path:
        """Return where this item belongs in a data folder."""
        if self.is_model:
            return folder / "models" / self.hub_name
        return folder / catalogue()[self.name]["file"]

    def is_here(self) -> bool:
        if self.is_model:
            return local_model(self.hub_name, self.needs_weights) is not None
        return self.path_in(data_folder()).is_file()

    def damaged_file(self) -> Path | None:
        """Return the first of its files that does not open, as when copying was interrupted."""
        folder = local_model(self.hub_name, self.needs_weights) if self.is_model else None
        for file in sorted(folder.iterdir()) if folder else [self.path_in(data_folder())]:
            try:
                if file.suffix == ".safetensors":
                    safe_open(file, "numpy")
                elif file.suffix == ".gz":
                    gzip.decompress(file.read_bytes())
                elif file.suffix == ".json":
                    json.loads(file.read_bytes())
            except (OSError, EOFError, ValueError, zlib.error, SafetensorError):
                return file
        return None

    def download(self) -> None:
        if self.is_model:
            download_model(self.hub_name, self.path_in(data_folder()), self.needs_weights)
        else:
            fetch(self.name)


def all_items() -> list[Item]:
    items = []
    for kind in ("data_sets", "models"):
        for name, entry in catalogue(kind).items():
            size = entry.get("bytes") or sum(part["bytes"] for part in entry["parts"])
            keys = ("description", "credit", "licence", "for_laptops", "may_be_shared")
            details = {key: entry[key] for key in keys}
            items.append(Item(name, megabytes=size / 1e6, is_model=kind == "models", **details))
    return items


def items_named(names: list[str]) -> list[Item]:
    """Look items up by name. "laptop" means all that the lessons need at that size."""
    items = all_items()
    known = {item.name: [item] for item in items}
    known |= {"laptop": [item for item in items if item.for_laptops], "all": items}
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no {unknown[0]!r}. The names are: {', '.join(known)}.")
    return list(dict.fromkeys(item for name in names for item in known[name]))


def workspace() -> Path:
    """Return the folder in which the lessons and the demo keep their runs."""
    folder = Path(os.environ.get("SPANBERT_LITE_RUNS") or "~/spanbert-lite-runs").expanduser()
    make_writable(folder, "Set SPANBERT_LITE_RUNS to a folder of your own.")
    return folder
