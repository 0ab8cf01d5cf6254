import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from spanbert_lite import InputError
from spanbert_lite.storage import cached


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
