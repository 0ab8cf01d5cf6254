import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from spanbert_lite.course import catalogue
from spanbert_lite.course import catalogue as downloads
from spanbert_lite.course.workshop import stock
from spanbert_lite.models import hub

MODEL = "maker/model"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A local publisher of a data set in two parts, and of a model.

    `faults[name]` lists what goes wrong with that file's next requests: a status, "cut" or "junk".
    """
    files = {"a": b"One.\n" * 40, "b": b"Two.\n" * 40, "config.json": b"{}", "vocab.txt": b"x\n"}
    files |= {"model.safetensors": b"weights" * 40, "tf_model.h5": b"unwanted"}
    state = SimpleNamespace(files=files, faults={}, requests=[], honours_ranges=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name, wanted = self.path[1:], self.headers.get("Range")
            state.requests.append((name, wanted))
            fault = (state.faults.get(name) or [None]).pop(0)
            if isinstance(fault, int):
                return self.send_error(fault)
            first = int(wanted[6:-1]) if wanted and state.honours_ranges else 0
            body = b"?" * len(files[name]) if fault == "junk" else files[name][first:]
            self.send_response(206 if first else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:20] if fault == "cut" else body)

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/"

    def part(name):
        sha256 = hashlib.sha256(files[name]).hexdigest()
        return {"url": address + name, "bytes": len(files[name]), "sha256": sha256}

    def metadata(url):  # as on the hub: SHA-256 for weights, and git's hash for small files
        content = files[url.removeprefix(address)]
        git = hashlib.sha1(f"blob {len(content)}\0".encode() + content)
        etag = (hashlib.sha256(content) if url.endswith("tensors") else git).hexdigest()
        return SimpleNamespace(size=len(content), etag=etag)

    facts = {"description": "Text", "credit": "Some people", "licence": "MIT"}
    facts |= {"for_laptops": True, "may_be_shared": True}
    state.part, state.entry = part, facts | {"file": "set/text.gz", "parts": [part("a"), part("b")]}
    models = {f"{MODEL}:tokenizer": facts | {"bytes": 4}, MODEL: facts | {"bytes": 284}}
    state.catalogue = {"data_sets": {"set": state.entry}, "models": models}
    for module in (catalogue, stock):
        monkeypatch.setattr(module, "catalogue", lambda kind="data_sets": state.catalogue[kind])
    listing = SimpleNamespace(sha="0", siblings=[SimpleNamespace(rfilename=f) for f in files])
    monkeypatch.setattr(hub, "model_info", lambda *_, **__: listing)
    monkeypatch.setattr(hub, "hf_hub_url", lambda _, file, revision: address + file)
    monkeypatch.setattr(hub, "get_hf_file_metadata", metadata)
    monkeypatch.setattr(downloads, "WAITS", (0, 0))
    monkeypatch.setenv("SPANBERT_LITE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SPANBERT_LITE_OFFLINE")
    yield state
    server.shutdown()
    server.server_close()
