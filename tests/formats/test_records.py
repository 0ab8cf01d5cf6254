"""The reader pipeline, tried on the samples of several tasks."""

import json
import random

import pytest

from spanbert_lite.tasks.doc_relation.data import DocRelationReader
from spanbert_lite.tasks.pronoun.data import PronounReader
from spanbert_lite.tasks.verify.data import ClaimReader
from tests.helpers import SAMPLES, command, written

FILES = {
    "pronouns.txt": ("winograd", 12),
    "pronouns.csv": ("csv", 4),
    "pronouns.gap.tsv": ("gap", 12),
    "pronouns.winograd.xml": ("winograd-xml", 4),
    "pronouns.winogender.tsv": ("winogender", 6),
    "facts.docred.json": ("docred", 8),
    "claims.jsonl": ("jsonl", 18),
    "claims.kgat.jsonl": ("kgat", 18),
    "claims.fever.jsonl": ("fever", 18),
    "claims.climate-fever.jsonl": ("climate-fever", 18),
}


READERS = {"pronouns": PronounReader, "facts": DocRelationReader, "claims": ClaimReader}


@pytest.mark.parametrize("name", FILES)
def test_each_sample_is_recognised_and_its_copy_reads_the_same(name, tmp_path, capsys):
    file = written(tmp_path, (SAMPLES / name).read_text(encoding="utf-8"))
    report = command(capsys, "check", file, "--json", "--fixed", tmp_path / "copy")
    assert (report["format"], report["records"], report["repaired"]) == (*FILES[name], [])
    read = READERS[name.split(".")[0]]
    assert read(tmp_path / "copy").examples == read(file).examples
    assert command(capsys, "check", tmp_path / "copy", "--json")["records"] == report["records"]


@pytest.mark.parametrize("name", [name for name in FILES if ".json" in name])
def test_a_value_of_the_wrong_kind_gives_a_finding(name):
    rng, text = random.Random(0), (SAMPLES / name).read_text(encoding="utf-8")
    line, refused = next(t for t in text.splitlines() if "{" in t).rstrip(","), 0
    for _ in range(400):
        record = parent = json.loads(line)
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (parent[key] and isinstance(parent[key], list | dict)) or rng.random() < 0.2:
                break
            parent = parent[key]
        parent[key] = rng.choice([None, -1, 1.5, float("inf"), "", "x", [], [[]], {}, True])
        refused += len(READERS[name.split(".")[0]]([record]).findings.unreadable)
    assert refused > 10
