"""A call or a command that any release accepted is still accepted."""

import json
from pathlib import Path
from typing import Literal

import pytest

from tests.stored.surface import breaks, surface, terms

RELEASED = sorted(Path(__file__).parent.glob("surface-*.json"))


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_nothing_that_was_promised_is_broken(path):
    promised, now = json.loads(path.read_bytes()), surface()
    found = {name: breaks(old, now.get(name)) for name, old in promised.items()}
    assert promised and not {name: why for name, why in found.items() if why}


def test_each_kind_of_break_is_seen():
    def released(a, b=0, *, c: Literal["x", "y"] | None = None): ...
    def grown(a=0, b=0, d=0, *, c: Literal["x", "y", "z"] = "x"): ...
    def changed(b, a, *, c: Literal["x"] = "x"): ...

    assert breaks(terms(released), terms(grown)) == []
    wanted = ["c=y is gone", "b is now required", "its arguments have moved"]
    assert breaks(terms(released), terms(changed)) == wanted
    assert breaks(terms(released), None) == ["it is gone"]
