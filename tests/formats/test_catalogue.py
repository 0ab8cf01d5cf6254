import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from spanbert_lite import InputError
from spanbert_lite.formats import catalogue


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A data set of two parts on a local server. Yields the folder that it serves."""
    site = tmp_path / "site"
    site.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    parts = []
    for name, content in [("a", b"One.\n"), ("b", b"Two.\n")]:
        (site / name).write_bytes(content)
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        parts.append({"url": url, "bytes": 5, "sha256": hashlib.sha256(content).hexdigest()})
    entry = {"file": "set/text.gz", "credit": "us", "licence": "MIT", "parts": parts}
    monkeypatch.setattr(catalogue, "catalogue", lambda: {"set": entry})
    monkeypatch.setenv("SPANBERT_LITE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SPANBERT_LITE_OFFLINE")
    yield site
    server.shutdown()
    server.server_close()


def test_parts_are_joined_and_fetched_once(published):
    path = catalogue.fetch("set")
    assert gzip.decompress(path.read_bytes()) == b"One.\nTwo.\n"
    (published / "a").unlink()
    assert catalogue.fetch("set") == path


@pytest.mark.parametrize(("content", "message"), [(b"Tw", "checksum"), (None, "404")])
def test_a_failed_download_leaves_nothing(published, content, message):
    (published / "b").write_bytes(content) if content else (published / "b").unlink()
    with pytest.raises(InputError, match=message):
        catalogue.fetch("set")
    assert not list((catalogue.data_folder() / "set").iterdir())


def test_an_entry_may_be_a_subset_of_articles(published):
    content, entry = b'{"data": ["a", "b", "c"]}', catalogue.catalogue()["set"]
    (published / "a").write_bytes(content)
    part = entry["parts"][0] | {
        "bytes": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
    }
    entry.update(parts=[part], without_articles=[1])
    assert gzip.decompress(catalogue.fetch("set").read_bytes()) == b'{"data": ["a", "c"]}'


def test_offline_forbids_downloads(published, monkeypatch):
    monkeypatch.setenv("SPANBERT_LITE_OFFLINE", "1")
    with pytest.raises(InputError, match="downloads are off"):
        catalogue.fetch("set")
