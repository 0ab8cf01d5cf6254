"""`spanbert-lite adapt`: did my text help? It compares two rows, and keeps the better model."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.formats.corpus import corpus_files
from spanbert_lite.loading import load_task
from spanbert_lite.models.encoders import load_encoder, weights_digest
from spanbert_lite.models.folder import RUN_FILES
from spanbert_lite.models.hub import model_folder
from spanbert_lite.pretraining.pretrain import pretrain
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.report import InputError, briefly, say, shown
from spanbert_lite.storage import digest, make_writable, scratch_folder, write_text
from spanbert_lite.studies.adapt_data import read_examples, write_corpus
from spanbert_lite.studies.comparison import FILES, FORMAT_VERSION, Comparison
from spanbert_lite.studies.finetuning import Finetuning
from spanbert_lite.studies.plan import read_adapt_plan
from spanbert_lite.studies.settings import AdaptSettings
from spanbert_lite.studies.stages import Figures, explained, recipe_of, stage
from spanbert_lite.training.checkpoints import copy_run, remove_abandoned
from spanbert_lite.training.devices import choose_device, provenance
from spanbert_lite.training.resuming import settings_for
from spanbert_lite.training.run import Run


def adapt(task: str, **keywords: Any) -> Run:
    """Pre-train on your text, and test whether that helps a task. Returns the better task model.

        run = adapt("ner", corpus="my_text/", train_file=…, test_file=…, output_dir="runs/ner")

    The keywords are the flags of `spanbert-lite adapt`. Here `plan` may also be a dict.
    """
    settings = AdaptSettings.from_keywords({"task": task, **keywords})
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError("adapt runs as one process, so start it without a launcher.")
    folder = settings.output_dir
    pretraining, tuning = read_adapt_plan(settings)
    shared = PretrainSettings.from_keywords(pretraining | {"output_dir": folder})
    shared.require_output_outside_corpus()
    files, _ = corpus_files(shared.corpus, shared.dev_corpus)
    train, dev, test = read_examples(settings, tuning)
    start = {"#starting model": weights_digest(load_encoder(model_folder(str(shared.model))))}
    _claim(folder)
    tuning |= {"train_file": train, "dev_file": dev}
    finetuning = Finetuning(task, tuning, folder, settings.overwrite, test)

    def finetuned(row: str, model: str) -> list[Figures]:
        runs = []
        for seed in range(settings.seeds):
            say(f"Fine-tuning {seed + 1} of {settings.seeds}: the {row} encoder, seed {seed}.")
            with briefly():
                runs.append(finetuning.figures(model, seed, folder / row / f"seed-{seed}", row))
        return runs

    # Each row's fine-tuning lies inside its encoder's folder, so that it goes when that does.
    stage(folder / "original", start, lambda: {"tokens": 0}, settings.overwrite)
    with scratch_folder(folder) as scratch:  # the user's text does not stay beside the model
        write_corpus(corpus := scratch / "corpus.jsonl", files, shared.text_field, [*dev, *test])
        runs = {"original": finetuned("original", str(shared.model))}
        pretraining |= {"corpus": corpus, "text_field": "text"}
        tokens = _pretrained(folder / "adapted", pretraining, start, settings.overwrite)["tokens"]
    runs["adapted"] = finetuned("adapted", str(folder / "adapted" / "run"))

    comparison = Comparison(
        {
            "format_version": FORMAT_VERSION,
            **provenance(choose_device(shared.device)),
            "max_tokens": tokens,
            "seeds": list(range(settings.seeds)),
            "measures": [finetuning.measure, f"test_{finetuning.metric}"],
            "against": {"adapted": "original"},
            "runs": runs,
        }
    )
    comparison.save(folder)
    say(f"\n{comparison}\n")
    return _keep_the_better(comparison, finetuning, folder)


def _claim(folder: Path) -> None:
    make_writable(folder, "Choose another --output-dir.")
    taken = [name for name in (*RUN_FILES, *FILES, "checkpoints") if (folder / name).exists()]
    if taken and not (folder / "original" / "stage.json").exists():
        problem = f"has files that adapt would replace, such as {taken[0]}."
        raise InputError(f"{problem} Choose another --output-dir.", folder)
    remove_abandoned(folder)


def _pretrained(folder: Path, keywords: dict[str, Any], start: Figures, redo: bool) -> Figures:
    keywords = keywords | {"output_dir": folder / "run", "resume": True}

    def train() -> Figures:
        say("Pre-training on the corpus.")
        with explained("adapted"):
            return {"tokens": pretrain(**keywords).metrics["tokens"]}

    text = {"#text": digest("text", [keywords["corpus"]])}
    return stage(
        folder, recipe_of(settings_for(PretrainSettings, keywords)) | start | text, train, redo
    )


def _keep_the_better(comparison: Comparison, finetuning: Finetuning, folder: Path) -> Run:
    """The dev scores choose the row, and then its seed. The test scores choose nothing."""
    dev, test = comparison.result["measures"]
    row = max(("original", "adapted"), key=lambda row: np.mean(comparison.values(row, dev)))
    seed = int(np.argmax(comparison.values(row, dev)))
    best = Run.open(finetuning.run_folder(folder / row / f"seed-{seed}"))
    task = load_task(best.path, "cpu", "fp32")
    train = task.respelled(finetuning.keywords["train_file"])
    task.note_training(train)
    baseline = task.baseline(train, task.respelled(finetuning.test))
    assert baseline is not None  # there are training examples

    gain = comparison.estimate(test, "adapted", "original")
    figures = {
        test: comparison.values(row, test)[seed],
        "test_original": comparison.estimate(test, "original")["mean"],
        "test_adapted": comparison.estimate(test, "adapted")["mean"],
        "test_difference": gain["mean"],
        "test_difference_low": gain["interval"][0],
        "test_difference_high": gain["interval"][1],
    }
    if (trivial := baseline.scores.get(finetuning.metric)) is not None:
        figures["test_baseline"] = trivial
        say(f"The baseline, {baseline.rule}, gets a test {finetuning.metric} of {trivial:.1f}.")
    copy_run(best.path, folder)
    write_text(folder / "metrics.json", json.dumps(best.metrics | figures, indent=1) + "\n")
    say(
        f"The dev examples chose the {row} encoder with seed {seed}, whose test "
        f"{finetuning.metric} is {figures[test]:.1f}. That model is in {shown(folder)}."
    )
    if figures["test_difference_low"] <= 0 <= figures["test_difference_high"]:
        say("More test examples and more --seeds would make the comparison more precise.")
    say(verdict(finetuning.metric, figures))
    return Run.open(folder)


def verdict(metric: str, figures: Figures) -> str:
    low, high = figures["test_difference_low"], figures["test_difference_high"]
    if low > 0:
        answer = "Your text helped"
    elif high < 0:
        answer = "Your text made the model worse"
    else:
        answer = "This test cannot tell whether your text helped"
    return (
        f"{answer}: the mean test {metric} went from {figures['test_original']:.1f} to "
        f"{figures['test_adapted']:.1f}, a change of {figures['test_difference']:+.1f} "
        f"(95% confidence interval {low:+.1f} to {high:+.1f})."
    )
