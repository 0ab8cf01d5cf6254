import gzip
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from spanbert_lite import InputError
from spanbert_lite.storage import (
    abandoned_folders,
    atomic_folder,
    cached,
    scratch_folder,
    write_json,
    write_lines,
)


def read(folder):
    return (folder / "value").read_text(encoding="utf-8")


def test_of_many_who_want_an_entry_one_builds_it():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.2)
        (folder / "value").write_text("made", encoding="utf-8")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cached("test", "a", build, read), range(4))) == {"made"}
    assert len(builds) == 1


def test_a_full_disk_is_named_and_leaves_no_entry():
    def build(folder):
        (folder / "value").write_text("half", encoding="utf-8")
        raise OSError(28, "No space left on device")

    for _ in range(2):
        with pytest.raises(InputError, match=r"No space left.*SPANBERT_LITE_CACHE"):
            cached("test", "b", build, read)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def lines():
        yield "new"
        raise OSError(28, "No space left on device")

    write_json(tmp_path / "file", "old")
    with pytest.raises(InputError, match="No space left"):
        write_lines(tmp_path / "file", lines())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b'"old"\n']


def test_a_name_that_ends_in_gz_compresses_the_file(tmp_path):
    write_lines(tmp_path / "file.gz", ["Ærø\r\n", "\ud83d"])
    assert gzip.decompress((tmp_path / "file.gz").read_bytes()).decode() == "Ærø\r\n\\ud83d"


def test_an_atomic_folder_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").mkdir()
    with atomic_folder(tmp_path / "atomic") as folder:
        (folder / "file").touch()
    assert (tmp_path / "atomic").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_only_our_own_scratch_folders_count_as_abandoned(tmp_path):
    (tmp_path / ".partial-my-download").mkdir()
    with scratch_folder(tmp_path, "key") as scratch:
        assert abandoned_folders(tmp_path) == abandoned_folders(tmp_path, "key") == [scratch]
        assert abandoned_folders(tmp_path, "other") == []
