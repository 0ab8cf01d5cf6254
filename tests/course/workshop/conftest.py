import hashlib
from types import SimpleNamespace

import pytest

from spanbert_lite.course import catalogue
from tests.local_site import MODEL, local_site


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A catalogue with a data set in two parts and a model, all of them on a local site."""

    def part(name):
        content = site.files[name]
        sha256 = hashlib.sha256(content).hexdigest()
        return {"url": f"{site.address}/{name}", "bytes": len(content), "sha256": sha256}

    with local_site(tmp_path, monkeypatch) as site:
        details = {"description": "Text", "credit": "Some people", "licence": "MIT"}
        details |= {"for_laptops": True, "may_be_shared": True}
        site.part = part
        site.entry = details | {"file": "set/text.gz", "parts": [part("a"), part("b")]}
        models = {f"{MODEL}:tokenizer": details | {"bytes": 4}, MODEL: details | {"bytes": 284}}
        entries = {"data_sets": {"set": site.entry}, "models": models}
        monkeypatch.setattr(catalogue, "catalogue", lambda kind="data_sets": entries[kind])
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
        monkeypatch.delenv("SPANBERT_LITE_OFFLINE")
        yield site
