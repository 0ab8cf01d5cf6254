import gzip
import re

import pytest

from spanbert_lite import InputError
from spanbert_lite.cli.main import main
from spanbert_lite.course import lesson
from spanbert_lite.course.catalogue import RETRIES, all_items, fetch
from spanbert_lite.models.hub import PINNED_REVISIONS, local_model, model_folder
from spanbert_lite.storage import data_folder
from tests.course.notebooks import PATHS, read


def kept():
    return sorted(path.name for path in data_folder().rglob("*") if path.is_file())


def test_everything_is_listed_fetched_once_and_then_used(site, capsys):
    main(["data"])
    assert re.findall(r"  (yes|no) ", capsys.readouterr().out) == ["no"] * 3
    for _ in range(2):
        main(["data", "--download", "laptop"])
    assert re.findall(r"  (yes|no) ", capsys.readouterr().out) == ["yes"] * 6
    assert site.requests.count("model.safetensors") == 1
    assert kept() == ["config.json", "model.safetensors", "text.gz", "vocab.txt"]
    assert gzip.decompress(fetch("set").read_bytes()) == site.files["a"] + site.files["b"]
    assert model_folder("maker/model") == data_folder() / "models/maker/model"


@pytest.mark.parametrize(
    ("fault", "message"),
    [("cut", "Connection broken"), ("junk", "wrong checksum"), (404, "404 Client Error")],
)
def test_a_failed_download_says_why_and_leaves_nothing(site, capsys, fault, message):
    site.faults["b"] = [fault] * 9
    with pytest.raises(SystemExit, match=r"Could not get set\."):
        main(["data", "--download", "set", "maker/model"])
    assert message in capsys.readouterr().err
    assert site.requests.count("b") == 1 + RETRIES
    assert kept() == ["config.json", "model.safetensors", "vocab.txt"]


@pytest.mark.parametrize(("fault", "message"), [("junk", "wrong checksum"), (404, "404")])
def test_a_failed_model_download_says_why_and_leaves_nothing(site, capsys, fault, message):
    site.faults["model.safetensors"] = [fault] * 9
    with pytest.raises(SystemExit, match=r"Could not get maker/model\."):
        main(["data", "--download", "maker/model", "set"])
    assert message in capsys.readouterr().err
    assert kept() == ["text.gz"] and local_model("maker/model", weights=False) is None


def test_passing_faults_are_retried(site):
    site.faults = {"a": [503, "cut"], "b": ["junk"]}
    assert gzip.decompress(fetch("set").read_bytes()) == site.files["a"] + site.files["b"]


def test_an_entry_may_be_a_subset_of_articles(site):
    site.files["a"] = b'{"data": ["a", "b", "c"]}'
    site.entry.update(parts=[site.part("a")], without_articles=[1])
    assert gzip.decompress(fetch("set").read_bytes()) == b'{"data": ["a", "c"]}'


def test_an_entry_may_be_a_file_s_first_lines_and_not_gzipped(site):
    site.files["a"] = b"one\r\n\r\ntwo\r\nthree\r\n"
    site.entry.update(parts=[site.part("a")], first_lines=3, file="text.txt")
    assert fetch("set").read_bytes() == b"one\r\n\r\ntwo\r\n"


def test_an_entry_may_be_the_first_items_of_a_list(site):
    site.files["a"] = b"[1, 2, 3]"
    site.entry.update(parts=[site.part("a")], first_items=2, file="items.json")
    assert fetch("set").read_bytes() == b"[1, 2]"


def test_offline_forbids_downloads(site, monkeypatch):
    monkeypatch.setenv("SPANBERT_LITE_OFFLINE", "1")
    with pytest.raises(InputError, match="downloads are off"):
        fetch("set")
    assert site.requests == []


def test_an_unknown_name_lists_the_known_ones(site):
    with pytest.raises(SystemExit, match=r"no 'sets'\. The names are: set, "):
        main(["data", "--download", "sets"])


def test_every_model_that_a_lesson_names_is_in_the_catalogue_and_pinned():
    code = "\n".join(c.source for p in PATHS for c in read(p).cells if c.cell_type == "code")
    named = set(re.findall(r'"([\w-]+/[\w.-]+)"', code))
    named |= {lesson.READER, lesson.TINY_MODEL, lesson.BASE_MODEL}
    assert (
        named == {item.hub_name for item in all_items() if item.is_model} == set(PINNED_REVISIONS)
    )
    assert not any(item.may_be_shared for item in all_items() if "NC" in item.licence)
