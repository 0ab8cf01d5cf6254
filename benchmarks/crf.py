"""Compare the CRF with the plain head: python benchmarks/crf.py answers|entities FILE

answers: SQuAD 2.0, split by article. Both heads are new, on the encoder of a finished SQuAD 1.1
reader. Only its top layer is trained, so the layers below it read each input once for all runs.
Both have the same learning rates, which were not tuned, and the same three seeds. Validation
questions choose each run's threshold. The comparison counts only if both beat abstaining by 5 EM.

entities: the tiny model, `finetune ner` with its defaults, and five samples of 300 sentences.

A confidence interval covers the seeds, and also the choice of test articles or sentences.
"""

import sys
import tempfile
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from common import record
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import get_linear_schedule_with_warmup

import spanbert_lite as sl
from spanbert_lite.course.catalogue import fetch
from spanbert_lite.course.lesson import READER
from spanbert_lite.course.materials import teaching_entities
from spanbert_lite.metrics import entities as entity_metrics
from spanbert_lite.models.hub import model_folder
from spanbert_lite.pretraining.settings import TINY_MODEL
from spanbert_lite.report import briefly
from spanbert_lite.storage import data_folder
from spanbert_lite.studies.comparison import interval
from spanbert_lite.tasks.load import load_task, new_task
from spanbert_lite.tasks.predict import infer
from spanbert_lite.tasks.qa.data import QuestionReader, split_by_article

QUESTIONS = {"train": 1200, "validation": 400, "test": 1000}
LONGEST_PASSAGE = 100  # words. Short passages make the runs cheaper
HEAD_RATE, LAYER_RATE, BATCH_SIZE, SEEDS = 2e-3, 1e-4, 8, (1, 2, 3)
SENTENCES, SAMPLES = 300, (1, 2, 3, 4, 5)
Score = Callable[[Any, np.ndarray], float]  # one run's score on some of the test examples


def some(examples: list[Any], size: int, seed: int = 0) -> list[Any]:
    return [examples[k] for k in np.random.default_rng(seed).permutation(len(examples))[:size]]


def paired(plain: list[Any], crf: list[Any], score: Score, groups: np.ndarray) -> dict[str, Any]:
    """The CRF's lead. `groups` numbers the test examples, and each group is left out in turn."""

    def leads(kept: np.ndarray) -> list[float]:
        return [score(b, kept) - score(a, kept) for a, b in zip(plain, crf, strict=True)]

    jackknife = [np.mean(leads(np.flatnonzero(groups != g))) for g in np.unique(groups)]
    return interval(leads(np.arange(len(groups))), jackknife)


class LowerLayers(nn.Module):
    """Stands in for a DistilBERT's embeddings. It remembers what its lower layers gave."""

    def __init__(self, encoder: Any):
        super().__init__()
        del encoder.transformer.layer[-1]
        self.encoder, self.states = encoder.requires_grad_(False), {}

    @torch.no_grad()
    def forward(self, input_ids: Tensor, *_: Any, **__: Any) -> Tensor:  # (B, T) -> (B, T, H)
        rows = [tuple(row[row > 0].tolist()) for row in input_ids]
        for row in rows:
            if row not in self.states:
                self.states[row] = self.encoder.eval()(torch.tensor([row]))[0][0]
        states = pad_sequence([self.states[row] for row in rows], batch_first=True)
        return nn.functional.pad(states, (0, 0, 0, input_ids.shape[1] - states.shape[1]))


def new_reader(head: str, train: list[Any]) -> Any:
    task = new_task("qa", READER, {"head": head}, {})
    task.start(model_folder(READER), train)
    return task


