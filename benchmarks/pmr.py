"""Test PMR's claim with the default flags: python benchmarks/pmr.py PART DIR FILE

Each part first pre-trains the tiny model on the data folder's `wikipedia_links`, or finds that run
in DIR, and goes on where it stopped.

few-shot  SQuAD with no training questions and with Splinter's five sets of 16, against a new
          start/end head. Each arm makes 200 updates, which is 100 epochs. The recipe and the
          learning rates were chosen on questions of the training set.
tasks     Nested entities, sentiment, and one model for several tasks, beside trivial baselines.
losses    The default loss against the authors', in short runs.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from common import bootstrap, record

import spanbert_lite as sl
from spanbert_lite.pretraining.settings import TINY_MODEL
from spanbert_lite.storage import bundled, data_folder
from spanbert_lite.studies.comparison import interval
from spanbert_lite.tasks.load import load_task
from spanbert_lite.tasks.predict import infer, with_labels
from spanbert_lite.tasks.qa.data import split_by_article
from spanbert_lite.tasks.registry import task_class

DATA, LABELS = data_folder(), bundled("data", "labels")
TEST_QUESTIONS, TEST_PARTS, VALIDATION = 1500, 10, 100
LEARNING_RATES = {"pmr": [3e-5], "plain": [5e-4]}
SETS = {  # the task, the training file, the test file, and the labels' descriptions
    "genia": ("ner", "genia/genia.dev.iob2", "genia/genia.test.iob2", "genia.txt"),
    "sst2": ("classify", "glue/SST-2/train.tsv.gz", "glue/SST-2/dev.tsv", "sst2.txt"),
    "dream": ("choice", "dream/train-slice.json.gz", "dream/test.json.gz", None),
    "wikigold": ("ner", "wikigold/wikigold.conll.txt", None, "conll.txt"),
    "race": ("choice", None, "race/dev-sample.json", None),
}


def read(kind: str, file: str) -> list[Any]:
    return task_class(kind).read(DATA / file, True, {})


def some(examples: list[Any], size: int) -> list[Any]:
    return [examples[k] for k in sorted(np.random.default_rng(0).permutation(len(examples))[:size])]


def pretrained(folder: Path, **flags: Any) -> Any:
    links = DATA / "wikipedia_links"
    return sl.pretrain(objective="pmr", corpus=links, output_dir=folder, resume=True, **flags)


def few_shot(folder: Path) -> dict[str, Any]:
    run = pretrained(folder / "pmr")
    test = some(read("qa", "squad/dev-v1.1.json.gz"), TEST_QUESTIONS)
    shares = dict.fromkeys(map(str, range(TEST_PARTS)), 1 / TEST_PARTS)
    parts, pool = list(split_by_article(test, shares).values()), "squad/train-v1.1-slice.json.gz"
    splits = DATA / "mrqa/few_shot/squad-train-seed-{seed}-num-examples-{size}.jsonl"
    data = {"train_file": DATA / pool, "split_files": str(splits), "test_file": parts}
    f1 = {}  # for each arm and size, (parts, splits)
    for arm, start in {"pmr": (run, "matrix"), "plain": (TINY_MODEL, "start-end")}.items():
        own = {"model": start[0], "head": start[1], "learning_rates": LEARNING_RATES[arm]}
        sizes = [0, 16] if arm == "pmr" else [16]
        scores = sl.few_shot("qa", sizes=sizes, output_dir=folder / f"few-{arm}", **own, **data)
        for size in sizes:
            f1[f"{arm} {size}"] = np.array(
                [s[str(size)]["values"] for s in scores["scores"].values()]
            )
    weights = np.array([len(part) for part in parts])
    leads = f1["pmr 16"] - f1["plain 16"]
    jackknife = [np.average(leads, 0, weights * kept).mean() for kept in 1 - np.eye(len(parts))]
    return {
        "pretraining": run.metrics,
        "learning_rates": LEARNING_RATES,
        "f1": {name: np.average(own, 0, weights).tolist() for name, own in f1.items()},
        "baseline_f1": load_task(run.path, "cpu", "fp32", "qa").baseline([], test).scores["f1"],
        "pmr_minus_plain": interval(np.average(leads, 0, weights), jackknife),
    }


def data(name: str, size: int) -> tuple[list[Any], list[Any], list[Any]]:
    """Validation ends the training file. WikiGold has no splits, so its last fifth is the test."""
    kind, *files, _ = SETS[name]
    train, test = (read(kind, file) if file else [] for file in files)
    if not test:
        train, test = train[: len(train) * 4 // 5], train[len(train) * 4 // 5 :]
    return some(train[:-VALIDATION], size), train[-VALIDATION:], some(test, 1000)


def tested(run: Any, name: str, train: list[Any]) -> dict[str, Any]:
    """With no `train`, the run has not learned this data, and is given its labels' descriptions."""
    kind, *_, labels = SETS[name]
    task, test = load_task(run.path, "cpu", "fp32", kind), data(name, 0)[2]
    task = with_labels(task, LABELS / labels if labels and not train else None)
    found, metric = infer(task, test, 64).predictions, "f1" if kind == "ner" else "accuracy"
    scores = {"examples": len(test), metric: task.score(test, found)[metric]}
    if metric == "accuracy":
        right = [task.score([e], [guess])[metric] for e, guess in zip(test, found, strict=True)]
        scores["interval"] = bootstrap(right, range(len(test)))["interval"]
    return scores | {"baseline": task.baseline(train, test).scores[metric]}


def tasks(folder: Path) -> dict[str, Any]:
    shared = {"model": pretrained(folder / "pmr"), "head": "matrix", "resume": True}
    shared |= {"epochs": 2, "evaluations": 1}
    scores: dict[str, Any] = {}
    for name, size in {"genia": 1200, "sst2": 5000}.items():
        (kind, *_, labels), (train, dev, _) = SETS[name], data(name, size)
        given = {"train_file": train, "dev_file": dev, "labels": LABELS / labels}
        run = sl.finetune(kind, output_dir=folder / name, **given, **shared)
        scores[name] = tested(run, name, train)
    train, dev, _ = map(list, zip(data("wikigold", 400), data("dream", 400), strict=True))
    given = {"train_file": train, "dev_file": dev, "labels": LABELS / "conll.txt"}
    run = sl.finetune(
        "multi", tasks=["ner", "choice"], output_dir=folder / "multi", **given, **shared
    )
    learned = {"wikigold": train[0], "dream": train[1], "race": [], "sst2": []}
    return scores | {"multi": {name: tested(run, name, own) for name, own in learned.items()}}


def losses(folder: Path) -> dict[str, Any]:
    short = {"max_steps": 600, "evaluations": 1, "keep": "last"}
    return {
        loss: pretrained(folder / loss, matrix_loss=loss, **short).metrics
        for loss in ("softmax", "bce")
    }


def main(part: str, folder: str, file: str) -> None:
    scores = {"few-shot": few_shot, "tasks": tasks, "losses": losses}[part](Path(folder))
    record(file, f"pmr.py {part} DIR FILE", {"seed": 0} | scores)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
