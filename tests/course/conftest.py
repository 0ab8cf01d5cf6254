import pytest

from spanbert_lite.course.mine import my


@pytest.fixture
def no_answers(tmp_path, monkeypatch):
    """A learner who has saved nothing yet. Returns the folder that their answers will go to."""
    monkeypatch.setenv("SPANBERT_LITE_RUNS", str(tmp_path / "runs"))
    my.__init__()
    yield tmp_path / "runs" / "answers"
    my.__init__()
