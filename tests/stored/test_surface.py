"""What any release accepted is still accepted, or the changelog says why not."""

import json
from pathlib import Path
from typing import Literal

import pytest

from tests.helpers import ROOT
from tests.stored.surface import breaks, surface, terms, unannounced

RELEASED = sorted(Path(__file__).parent.glob("surface-*.json"))


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_every_break_is_in_the_changelog(path):
    promised = json.loads(path.read_bytes())
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert promised and not unannounced(promised, surface(), changelog)


def test_only_an_entry_that_names_the_break_excuses_it():
    promised, now = {"sl.f": terms(lambda a, b=0: None)}, {"sl.f": terms(lambda a: None)}
    now["sl.f"]["positional"] = ["a", "b"]
    for changelog in ["", "### Added\n- `sl.f` and `b`", "### Removed\n- `sl.f`\n- `b`"]:
        assert unannounced(promised, now, changelog) == ["sl.f: b is gone"]
    assert not unannounced(promised, now, "### Removed\n- `sl.f` takes no `--b`. Leave it out.")
    assert not unannounced(promised, {}, "### Removed\n- `sl.f` is now `sl.g`.")


def test_each_kind_of_break_is_seen():
    def released(a, b=0, *, c: Literal["x", "y"] | None = None): ...
    def grown(a=0, b=0, d=0, *, c: Literal["x", "y", "z"] = "x"): ...
    def changed(b, a, *, c: Literal["x"] = "x"): ...

    assert breaks(terms(released), terms(grown)) == []
    wanted = ["c=y is gone", "b is now required", "its arguments have moved"]
    assert breaks(terms(released), terms(changed)) == wanted
    assert breaks(terms(released), None) == ["it is gone"]
