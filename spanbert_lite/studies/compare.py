"""`spanbert-lite compare`: every row of a plan, with every seed, on the same number of tokens."""

import inspect
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from filelock import FileLock, Timeout

from spanbert_lite.formats.corpus import corpus_files
from spanbert_lite.pretraining.data import prepare_data
from spanbert_lite.pretraining.model import SpanBertForPreTraining
from spanbert_lite.pretraining.saving import load_model
from spanbert_lite.pretraining.spanbert import pretrain
from spanbert_lite.pretraining.weights import tokenizer_for
from spanbert_lite.report import InputError, briefly, say, shown
from spanbert_lite.storage import make_writable, read_versioned, write_text
from spanbert_lite.studies.comparison import FILE, FORMAT_VERSION, Comparison
from spanbert_lite.studies.intervals import require_seeds
from spanbert_lite.studies.measures import boundary_probe, recovery
from spanbert_lite.studies.plan import START, Plan, read_plan
from spanbert_lite.studies.settings import CompareSettings
from spanbert_lite.tasks.finetune import finetune
from spanbert_lite.tasks.registry import task_class
from spanbert_lite.text.entries import digest
from spanbert_lite.text.tags import PIPES
from spanbert_lite.training.hardware import choose_device, provenance
from spanbert_lite.training.progress import describe


def compare(**keywords: Any) -> Comparison:
    """Run a comparison. The keywords are the flags of `spanbert-lite compare`.

    Here `plan` may also be a dict, whose rows may hold a `sampler` or an `sbo_head`.
    """
    try:
        inspect.signature(CompareSettings).bind(**keywords)
    except TypeError as error:
        raise InputError(f"compare: {error}.") from None
    settings = CompareSettings(**keywords)
    settings.output_dir = folder = Path(settings.output_dir).expanduser()
    require_seeds(settings.seeds)
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError("compare needs no launcher. Start it once for each GPU instead.")
    study = _Study(settings, read_plan(settings))
    make_writable(folder, "Choose another --output-dir.")

    # Rows that need spaCy go first, so that its absence shows at once.
    rows = sorted(study.plan.rows, key=lambda row: study.plan.rows[row].get("masking") not in PIPES)
    jobs = [(row, seed) for seed in range(settings.seeds) for row in rows]
    figures: dict[tuple[str, int], dict[str, float]] = {}
    for wait in (False, True):  # at first, pass over a run that another copy of this command has
        for row, seed in (job for job in jobs if job not in figures):
            try:
                with FileLock(folder / f".{row}-{seed}.lock", blocking=wait):
                    say(f"Run {len(figures) + 1} of {len(jobs)}: {row}, seed {seed}.")
                    with briefly():
                        figures[row, seed] = study.figures(row, seed)
                    say(f"  {describe({m: figures[row, seed][m] for m in study.measures})}")
            except Timeout:
                continue

    seeds = list(range(settings.seeds))
    comparison = Comparison(
        {
            "format_version": FORMAT_VERSION,
            **provenance(study.device),
            "max_tokens": settings.max_tokens,
            "seeds": seeds,
            "measures": study.measures,
            "against": study.plan.against,
            "runs": {row: [figures[row, seed] for seed in seeds] for row in study.plan.rows},
        }
    )
    write_text(folder / FILE, json.dumps(comparison.result, indent=1) + "\n")
    write_text(folder / "table.md", f"{comparison}\n")
    comparison.plot().save(folder / "means.png")
    if study.plan.against:
        comparison.plot(differences=True).save(folder / "differences.png")
    say(f"Saved the comparison in {shown(folder)}.")
    return comparison


class _Study:
    def __init__(self, settings: CompareSettings, plan: Plan):
        self.settings, self.plan = settings, plan
        self.device = choose_device(plan.shared.device)
        self.files = corpus_files(plan.shared.corpus, plan.shared.dev_corpus)
        self.measures = ["span_recovery", "piece_recovery", "boundary_probe"]
        examples = []
        if plan.finetune:
            task, sources = task_class(settings.task), (settings.train_file, settings.dev_file)
            examples = [task.read(source, labelled=True) for source in sources]
            plan.finetune.update(train_file=examples[0], dev_file=examples[1])
            self.measures.append(f"{settings.task}_{task.main_metric}")
        self.data_key = digest(
            ascii([len(self.files[0]), examples]), [*self.files[0], *self.files[1]]
        )

    def figures(self, row: str, seed: int) -> dict[str, float]:
        """Make one run, go on with it, or read what it gave before."""
        settings, folder = self.settings, self.settings.output_dir / row / f"seed-{seed}"
        key, file = self._key(row), folder / "figures.json"
        if file.exists():
            stored = read_versioned(file, FORMAT_VERSION)
            if stored.get("key") == key:
                return stored["figures"]

        own_code = any(map(callable, self.plan.rows[row].values()))
        afresh = settings.overwrite or own_code
        again: dict[str, Any] = {"seed": seed, "resume": not afresh, "overwrite": afresh}
        model, figures = str(self.plan.shared.model), {"tokens": 0.0}
        if row != START:
            run = pretrain(**self.plan.rows[row], **again, output_dir=folder / "pretrain")
            model, figures = str(run.path), {"tokens": run.metrics["tokens"]}
        figures |= self._measure(model)
        if self.plan.finetune:
            task = settings.task
            run = finetune(
                task, **self.plan.finetune, **again, model=model, output_dir=folder / task
            )
            figures[self.measures[-1]] = run.metrics[task_class(task).main_metric]
        stored = {"format_version": FORMAT_VERSION, "key": key, "figures": figures}
        write_text(file, json.dumps(stored))
        return figures

    def _key(self, row: str) -> str:
        """All that a run's figures depend on. Data counts by content, so its files may move."""
        files = ("corpus", "dev_corpus", "train_file", "dev_file")
        parts = [self.plan.shared.identity(), self.plan.rows[row], self.plan.finetune or {}]
        flags = [{name: value for name, value in p.items() if name not in files} for p in parts]
        recipe = [self.data_key, self.measures, flags]
        # A user's own code cannot be compared, so it always counts as changed.
        text = json.dumps(
            recipe, sort_keys=True, default=lambda v: str(uuid4() if callable(v) else v)
        )
        return digest(text, [])

    def _measure(self, name: str) -> dict[str, float]:
        shared = self.plan.shared
        model = load_model(SpanBertForPreTraining, name, sbo_weight=0, nsp=False, announce=False)
        own = shared.tokenizer if name == shared.model else None
        tokenizer = tokenizer_for(name, len(model.embeddings), own)
        blocks = replace(shared, objective="spanbert", masking="span")
        data = prepare_data(*self.files, tokenizer, blocks)
        train, dev = (
            [part[i]["input_ids"] for i in np.random.default_rng(0).permutation(len(part))[:most]]
            for part, most in ((data.train, 2 * shared.dev_blocks), (data.dev, shared.dev_blocks))
        )
        model.to(self.device)
        return {
            "span_recovery": recovery(model, tokenizer, dev, "span"),
            "piece_recovery": recovery(model, tokenizer, dev, "piece"),
            "boundary_probe": boundary_probe(model, tokenizer, train, dev),
        }
