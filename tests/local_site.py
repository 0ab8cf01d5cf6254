"""A web server on this machine that publishes plain files, and plays the Hugging Face hub."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import huggingface_hub
from huggingface_hub import constants

from spanbert_lite.models import hub

MODEL = "maker/model"
COMMIT = "1" * 40


def git_hash(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, parts = self.server.site, urlsplit(self.path).path[1:].split("/")
        if site.refusal:
            status, code = site.refusal
            self.answer(b"", status, {"X-Error-Code": code})
        elif parts[:2] == ["api", "models"]:  # api/models/OWNER/NAME/(revision or tree)/REVISION
            self.listing(parts[4], parts[5])
        elif parts[2:3] == ["resolve"]:  # OWNER/NAME/resolve/REVISION/FILE
            self.file("/".join(parts[4:]), site.model_files, parts[3])
        else:
            self.file(parts[0], site.files)

    do_HEAD = do_GET

    def listing(self, kind, revision):
        site = self.server.site
        site.revisions.append(revision)
        if kind == "tree":
            body = [
                {"type": "file", "path": name, "size": len(content), "oid": git_hash(content)}
                for name, content in site.model_files.items()
            ]
        else:
            body = {"id": MODEL, "sha": revision if len(revision) == 40 else COMMIT}
            body["siblings"] = [{"rfilename": name} for name in site.model_files]
        self.answer(json.dumps(body).encode())

    def file(self, name, files, commit=COMMIT):
        site, fault = self.server.site, None
        if self.command == "GET" and name in files:
            site.requests.append(name)
            fault = (site.faults.get(name) or [None]).pop(0)
        if name not in files or isinstance(fault, int):
            return self.answer(b"", fault or 404)
        content = b"?" * len(files[name]) if fault == "junk" else files[name]
        headers = {"ETag": f'"{git_hash(files[name])}"', "X-Repo-Commit": commit}
        self.answer(content, headers=headers, is_cut=fault == "cut")

    def answer(self, body, status=200, headers=None, is_cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:20] if is_cut else body)

    def log_message(self, *_):
        pass


@contextmanager
def local_site(folder, monkeypatch):
    """Serve `files` by name, and `model_files` as any model. The data folder and cache are empty.

    `faults[name]` lists what goes wrong with that file's next requests: a status, "cut" or "junk".
    `refusal` is a status and one of the hub's error codes, with which every request is answered.
    """
    site = SimpleNamespace(faults={}, refusal=None, requests=[], revisions=[])
    site.files = {"a": b"One.\n" * 40, "b": b"Two.\n" * 40}
    site.model_files = {"config.json": b"{}", "vocab.txt": b"x\n", "onnx/config.json": b"[]"}
    site.model_files |= {"model.safetensors": b"weights" * 40, "pytorch_model.bin": b"pickle"}
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.site, site.address = site, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    monkeypatch.setenv("SPANBERT_LITE_DATA", str(folder / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, value in {
        "ENDPOINT": site.address,
        "HUGGINGFACE_CO_URL_TEMPLATE": site.address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(folder / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hub, "_from_hub", hub._from_hub.__wrapped__)  # remember nothing
    huggingface_hub.close_session()  # the next session reads no_proxy
    try:
        yield site
    finally:
        huggingface_hub.close_session()
        server.shutdown()
        server.server_close()
