import json

import pytest

import spanbert_lite as sl
from spanbert_lite.formats.labels import read_descriptions
from tests.helpers import written


def test_descriptions(tmp_path):
    wanted = {"a:b": "time: of day", "c d": "more"}
    for text in ["# mine\na:b: time: of day\n\nc d\tmore\n", json.dumps(wanted)]:
        assert read_descriptions(written(tmp_path, text)) == wanted
    faults = {"a: x\nb\n": "line 2", "a: x\na: y": "twice", '{"a": "x", "a": "y"}': "twice"}
    for text, problem in (faults | {"a:\n": "needs a description", '["a"]': "one object"}).items():
        with pytest.raises(sl.InputError, match=problem):
            read_descriptions(written(tmp_path, text))
