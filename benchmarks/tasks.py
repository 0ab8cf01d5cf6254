"""Fine-tune MiniLM on one task, then score it once on held-out data, beside a trivial baseline.

    python benchmarks/tasks.py semeval|sst2|litbank RECORD.json [SETTING=VALUE …]

The dev data that picks the weights is cut from the training file. For litbank it also measures
`predict` on one long text, which needs Linux.
"""

import json
import sys
import tempfile
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from process import measure_command

import spanbert_lite as sl
from spanbert_lite.course.materials import teaching_documents, teaching_relations
from spanbert_lite.formats.catalogue import fetch
from spanbert_lite.formats.texts import checked_texts
from spanbert_lite.loading import load_task
from spanbert_lite.metrics import coreference
from spanbert_lite.storage import write_json
from spanbert_lite.studies.baselines import link_equal_text
from spanbert_lite.tasks.cls import Label
from spanbert_lite.tasks.inference import infer
from spanbert_lite.training.hardware import choose_device, provenance

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def data(name: str) -> tuple[str, list[list[Any]]]:
    """The task, and its train, dev and test examples. A `fetch` that fails forbids stand-ins."""
    if name == "sst2":
        train, test = (checked_texts(fetch(f"sst2-{split}")) for split in ("train", "dev"))
        return "classify", [train[:-1000], train[-1000:], test]
    if name == "semeval":
        fetch("semeval-train"), fetch("semeval-test")
        return "relation", teaching_relations()
    fetch("litbank")
    return "coref", teaching_documents()


def baselines(task: Any, train: list[Any], test: list[Any], found: list[Any]) -> dict[str, Any]:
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


def long_text(model: str, documents: list[Any], words: int) -> dict[str, float]:
    text, file = cycle(word for d in documents for word in d.words), Path(model) / "long.txt"
    file.write_text(" ".join(islice(text, words)), encoding="utf-8")
    return measure_command("predict", "--model", model, "--input", file)


def main(name: str, record: str, *given: str) -> None:
    settings = {key: json.loads(value) for key, value in (pair.split("=") for pair in given)}
    kind, (train, dev, test) = data(name)
    with tempfile.TemporaryDirectory() as folder:
        files = {"train_file": train, "dev_file": dev, "output_dir": folder}
        run = sl.finetune(kind, model=MINILM, **files, **settings)
        task = load_task(folder, "auto", "fp32")
        lengths = (20, 2_000, 20_000, 100_000) if kind == "coref" else ()
        by_words = {words: long_text(folder, test, words) for words in lengths}
    found = infer(task, test, 1 if kind == "coref" else 32).predictions
    result = {
        "format_version": 1,
        "command": " ".join(["python benchmarks/tasks.py", name, "FILE", *given]),
        "seed": settings.get("seed", 0),
        **provenance(choose_device()),
        "examples": {"train": len(train), "dev": len(dev), "test": len(test)},
        "dev": run.metrics,
        "test": task.score(test, found),
        "baselines": baselines(task, train, test, found),
        **({"predict_by_words": by_words} if by_words else {}),
    }
    write_json(Path(record), result)
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