def trained_reader(head: str, seed: int, lower: LowerLayers, train: list[Any]) -> Any:
    torch.manual_seed(seed)
    task = new_reader(head, train)
    model, encoder = task.model.eval(), task.model.encoder  # one epoch needs no dropout
    own = model.crf or model.hf_model.qa_outputs
    if head == "start-end":  # as new as the CRF's emissions
        nn.init.normal_(own.weight, std=0.02)
        nn.init.zeros_(own.bias)
    encoder.embeddings, encoder.transformer.layer = lower, encoder.transformer.layer[-1:]
    top = {"params": encoder.transformer.parameters(), "lr": LAYER_RATE}
    optimizer = torch.optim.AdamW([top, {"params": own.parameters(), "lr": HEAD_RATE}], fused=True)
    features = [f for question in some(train, len(train), seed) for f in task.features(question)]
    starts = range(0, len(features), BATCH_SIZE)
    schedule = get_linear_schedule_with_warmup(optimizer, len(starts) // 10, len(starts))
    for start in starts:
        batch = task.collate(features[start : start + BATCH_SIZE])
        (model(**batch.inputs)["qa"] / batch.counts["qa"]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return task


def answers() -> dict[str, Any]:
    questions = QuestionReader(data_folder() / "squad" / "dev-v2.0-rebuilt.json.gz").checked()
    short = [q for q in questions if len(q.context.split()) <= LONGEST_PASSAGE]
    parts = split_by_article(short, {"train": 0.4, "validation": 0.2, "test": 0.4})
    train, validation, test = (some(parts[name], size) for name, size in QUESTIONS.items())
    lower = LowerLayers(new_reader("start-end", train).model.encoder)

    def validated(head: str, seed: int) -> Any:
        task = trained_reader(head, seed, lower, train)
        task.calibrate(validation, infer(task, validation, 16).predictions)
        return task

    def tested(task: Any) -> dict[str, np.ndarray]:
        found = infer(task, test, 16).predictions

        def of_each(metric: str) -> np.ndarray:
            pairs = zip(test, found, strict=True)
            return np.array([task.score([q], [answer])[metric] for q, answer in pairs])

        scores = {metric: of_each(metric) for metric in ("exact_match", "f1")}
        print(task.settings.head, {m: own.mean() for m, own in scores.items()}, flush=True)
        task.learned["threshold"] = np.inf
        return scores | {"made_to_answer": np.where(has_answer, of_each("exact_match"), np.nan)}

    has_answer, heads = np.array([bool(q.answers) for q in test]), ("start-end", "crf")
    print("always abstaining", 100 * np.mean(~has_answer), flush=True)
    runs: dict[str, list[Any]] = {head: [] for head in heads}
    for seed in SEEDS:
        for head, own in runs.items():
            own.append(tested(validated(head, seed)))
    articles = np.unique([q.title for q in test], return_inverse=True)[1]
    metrics = list(runs["crf"][0])
    return {
        "questions": dict(zip(QUESTIONS, map(len, (train, validation, test)), strict=True)),
        "test_articles": int(articles.max()) + 1,
        "seeds": SEEDS,
        "always_abstain": 100 * float(np.mean(~has_answer)),
        "runs": {
            head: [{m: float(np.nanmean(run[m])) for m in metrics} for run in own]
            for head, own in runs.items()
        },
        "crf_minus_plain": {
            m: paired(*runs.values(), lambda run, kept, m=m: np.nanmean(run[m][kept]), articles)
            for m in metrics
        },
    }


def illegal_sentences(task: Any, test: list[Any]) -> int:
    """How many have an I that does not follow a B or an I of its own type."""
    count = 0
    for sentence in test:
        features = task.features(sentence)
        with torch.no_grad():
            paths = task.model(**task.collate(features).inputs)["outputs"][0]
        words = len(features[0].inputs["firsts"])
        tags = ["O", *(task.tags[tag] for tag in paths[0, :words])]
        count += any(b[0] == "I" and a[2:] != b[2:] for a, b in pairwise(tags))
    return count


def entities() -> dict[str, Any]:
    fetch("wikigold")  # no stand-in
    labelled, test, _ = teaching_entities()
    seen = {sentence.text for sentence in labelled}
    test = [sentence for sentence in test if sentence.text not in seen]
    pool, validation = labelled[:-150], labelled[-150:]
    runs: dict[str, list[Any]] = {"tags": [], "crf": []}
    dictionary = []

    def f1(run: Any, kept: np.ndarray) -> float:
        gold, found = [test[k].label for k in kept], [run["found"][k] for k in kept]
        return entity_metrics.score(gold, found)["f1"]

    for seed in SAMPLES:
        train = some(pool, SENTENCES, seed)
        for head, own in runs.items():
            with tempfile.TemporaryDirectory() as folder, briefly():
                data = {"train_file": train, "dev_file": validation, "output_dir": folder}
                sl.finetune("ner", model=TINY_MODEL, head=head, seed=seed, **data)
                task = load_task(folder, "cpu", "fp32")
            run = {"found": task.final_answers(test, infer(task, test, 32).predictions)}
            run |= {"f1": f1(run, np.arange(len(test))), "illegal": illegal_sentences(task, test)}
            print(head, seed, run["f1"], run["illegal"], flush=True)
            own.append(run)
        dictionary.append(task.baseline(train, test).scores["f1"])
    stretches = np.arange(len(test)) * 10 // len(test)  # neighbouring sentences share an article
    return {
        "sentences": {"train": SENTENCES, "validation": len(validation), "test": len(test)},
        "seeds": SAMPLES,
        "dictionary_f1": dictionary,
        "runs": {h: [{m: r[m] for m in ("f1", "illegal")} for r in own] for h, own in runs.items()},
        "crf_minus_plain": {"f1": paired(*runs.values(), f1, stretches)},
    }


def main(part: str, file: str) -> None:
    record(file, f"crf.py {part} FILE", {"answers": answers, "entities": entities}[part]())


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
