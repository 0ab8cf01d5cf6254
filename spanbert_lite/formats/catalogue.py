"""Public data sets: found in the data folder, or downloaded from pinned addresses."""

import gzip
import json
import os
from pathlib import Path
from typing import Any

from spanbert_lite.formats.downloads import download
from spanbert_lite.report import InputError, say
from spanbert_lite.storage import (
    bundled,
    cache_folder,
    from_stick,
    make_writable,
    read_json,
    scratch_folder,
)


def data_folder() -> Path:
    if named := os.environ.get("SPANBERT_LITE_DATA"):
        return Path(named).expanduser()
    return from_stick("data") or cache_folder() / "data"


def is_offline() -> bool:
    return os.environ.get("SPANBERT_LITE_OFFLINE", "") not in ("", "0")


def catalogue(kind: str = "data_sets") -> dict[str, Any]:
    return read_json(bundled("data", "catalogue.json"))[kind]


def fetch(name: str, may_download: bool = True) -> Path:
    """The local file of a data set: its published parts, joined, and gzipped if so named."""
    entry = catalogue()[name]
    target = data_folder() / entry["file"]
    if target.is_file():
        return target
    if not may_download or is_offline():
        why = " (SPANBERT_LITE_OFFLINE is set)" * may_download
        raise InputError(f"{entry['file']} is not in the data folder, and downloads are off{why}.")
    make_writable(target.parent, "Set SPANBERT_LITE_DATA to a folder of your own.")
    megabytes = sum(part["bytes"] for part in entry["parts"]) / 1e6
    say(f"Downloading {name} ({megabytes:.0f} MB; {entry['credit']}; {entry['licence']}).")
    with scratch_folder(target.parent) as folder:
        with (gzip.open if target.suffix == ".gz" else open)(folder / target.name, "wb") as file:
            for part in entry["parts"]:
                piece = folder / "parts" / part["url"].rpartition("/")[2]
                download(part["url"], piece, part["bytes"], part["sha256"])
                lines = piece.read_bytes().splitlines(keepends=True)
                content = b"".join(lines[: entry.get("first_lines")])
                if "first_items" in entry:  # of a JSON list
                    content = json.dumps(json.loads(content)[: entry["first_items"]]).encode()
                file.write(_without_articles(content, entry.get("without_articles", [])))
        (folder / target.name).replace(target)
    return target


def _without_articles(content: bytes, dropped: list[int]) -> bytes:
    """Some entries are a fixed subset of a file in SQuAD's layout."""
    if not dropped:
        return content
    whole = json.loads(content)
    whole["data"] = [article for i, article in enumerate(whole["data"]) if i not in dropped]
    return json.dumps(whole).encode()
