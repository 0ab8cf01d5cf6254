"""Download one file: with a progress bar, a checksum and retries, and whole or not at all.

Public data sets: found in the data folder, or downloaded from pinned addresses.
"""

import gzip
import hashlib
import json
import os
import ssl
import time
import urllib.error
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any

import certifi
from tqdm import tqdm

from spanbert_lite.report import InputError, progress_stream, say
from spanbert_lite.storage import (
    bundled,
    cache_folder,
    from_stick,
    make_writable,
    read_json,
    scratch_folder,
)

WAITS = (1, 3, 8)  # seconds before each new attempt


def checksum(path: Path, like: str = "") -> str:
    """SHA-256, or git's hash if `like` is one. The model hub gives that for its small files."""
    git = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, (lambda: git) if len(like) == 40 else "sha256").hexdigest()


def download(url: str, target: Path, size: int, expected: str) -> None:
    """After a cut it asks only for the rest, and an attempt that gains is not counted."""
    with (
        scratch_folder(target.parent) as folder,
        tqdm(
            desc=target.name,
            total=size,
            unit="B",
            unit_scale=True,
            delay=1,
            mininterval=1,
            file=progress_stream(),
        ) as bar,
    ):
        (part := folder / target.name).touch()
        waits, furthest = list(WAITS), 0
        while True:
            try:
                _continue(url, part, size, bar)
                if part.stat().st_size < size:
                    raise ConnectionError("the connection was cut")
                if checksum(part, like=expected) == expected:
                    break
                part.write_bytes(b"")
                problem = "wrong checksum: the file has changed, or the network alters it"
                furthest = size
            except urllib.error.HTTPError as error:
                problem = f"the server answered {error.code} {error.reason}"
                if error.code < 500 and error.code not in (408, 429):
                    waits = []
            except (OSError, HTTPException) as error:
                problem = str(getattr(error, "reason", error))
            if part.stat().st_size > furthest:
                waits, furthest = list(WAITS), part.stat().st_size
            if not waits:
                raise InputError(f"Could not download {url} ({problem}). Nothing was kept.")
            say(f"Trying {target.name} again ({problem}).")
            time.sleep(waits.pop(0))
        part.replace(target)


def _continue(url: str, part: Path, size: int, bar: tqdm) -> None:
    have = part.stat().st_size
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    trusted = ssl.create_default_context()
    # python.org's Python on a Mac has no certificates of its own.
    trusted.load_verify_locations(certifi.where())
    with urllib.request.urlopen(request, timeout=20, context=trusted) as response:
        bar.n = have if response.status == 206 else 0  # a server may send it all again
        with part.open("ab" if bar.n else "wb") as file:
            while file.tell() < size and (block := response.read1(min(2**20, size - file.tell()))):
                file.write(block)
                bar.update(len(block))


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
