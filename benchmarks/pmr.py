"""Test PMR's claim on MiniLM: pre-train on links, then fine-tune on a few examples.

Each part writes pmr-PART.json in the output folder, and goes on where it stopped. `plain`, `pmr`
and `mlm` each test one starting model, and `tasks` needs `pmr`. The data folder needs the shortened
Wikipedia dumps with their definitions, and `linked` is what wikispeedia.py writes. The sizes suit
two cores, with --workers 2 and OMP_NUM_THREADS=1.
"""

import json
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pmr_tasks
import tyro
from pmr_tasks import LABELS, sample

import spanbert_lite as sl
from spanbert_lite.formats.catalogue import data_folder
from spanbert_lite.formats.qa import checked_questions, split_by_article
from spanbert_lite.pretraining.pmr.anchors import Anchors
from spanbert_lite.pretraining.pmr.data import load_readings
from spanbert_lite.pretraining.pmr.settings import AnchorSettings
from spanbert_lite.report import briefly
from spanbert_lite.storage import write_json, write_lines
from spanbert_lite.studies.few_shot import FewShot
from spanbert_lite.studies.settings import FewShotSettings
from spanbert_lite.training.hardware import choose_device, choose_precision, provenance

TINY = "google/bert_uncased_L-2_H-128_A-2"
DATA = data_folder()
LINKS = DATA / "wikipedia_links"
ANCHORS = {
    "definitions": [LINKS / "link_target_leads.txt.gz"],
    "anchors_per_entity": 64,
    "negatives": 0.3,
    "queries": "closest",
    "context_sentences": 1,
}
LENGTH, QUERY = 104, 36
POOLS = {"qa": DATA / "squad/train-v1.1-slice.json.gz", "ner": DATA / "wnut17/wnut17train.conll"}
ARMS = {  # each task's starting models and heads
    "qa": ["pmr matrix", "plain matrix", "plain start-end", "mlm start-end"],
    "ner": ["pmr matrix", "plain matrix", "plain tags", "mlm tags"],
}
Each = Callable[..., list[Any]]


@dataclass(frozen=True)
class Settings:
    part: tyro.conf.Positional[Literal["plain", "pmr", "mlm", "tasks", "losses"]]
    output_dir: Path
    linked: Path
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    workers: int = 1
    """Runs at once."""

    @property
    def corpus(self) -> list[Path]:
        return [*sorted(LINKS.glob("*.xml.*")), self.linked]

    def start(self, name: str) -> str:
        return self.model if name == "plain" else str(self.output_dir / name)


def pretrained(settings: Settings, name: str, **changes: Any) -> dict[str, float]:
    options = {"corpus": settings.corpus, "objective": "pmr", "max_query_length": QUERY, **ANCHORS}
    options |= {"batch_size": 16, "learning_rate": 1.5e-4, "head_learning_rate": 3e-4}
    if name == "mlm":  # MiniLM has no MLM head, so the encoder waits for the new one
        options = {"preset": "paper", "masking": "piece", "sbo_weight": 0, "head_warmup": 0.05}
        options["corpus"] = settings.output_dir / "examples.jsonl"
    options |= {"model": settings.model, "max_seq_length": LENGTH, "epochs": 1, "evaluations": 1}
    options |= {"dropout": "after-first-epoch", "dev_blocks": 512, "keep": "last", "resume": True}
    return sl.pretrain(output_dir=settings.start(name), **options | changes).metrics


def write_examples(settings: Settings) -> dict[str, Any]:
    """For the control, which reads the same queries and contexts, cut in the same places."""
    tokenizer = sl.load_tokenizer(settings.model)
    anchors = Anchors(settings.corpus, AnchorSettings(**ANCHORS))
    data = load_readings(anchors, tokenizer, LENGTH, QUERY)
    rows = (data[k]["input_ids"] for k in np.flatnonzero(~data.is_dev))
    lines = (json.dumps({"text": tokenizer.decode(ids, True)}) + "\n" for ids in rows)
    write_lines(settings.output_dir / "examples.jsonl", lines)
    return data.summary


