"""Checking claims as a task: a claim and its evidence in, a verdict out."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.formats.labels import majority_label, majority_rule
from spanbert_lite.metrics import fever
from spanbert_lite.report import counted, say, warn
from spanbert_lite.tasks.cls import ClsTask
from spanbert_lite.tasks.examples import folded
from spanbert_lite.tasks.task import Baseline, Feature
from spanbert_lite.tasks.verify.data import Claim, format_predictions, page_title, score_predictions
from spanbert_lite.tasks.verify.model import CLAIM, EVIDENCE, KgatModel
from spanbert_lite.tasks.verify.settings import VerifySettings
from spanbert_lite.tasks.verify.verifier import Verdict, Verifier
from spanbert_lite.text.spans import trimmed_lengths
from spanbert_lite.text.tokenizer import pad_rows


class VerifyTask(ClsTask):
    name = "verify"
    settings: VerifySettings
    input_fields = ("text", "evidence")
    shown_metrics = ("accuracy",)
    per_token = ("input_ids", "token_type_ids", "side")
    model: Any

    @property
    def is_kgat(self) -> bool:
        return self.settings.head == "kgat"

    @classmethod
    def content_of(cls, example: Claim) -> tuple[Any, ...]:
        return example.text, sorted(
            (e.text or f"{e.page} {e.line}" for e in example.evidence), key=folded
        )

    @staticmethod
    def official_metric(train: Sequence[Claim], settings: Any) -> str:
        return "accuracy"  # the evidence is given, so the label is all that the model decides

    def learn(self, train: Sequence[Claim], dev: Sequence[Claim]) -> None:
        self.learn_labels(sorted({str(claim.label) for claim in train}), train)
        say(f"Labels: {', '.join(self.labels[:6])}{', …' * (len(self.labels) > 6)}.")

    def load_model(self, folder: Path) -> None:
        if self.is_kgat:
            self.model = KgatModel(folder, len(self.labels), self.extends_labels_of(folder))
        else:
            super().load_model(folder)

    def features(self, example: Claim) -> list[Feature]:
        [claim], sep = (
            self.tokenizer.ids([example.text]),
            np.array([self.hf_tokenizer.sep_token_id]),
        )
        sentences = [
            np.concatenate([title, sep[: len(title)], text])
            for e in example.evidence[: self.settings.max_evidence]
            for title, text in [self.tokenizer.ids([page_title(e.page), str(e.text)])]
        ] or [sep[:0]]
        room = self.room(2)
        if self.is_kgat:
            return [self._graph(example, claim, sentences, room)]
        evidence = np.concatenate([x for ids in sentences for x in (sep, ids)][1:])
        cut = len(claim) + len(evidence) > room and not self.reads_all
        return [
            self.labelled(self.frame.pair(claim[first], evidence[second]), example.label, cut)
            for first, second in self.windows(len(claim), len(evidence), room)
        ]

    def _graph(
        self, example: Claim, claim: np.ndarray, sentences: list[np.ndarray], room: int
    ) -> Feature:
        """KGAT's input: a row for the claim with each sentence."""
        rows = []
        for evidence in sentences:
            a, b = trimmed_lengths(len(claim), len(evidence), room)
            # Each side takes in its closing [SEP], so neither is ever empty.
            sizes = [len(self.frame.before), a + len(self.frame.between), b + 1]
            side = np.repeat([0, CLAIM, EVIDENCE], sizes)
            rows.append(self.frame.pair(claim[:a], evidence[:b]) | {"side": side})
        padding = {"input_ids": self.hf_tokenizer.pad_token_id, "side": 0}
        inputs = {name: pad_rows([row[name] for row in rows], pad) for name, pad in padding.items()}
        return self.labelled(inputs, example.label, len(claim) + max(map(len, sentences)) > room)

    def check_inputs(self, examples: Sequence[Claim]) -> None:
        most = self.settings.max_evidence or math.inf
        if more := [claim for claim in examples if len(claim.evidence) > most]:
            number = counted(len(more), "claim")
            cure = "A larger --max-evidence reads more."
            warn(f"read only {most} sentences of {number} (the first is {more[0].place}). {cure}")
        if bare := [claim for claim in examples if not claim.evidence]:
            knows = fever.NOT_ENOUGH_INFO in self.labels
            verdict = fever.NOT_ENOUGH_INFO if knows else "a guess from the claim alone"
            number = counted(len(bare), "claim")
            warn(f"{bare[0].place} has no evidence ({number} in all), so it gets {verdict}.")
        super().check_inputs(examples)

    def decode(self, example: Claim, features: list[Feature], outputs: list[Any]) -> Any:
        logits, graph = np.mean([output[0] for output in outputs], axis=0), outputs[0][1:]
        if not example.evidence and fever.NOT_ENOUGH_INFO in self.labels:
            logits = np.where(np.array(self.labels) == fever.NOT_ENOUGH_INFO, 0.0, -np.inf)
        label: Any = super().decode(example, features, [[logits]])
        evidence = example.evidence[: self.settings.max_evidence]
        if not (graph and evidence):
            return Verdict(label.label, label.score, label.scores, evidence)
        pi, beta, node_p = (array.tolist() for array in graph)
        own = [dict(zip(self.labels, row, strict=True)) for row in node_p]
        return Verdict(label.label, label.score, label.scores, evidence, pi, beta, own)

    def official(self, examples: Sequence[Claim], predictions: Sequence[Verdict]) -> str:
        return format_predictions(examples, [(p.label, p.ranked()) for p in predictions])

    def score(self, examples: Sequence[Claim], predictions: Sequence[Verdict]) -> dict[str, float]:
        verdicts = [(prediction.label, prediction.ranked()) for prediction in predictions]
        return score_predictions(examples, verdicts) | {"total": len(examples)}

    def baseline(self, train: Sequence[Claim], examples: Sequence[Claim]) -> Baseline:
        label = majority_label(train or examples)
        verdicts = [Verdict(label, 1, {}, claim.evidence) for claim in examples]
        return Baseline(majority_rule("label", train), self.score(examples, verdicts))

    def predictor(self, batch_size: int) -> Verifier:
        return Verifier(self, batch_size)
