"""The job that joins any task to the training loop."""

from safetensors.torch import load_file

from spanbert_lite.tasks.classify.task import ClassifyTask
from spanbert_lite.tasks.finetune import FinetuningJob
from tests.helpers import stopping_at_a_checkpoint, weights
from tests.tasks.helpers import REVIEWS


def test_a_checkpoints_best_weights_keep_their_released_names(tune, monkeypatch, tmp_path):
    """The best score comes after step 1, the run stops after step 2, and it ends after step 4."""
    evaluate = FinetuningJob.evaluate

    def best_after_one_step(job, accelerator):
        score = 100 if len(job.best.scores) == 1 else 0
        with monkeypatch.context() as patch:
            patch.setattr(job, "measure", lambda *_: {"accuracy": score})
            return evaluate(job, accelerator)

    monkeypatch.setattr(FinetuningJob, "evaluate", best_after_one_step)
    settings = {"max_steps": 4, "evaluations": 4, "save_steps": 2, "warmup": 0}
    with stopping_at_a_checkpoint(monkeypatch):
        tune("classify", REVIEWS, **settings)
    [checkpoint] = (tmp_path / "run" / "checkpoints").iterdir()
    best = {key: t.clone() for key, t in load_file(checkpoint / "best.safetensors").items()}
    latest = weights(checkpoint)
    assert best.keys() == {f"stock.{key}" for key in latest}
    assert not best["stock.classifier.weight"].equal(latest["classifier.weight"])

    run = tune("classify", REVIEWS, resume=True, **settings)
    assert (run.metrics["best_step"], run.metrics["steps"]) == (1, 4)
    assert all(tensor.equal(best[f"stock.{key}"]) for key, tensor in weights(run.path).items())


def test_the_training_examples_are_tokenised_once(tune, monkeypatch):
    """Only the sample that is searched for unknown tokens is tokenised again."""
    texts, features = [], ClassifyTask.features

    def noting(task, example):
        texts.append(example.text)
        return features(task, example)

    monkeypatch.setattr(ClassifyTask, "features", noting)
    train = [{"text": f"Trip {k}.", "label": "ab"[k % 2]} for k in range(200)]
    tune("classify", train, dev_file=[{"text": "The sea.", "label": "a"}])
    assert texts.count("Trip 1.") == 1
