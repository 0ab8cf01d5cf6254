"""Every head, on every kind of encoder, gives after loading what it gave in its run."""

import pytest
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import spanbert_lite as sl
from tests.helpers import SAMPLES, qa_row
from tests.stored.make import HEADS
from tests.tasks.helpers import EVERY_HEAD


@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert"])
@pytest.mark.parametrize(("task", "head"), EVERY_HEAD)
def test_the_saved_model_is_the_trained_one(tune, family_folder, family, task, head):
    """A second run begins by measuring the model that it has loaded."""
    file = SAMPLES / HEADS[task][0]
    quick = {"head": head, "max_steps": 1, "batch_size": 2, "dev_examples": 2}
    run = tune(task, file, model=family_folder(family), **quick)
    again = tune(task, file, "again", model=run, seed=1, **quick)
    [kept] = [point for point in run.history["dev"] if point["step"] == run.metrics["best_step"]]
    losses = {name: value for name, value in kept.items() if name.endswith("_loss")}
    assert losses and {name: again.history["dev"][0][name] for name in losses} == pytest.approx(
        losses
    )


def test_a_threshold_outlives_save_pretrained(tune, tmp_path):
    run = tune("qa", [qa_row("It is at sea.", "sea"), qa_row("It is not.", "", id="none")])
    for kind in (AutoModelForQuestionAnswering, AutoTokenizer):
        kind.from_pretrained(run.path).save_pretrained(tmp_path / "copy")
    assert sl.load(tmp_path / "copy").threshold == sl.load(run).threshold is not None
