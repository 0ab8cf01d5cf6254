"""Does continued pre-training give a better model, and does it ever give a worse one?

    python benchmarks/adapt.py DIR RECORD.json [ROW …]

Each row is fine-tuned with several seeds, and scored on test examples. A row of one pass pre-trains
for each seed too, and any other row once. Finished rows are kept in DIR, so copies of the command
may share them. RECORD.json gets all of those.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import spanbert_lite as sl
from spanbert_lite.course.biomedical import sample, write_text_of_sets
from spanbert_lite.course.catalogue import fetch
from spanbert_lite.pretraining.settings import TINY_MODEL
from spanbert_lite.storage import read_json, write_json
from spanbert_lite.studies.adapt import write_corpus
from spanbert_lite.studies.stages import stage
from spanbert_lite.training.devices import choose_device, provenance

TASKS = ("bc5cdr", "bionlp09", "craft")
SEEDS = 3
MLM = {"masking": "piece", "sbo_weight": 0}  # and otherwise the default recipe
ROWS: dict[str, dict[str, Any] | None] = {  # keywords of sl.pretrain, or None for no pre-training
    "tiny-original": None,
    "tiny-default-1": {"epochs": 1},
    "tiny-mlm-1": MLM | {"epochs": 1},
    "tiny-default-long": {"epochs": 8},
    "squad-original": None,
    "squad-default": {"epochs": 1},
    "distilbert-original": None,
    "distilbert-default": {"max_steps": 50, "evaluations": 1, "dev_blocks": 24},
}


def corpus(group: str, folder: Path) -> Path:
    if group == "squad":
        return fetch("wikipedia-1")
    write_text_of_sets(folder / "all.txt")
    scored = [sentence for task in TASKS for sentence in sample(f"{task}-test", 800)]
    write_corpus(folder / "corpus.jsonl", [folder / "all.txt"], "text", scored)
    return folder / "corpus.jsonl"


def finetunings(group: str) -> dict[str, list[dict[str, Any]]]:
    """By task, the keywords of each run. With one evaluation, the scored file chooses nothing."""
    if group == "squad":
        files: dict[str, Any] = {"train_file": fetch("squad-train"), "dev_file": fetch("squad-dev")}
        files |= {"max_seq_length": 384, "max_query_length": 64, "max_answer_length": 30}
        return {
            "squad": [files | {"task": "qa", "epochs": 1, "seed": seed} for seed in range(SEEDS)]
        }
    tasks, seeds, tested, budget = TASKS, SEEDS, 800, {"max_steps": 200}
    if group == "distilbert":  # a CPU trains it some fifty times more slowly
        tasks, seeds, tested, budget = TASKS[:1], 2, 300, {"max_steps": 76, "batch_size": 8}
    return {
        task: [
            {"train_file": sample(f"{task}-train", 300, seed), "dev_file": test}
            | {"task": "ner", "seed": seed, **budget}
            for seed in range(seeds)
        ]
        for task in tasks
        for test in [sample(f"{task}-test", tested)]
    }


def measure(row: str, folder: Path) -> dict[str, Any]:
    group, keywords = row.partition("-")[0], ROWS[row]
    model: Any = "distilbert/distilbert-base-uncased" if group == "distilbert" else TINY_MODEL
    scores: dict[str, Any] = {"model": model, "f1": {}, "baseline_f1": {}}
    with tempfile.TemporaryDirectory() as scratch:
        models = [model] * SEEDS
        if keywords is not None:
            start = {"corpus": corpus(group, Path(scratch)), "model": model, "resume": True}
            seeds = range(SEEDS if row.endswith("-1") else 1)
            runs = [
                sl.pretrain(**start, **keywords, seed=seed, output_dir=folder / f"run-{seed}")
                for seed in seeds
            ]
            scores |= {"keywords": keywords, "pretraining": [run.metrics for run in runs]}
            models = runs * (SEEDS // len(runs))
        shared = {"output_dir": scratch + "/run", "overwrite": True}
        shared |= {"evaluations": 1, "dev_examples": 8}
        for task, calls in finetunings(group).items():
            runs = [sl.finetune(**own, **shared, model=models[own["seed"]]) for own in calls]
            for name in ("f1", "baseline_f1"):
                scores[name][task] = [round(run.metrics[name], 2) for run in runs]
    return scores | provenance(choose_device())


def main(folder: Path, record: Path, rows: list[str]) -> None:
    for row in rows or ROWS:
        recipe = {"keywords": ROWS[row]}
        stage(folder / row, recipe, lambda row=row: measure(row, folder / row), redo=False)
    files = {row: folder / row / "stage.json" for row in ROWS}
    found = {row: read_json(file)["figures"] for row, file in files.items() if file.exists()}
    command = "python benchmarks/adapt.py DIR FILE"
    write_json(record, {"format_version": 1, "command": command, "rows": found})


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
