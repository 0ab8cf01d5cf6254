"""`pmr.py tasks`: short runs on other tasks, each beside a trivial baseline."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

import spanbert_lite as sl
from spanbert_lite.formats.catalogue import data_folder
from spanbert_lite.formats.entities import is_nested
from spanbert_lite.loading import load_task
from spanbert_lite.metrics import entities
from spanbert_lite.storage import bundled
from spanbert_lite.studies.baselines import commonest_name, known_entities
from spanbert_lite.studies.intervals import bootstrap
from spanbert_lite.tasks.arguments import with_labels
from spanbert_lite.tasks.inference import infer
from spanbert_lite.tasks.qa.decoding import Candidates
from spanbert_lite.tasks.registry import task_class

LABELS = bundled("data", "labels")
SETS = {  # the task, the training file, the test file, and the labels' descriptions
    "genia": ("ner", "genia/genia.dev.iob2", "genia/genia.test.iob2", "genia.txt"),
    "sst2": ("classify", "glue/SST-2/train.tsv.gz", "glue/SST-2/dev.tsv", "sst2.txt"),
    "dream": ("choice", "dream/train-slice.json.gz", "dream/test.json.gz", None),
    "wikigold": ("ner", "wikigold/wikigold.conll.txt", None, "conll.txt"),
    "wnut": ("ner", None, "wnut17/emerging.test.annotated", "wnut17.txt"),
    "race": ("choice", None, "race/dev-sample.json", None),
    "squad": ("qa", None, "squad/dev-v1.1.json.gz", None),
    "quoref": ("qa", None, "quoref/quoref-dev-v0.1.json.gz", None),
}
RUNS = {  # the most examples to train on, from each set, and to test on
    "multi": (400, 150),
    "dream": (800, 500),
    "genia": (1200, 500),
    "sst2": (5000, 872),
    "zero-shot": (400, 150),
}
DEV = 50


def some(examples: list[Any], size: int) -> list[Any]:
    return [examples[k] for k in sorted(np.random.default_rng(0).permutation(len(examples))[:size])]


def sample(kind: str, file: str, size: int) -> list[Any]:
    return some(task_class(kind).read(data_folder() / file, True, {}), size)


def data(name: str, run: str) -> tuple[str, list[Any], list[Any], list[Any], Path | None]:
    """Dev ends the training file. WikiGold has no splits, so its last fifth is the test set."""
    kind, *files, labels = SETS[name]
    train, test = (task_class(kind).read(data_folder() / f, True, {}) if f else [] for f in files)
    if not test:
        train, test = train[: len(train) * 4 // 5], train[len(train) * 4 // 5 :]
    parts = some(train[:-DEV], RUNS[run][0]), train[-DEV:], some(test, RUNS[run][1])
    return kind, *parts, labels and LABELS / labels


def trivial(task: Any, train: list[Any], test: list[Any]) -> dict[str, float]:
    kind = task.name
    if kind == "qa":
        names = [(q.context.index(n := commonest_name(q.context)), len(n)) for q in test]
        guesses = [Candidates([(a, a + n, 0)], 0, 0) for a, n in names]
        return {"commonest_name": task.score(test, guesses)["f1"]}
    if kind == "classify":
        label = Counter(example.label for example in train).most_common(1)[0][0]
        return {"commonest_label": 100 * float(np.mean([e.label == label for e in test]))}
    if kind == "choice":

        def shared(option: str, context: str) -> int:
            return len(
                set(re.findall(r"\w+", option.lower())) & set(re.findall(r"\w+", context.lower()))
            )

        right = [
            e.is_right(int(np.argmax([shared(o, e.context) for o in e.options]))) for e in test
        ]
        chance = float(np.mean([100 / len(e.options) for e in test]))
        return {"most_shared_words": 100 * float(np.mean(right)), "chance": chance}
    gold = [sentence.label for sentence in test]
    if train:
        return {"known_entities": entities.score(gold, known_entities(train, test))["f1"]}
    runs = [re.finditer(r"(?<=[^.] )[A-Z][a-z]+( [A-Z][a-z]+)*(?= |$)", s.text) for s in test]
    people = [[(*match.span(), "person") for match in own] for own in runs]
    return {"capitals_are_people": entities.score(gold, people)["f1"]}


def rationales(folder: Path, test: list[Any]) -> dict[str, Any]:
    """Does deleting the rationale lower the label's probability more than deleting other words?"""
    classify, rng = sl.load(folder, dtype="auto", batch_size=64), np.random.default_rng(0)
    texts = [example.text for example in test]
    labels, lengths, without, control = classify(texts), [], [], []
    for text, label in zip(texts, labels, strict=True):
        words, why = text.split(), label.rationale
        n = len(why.text.split())
        first = rng.integers(len(words) - n + 1)
        lengths.append(n)
        without.append(text[: why.start] + text[why.end :])
        control.append(" ".join(words[:first] + words[first + n :]))
    drops = [
        np.array(
            [
                100 * (a.score - b.scores[a.label])
                for a, b in zip(labels, classify(cut), strict=True)
            ]
        )
        for cut in (without, control)
    ]
    return {
        "mean_words": float(np.mean(lengths)),
        "drop_without_it": drops[0].mean(),
        "drop_without_random_words": drops[1].mean(),
        "difference": bootstrap(drops[0] - drops[1], range(len(texts))),
    }


def tested(folder: Path | str, name: str, run: str) -> dict[str, Any]:
    kind, train, _, test, labels = data(name, run)
    task = with_labels(load_task(folder, "auto", "auto", kind), labels if name != run else None)
    found = infer(task, test, 64).predictions
    metric = "f1" if kind in ("qa", "ner") else "accuracy"
    figures = {"examples": len(test), metric: task.score(test, found)[metric]}
    if name == "genia":  # of the entities that overlap another
        nested = [
            [a for a in s.label if any(a != b and is_nested([a, b]) for b in s.label)] for s in test
        ]
        figures["nested_recall"] = entities.score(nested, task.mentions(found))["recall"]
    return figures | {"baselines": trivial(task, train, test)}


def measure(name: str, model: str, folder: Path) -> dict[str, Any]:
    everything = ["wikigold", "dream", "wnut", "race", "squad", "quoref", "sst2"]
    if name == "zero-shot":
        return {each: tested(model, each, name) for each in everything}
    if name == "multi":
        kinds, train, dev, _, labels = zip(*(data(n, name) for n in everything[:2]), strict=True)
        kind, given = "multi", {"tasks": [*kinds], "train_file": [*train], "dev_file": [*dev]}
        given["labels"] = labels[0]
    else:
        kind, train, dev, test, labels = data(name, name)
        given = {"train_file": train, "dev_file": dev, "labels": labels}
    given = {key: value for key, value in given.items() if value}
    given |= {"epochs": 1, "evaluations": 1, "dev_examples": 10, "resume": True}
    given |= {"max_seq_length": 256} if kind == "choice" else {}
    run = sl.finetune(kind, model=model, head="matrix", output_dir=folder, **given)
    result: dict[str, Any] = {"steps": run.metrics["steps"], "seconds": run.metrics["seconds"]}
    if name == "multi":
        return result | {each: tested(folder, each, name) for each in everything}
    result |= tested(folder, name, name)
    return result | ({"rationales": rationales(folder, test)} if name == "sst2" else {})