def with_loss(settings: Settings, loss: str) -> dict[str, Any]:
    """One loss in both stages, on the tiny model, and on data that no other part tests on."""
    name, short = f"tiny-{loss}", {"max_steps": 800, "learning_rate": 6e-4}
    figures = {"links": pretrained(settings, name, model=TINY, matrix_loss=loss, **short)}
    shares = {"train": 0.2, "dev": 0.1, "rest": 0.7}
    train, dev, _ = split_by_article(checked_questions(POOLS["qa"]), shares).values()
    wnut = {"train_file": POOLS["ner"], "dev_file": DATA / "wnut17/emerging.dev.conll"}
    for task, data in {
        "qa": {"train_file": train, "dev_file": dev},
        "ner": wnut | {"labels": LABELS / "wnut17.txt", "batch_size": 32},
    }.items():
        data |= {"head": "matrix", "matrix_loss": loss, "epochs": 1, "evaluations": 1}
        data |= {"output_dir": settings.start(f"{name}-{task}"), "dev_examples": 10}
        figures[task] = sl.finetune(task, model=settings.start(name), resume=True, **data).metrics
    return figures


def losses(settings: Settings, each: Each) -> dict[str, Any]:
    names = ["softmax", "bce"]
    return dict(zip(names, each(with_loss, zip(names)), strict=True))


def protocol(settings: Settings, task: str, arm: str) -> dict[str, Any]:
    """Every arm of a task has the same rate and batch."""
    start, head = arm.split()
    if task == "qa":
        splits = DATA / "mrqa/few_shot/squad-train-seed-{seed}-num-examples-{size}.jsonl"
        own = {"split_files": str(splits), "sizes": [0, 16, 128], "min_steps": 48}
        own["micro_batch_size"] = 3
        own["test_file"] = [sample("qa", "squad/dev-v1.1.json.gz", 500)]
    else:
        own = {"sizes": [0, 16] if start == "pmr" else [16]}
        own["min_steps"] = 100 if head == "matrix" else 200  # a step of tags is far cheaper
        own["test_file"] = [sample("ner", "wnut17/emerging.test.annotated", 500)]
        own |= {"labels": LABELS / "wnut17.txt"} if head == "matrix" else {}
        own |= {"reworded": [LABELS / "wnut17-reworded.txt"]} if start == "pmr" else {}
    own |= {"task": task, "model": settings.start(start), "head": head, "train_file": POOLS[task]}
    folder = settings.output_dir / "few-shot" / f"{task}-{start}-{head}"
    return own | {"output_dir": folder, "epochs": 1, "learning_rates": [1e-4]}


def one_size(settings: Settings, task: str, arm: str, size: int) -> None:
    study = FewShot(FewShotSettings(**protocol(settings, task, arm) | {"sizes": [size]}))
    for split in study.splits(size):
        print(task, arm, size, split, study.run(size, split), flush=True)


def gathered(settings: Settings, task: str, arm: str) -> dict[str, Any]:
    return sl.few_shot(**protocol(settings, task, arm))["scores"]


def few_shot(settings: Settings, each: Each) -> dict[str, Any]:
    start, figures = settings.part, {}
    if start != "plain":
        figures["anchors"] = write_examples(settings)
        [figures["pretraining"]] = each(pretrained, [[start]])
    arms = [(task, arm) for task in ARMS for arm in ARMS[task] if arm.startswith(start)]
    jobs = [(*arm, size) for arm in arms for size in protocol(settings, *arm)["sizes"]]
    each(one_size, sorted(jobs, key=lambda job: [16, 128, 0].index(job[2])))
    f1: dict[str, Any] = {}
    for (task, arm), scores in zip(arms, each(gathered, arms), strict=True):
        f1.setdefault(task, {})[arm.split()[1]] = scores
    return figures | {"f1": f1}


def one_task(settings: Settings, name: str) -> dict[str, Any]:
    return pmr_tasks.measure(name, settings.start("pmr"), settings.output_dir / "tasks" / name)


def tasks(settings: Settings, each: Each) -> dict[str, Any]:
    return dict(zip(pmr_tasks.RUNS, each(one_task, zip(pmr_tasks.RUNS)), strict=True))


def quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    with briefly():
        return function(*arguments)


def main(settings: Settings) -> None:
    settings.output_dir.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(settings.workers, multiprocessing.get_context("spawn")) as pool:

        def each(function: Callable[..., Any], jobs: Any) -> list[Any]:
            started = [pool.submit(quietly, function, settings, *job) for job in jobs]
            return [future.result() for future in started]

        part = {"losses": losses, "tasks": tasks}.get(settings.part, few_shot)
        figures = part(settings, each)
    result = {
        "format_version": 1,
        "command": f"python benchmarks/pmr.py {settings.part} --output-dir DIR --linked FILE",
        "workers": settings.workers,
        "seed": 0,
        "precision": choose_precision(choose_device())[0],
        **provenance(choose_device()),
        **figures,
    }
    write_json(settings.output_dir / f"pmr-{settings.part}.json", result)


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
