"""Fine-tune on one task, then score it once on held-out data, beside a trivial baseline.

    python benchmarks/tasks.py DATA RECORD.json [SETTING=VALUE …]

DATA is semeval, sst2, litbank, quoref, dpr, redocred or climate-fever. The model is MiniLM, unless
a setting names another. The dev data that picks the weights is cut from the training file. For
litbank it also measures `predict` on one long text, which needs Linux.
"""

import json
import sys
import tempfile
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from common import bootstrap, measure_command, record

import spanbert_lite as sl
from spanbert_lite.course import materials
from spanbert_lite.course.catalogue import fetch
from spanbert_lite.metrics import coreference
from spanbert_lite.storage import data_folder
from spanbert_lite.studies.baselines import commonest_name, facts_by_type, link_equal_text
from spanbert_lite.tasks.classification import Label
from spanbert_lite.tasks.classify.data import TextReader
from spanbert_lite.tasks.load import load_task
from spanbert_lite.tasks.predict import infer
from spanbert_lite.tasks.pronoun.data import PronounReader, occurrences
from spanbert_lite.tasks.qa.data import split_by_article
from spanbert_lite.tasks.qa.decoding import Candidates
from spanbert_lite.tasks.verify.data import ClaimReader
from spanbert_lite.tasks.verify.task import Verdict
from spanbert_lite.training.devices import choose_device

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def main_article(claim: Any) -> str:
    return Counter(evidence.page for evidence in claim.evidence).most_common(1)[0][0]


def climate_fever() -> list[list[Any]]:
    """It has no training split, so it is split by the article that each claim cites most."""
    claims = ClaimReader(fetch("climate-fever")).checked()
    shares = {"train": 0.6, "dev": 0.15, "test": 0.25}
    return list(split_by_article(claims, shares, main_article).values())


def data(name: str) -> tuple[str, list[list[Any]]]:
    """The task, and its train, dev and test examples. A `fetch` that fails forbids stand-ins."""
    if name == "sst2":
        train, test = (TextReader(fetch(f"sst2-{split}")).checked() for split in ("train", "dev"))
        return "classify", [train[:-1000], train[-1000:], test]
    if name == "semeval":
        fetch("semeval-train"), fetch("semeval-test")
        return "relation", materials.teaching_relations()
    if name == "dpr":  # it has no dev set. The test set is watched, and the last weights are kept
        train, test = (
            PronounReader(fetch(f"dpr-{split}")).checked() for split in ("train", "test")
        )
        return "pronoun", [train, test, test]
    kind, files, split = {
        "litbank": ("coref", ["litbank"], materials.teaching_documents),
        "quoref": ("qa", ["quoref-dev"], materials.teaching_quoref),
        "redocred": ("doc-relation", ["redocred-dev", "redocred-test"], materials.teaching_facts),
        "climate-fever": ("verify", ["climate-fever"], climate_fever),
    }[name]
    for file in files:
        fetch(file)
    return kind, split()


def nearest(example: Any) -> np.ndarray:
    """Scores by which the candidate that was named last before the pronoun wins."""
    before = example.text[: example.span[0]]
    return np.array([max(occurrences(before, c), default=(0, -1))[1] for c in example.candidates])


def gain(task: Any, test: list[Any], found: list[Any], trivial: list[Any]) -> dict[str, Any]:
    """The lead over the baseline, with an interval over documents. DPR's twins share one."""
    metric = "f1" if task.name == "qa" else "accuracy"
    leads = [
        task.score([e], [ours])[metric] - task.score([e], [other])[metric]
        for e, ours, other in zip(test, found, trivial, strict=True)
    ]
    document = {
        "qa": lambda e: e.title,
        "pronoun": lambda e: "|".join(e.candidates),
        "verify": main_article,
    }[task.name]
    return bootstrap(leads, list(map(document, test)))


