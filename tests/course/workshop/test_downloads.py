import gzip
import re

import pytest

from spanbert_lite import InputError
from spanbert_lite.cli.main import main
from spanbert_lite.course import lesson
from spanbert_lite.course.catalogue import data_folder, fetch
from spanbert_lite.course.workshop.stock import items
from spanbert_lite.models.hub import local_model, model_folder
from tests.course.notebooks import PATHS, read


def kept():
    return sorted(path.name for path in data_folder().rglob("*") if path.is_file())


def test_everything_is_listed_fetched_once_and_then_used(site, capsys):
    main(["data"])
    assert re.findall(r"  (yes|no) ", capsys.readouterr().out) == ["no"] * 3
    for _ in range(2):
        main(["data", "--download", "laptop"])
    assert re.findall(r"  (yes|no) ", capsys.readouterr().out) == ["yes"] * 6
    assert [name for name, _ in site.requests].count("model.safetensors") == 1
    assert kept() == ["config.json", "model.safetensors", "text.gz", "vocab.txt"]
    assert gzip.decompress(fetch("set").read_bytes()) == site.files["a"] + site.files["b"]
    assert model_folder("maker/model") == data_folder() / "models/maker/model"


@pytest.mark.parametrize("file", ["b", "model.safetensors"])
@pytest.mark.parametrize(
    ("fault", "message", "tries"),
    [("cut", "connection was cut", 3), ("junk", "wrong checksum", 3), (404, "404 Not Found", 1)],
)
def test_a_failed_download_says_why_and_leaves_nothing(site, capsys, file, fault, message, tries):
    site.faults[file], site.honours_ranges = [fault] * 9, False
    bad, good = ("set", "maker/model") if file == "b" else ("maker/model", "set")
    with pytest.raises(SystemExit, match=f"Could not get {bad}"):
        main(["data", "--download", bad, good])
    assert message in capsys.readouterr().err
    assert [name for name, _ in site.requests].count(file) == tries
    assert (kept() == ["text.gz"]) == (local_model("maker/model", weights=False) is None)
    assert ("text.gz" in kept()) == (good == "set") and not list(data_folder().rglob(".partial*"))


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_passing_faults_are_retried(site, honours_ranges):
    site.faults, site.honours_ranges = {"a": [503, "cut"], "b": ["junk"]}, honours_ranges
    assert gzip.decompress(fetch("set").read_bytes()) == site.files["a"] + site.files["b"]


def test_a_line_that_keeps_dropping_still_gets_there(site):
    site.faults["a"] = ["cut"] * 9
    fetch("set")
    assert site.requests[:10] == [("a", f"bytes={n}-" if n else None) for n in range(0, 200, 20)]


def test_an_entry_may_be_a_subset_of_articles(site):
    site.files["a"] = b'{"data": ["a", "b", "c"]}'
    site.entry.update(parts=[site.part("a")], without_articles=[1])
    assert gzip.decompress(fetch("set").read_bytes()) == b'{"data": ["a", "c"]}'


def test_an_entry_may_be_a_file_s_first_lines_and_not_gzipped(site):
    site.files["a"] = b"one\r\n\r\ntwo\r\nthree\r\n"
    site.entry.update(parts=[site.part("a")], first_lines=3, file="text.txt")
    assert fetch("set").read_bytes() == b"one\r\n\r\ntwo\r\n"


def test_offline_forbids_downloads(site, monkeypatch):
    monkeypatch.setenv("SPANBERT_LITE_OFFLINE", "1")
    with pytest.raises(InputError, match="downloads are off"):
        fetch("set")
    assert site.requests == []


def test_an_unknown_name_lists_the_known_ones(site):
    with pytest.raises(SystemExit, match=r"no 'sets'\. The names are: set, "):
        main(["data", "--download", "sets"])


def test_every_model_that_a_lesson_names_is_in_the_catalogue():
    code = "\n".join(c.source for p in PATHS for c in read(p).cells if c.cell_type == "code")
    named = set(re.findall(r'"([\w-]+/[\w.-]+)"', code))
    named |= {lesson.READER, lesson.TINY_MODEL, lesson.BASE_MODEL}
    assert named == {item.hub_name for item in items() if item.is_model}
    assert not any(item.may_be_shared for item in items() if "NC" in item.licence)