def simple_rule(task: Any, train: list[Any], test: list[Any]) -> tuple[str, list[Any]]:
    """A baseline's name, and its predictions in the task's own form."""
    if task.name == "pronoun":
        return "nearest_candidate", list(map(nearest, test))
    if task.name == "verify":
        label = Counter(claim.label for claim in train).most_common(1)[0][0]
        return "commonest_label", [Verdict(label, 1, {}, claim.evidence) for claim in test]
    if task.name == "doc-relation":
        guesses = [
            [(h, t, task.labels.index(r)) for h, t, r in f] for f in facts_by_type(train, test)
        ]
        return "entity_types", [(np.array(g, int).reshape(-1, 3), np.ones(len(g))) for g in guesses]
    names = [(e.context.index(name := commonest_name(e.context)), len(name)) for e in test]
    return "commonest_name", [Candidates([(a, a + n, 0)], 0, 0) for a, n in names]


def baselines(task: Any, train: list[Any], test: list[Any], found: list[Any]) -> dict[str, Any]:
    if task.name in ("qa", "pronoun", "doc-relation", "verify"):
        name, trivial = simple_rule(task, train, test)
        lead = {} if task.name == "doc-relation" else {"lead": gain(task, test, found, trivial)}
        return {name: task.score(test, trivial) | lead}
    if task.name != "coref":
        counts = Counter(e.label for e in train if e.label != task.learned.get("negative_label"))
        guess = Label(counts.most_common(1)[0][0], 1, {})
        return {"commonest_label": task.score(test, [guess] * len(test))}
    keys = [coreference.without_singletons(document.clusters) for document in test]
    mentions = {
        "scored_mentions": [r.mentions for r in found],
        "clustered_mentions": [[m for cluster in r.clusters for m in cluster] for r in found],
        "gold_mentions": [[m for cluster in d.clusters for m in cluster] for d in test],
    }
    return {
        f"equal_text_on_{name}": coreference.score(
            keys, [link_equal_text(d.words, m) for d, m in zip(test, each, strict=True)]
        )
        for name, each in mentions.items()
    }


def other_pronouns(task: Any) -> dict[str, Any]:
    """The sets that have no training split, where the data folder has them."""
    names = ["winograd/wsc273.txt", "winograd/PDP.txt", "winogender/all_sentences.tsv"]
    sets = {
        n: PronounReader(data_folder() / n).checked()
        for n in names
        if (data_folder() / n).is_file()
    }
    return {n: task.score(own, infer(task, own, 32).predictions) for n, own in sets.items()}


def long_text(model: str, documents: list[Any], words: int) -> dict[str, float]:
    text, file = cycle(word for d in documents for word in d.words), Path(model) / "long.txt"
    file.write_text(" ".join(islice(text, words)), encoding="utf-8")
    return measure_command("predict", "--model", model, "--input", file)


def main(name: str, file: str, *given: str) -> None:
    settings = {
        key: json.loads(value) if value[0].isdigit() else value
        for key, value in (pair.split("=") for pair in given)
    }
    kind, (train, dev, test) = data(name)
    with tempfile.TemporaryDirectory() as folder:
        files = {"train_file": train, "dev_file": dev, "output_dir": folder}
        if name == "dpr":
            settings["select_by"] = "total"  # a constant, so no choice is made on the test set
        if kind == "coref":
            settings.setdefault("max_span_width", 30)
        run = sl.finetune(kind, **{"model": MINILM} | files | settings)
        task = load_task(folder, "auto", "fp32")
        lengths = (20, 2_000, 20_000, 100_000) if kind == "coref" else ()
        by_words = {words: long_text(folder, test, words) for words in lengths}
    found = infer(task, test, 1 if kind == "coref" else 32).predictions
    result = {
        "seed": settings.get("seed", 0),
        "examples": {"train": len(train), "dev": len(dev), "test": len(test)},
        "dev": run.metrics,
        "test": task.score(test, found),
        "baselines": baselines(task, train, test, found),
        **({"predict_by_words": by_words} if by_words else {}),
    }
    if name == "dpr":
        del result["dev"]
        result["test_at_each_evaluation"] = [point["accuracy"] for point in run.history["dev"]]
        result |= {"seconds": run.metrics["seconds"], "other_sets": other_pronouns(task)}
    record(file, " ".join(["tasks.py", name, "FILE", *given]), result, choose_device())


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
