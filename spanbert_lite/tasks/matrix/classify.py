"""Classes with the span matrix: a query for each label, and the highest cell (0, 0) wins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spanbert_lite.display.html import paragraph
from spanbert_lite.pmr.model import reading
from spanbert_lite.report import InputError
from spanbert_lite.tasks.classify.data import TextExample
from spanbert_lite.tasks.classify.task import ClassifyTask
from spanbert_lite.tasks.cls import Label, ranked
from spanbert_lite.tasks.matrix.task import DescribedTask, Rationale, judged
from spanbert_lite.tasks.task import Feature


@dataclass(frozen=True)
class ExplainedLabel(Label):
    rationale: Rationale | None  # None if the text has no pieces

    def _repr_html_(self) -> str:
        why = paragraph(f"Rationale: {self.rationale.text}") if self.rationale else ""
        return super()._repr_html_() + why


class MatrixClassifyTask(DescribedTask, ClassifyTask):
    def learn(self, train: Sequence[TextExample], dev: Sequence[TextExample]) -> None:
        super().learn(train, dev)
        if len(self.labels) == 1:
            raise InputError("The matrix head needs classes. Add --target class, or --head cls.")
        self.learn_descriptions({})

    def describe(self, source: Any) -> None:
        super().describe(source)
        if len(self.labels) < 2:
            raise InputError("A classifier needs two or more labels to choose between.")

    def check_inputs(self, examples: Sequence[TextExample]) -> None:
        self.report_long_queries()
        super().check_inputs(examples)

    def features(self, example: TextExample) -> list[Feature]:
        queries = self.queries()
        room = self.room(2) - max(map(len, queries))  # so that every label sees the same text
        a, offsets = self.tokenizer.context_tokens(example.text)
        b, pair_offsets = self.tokenizer.context_tokens(example.pair or "")
        opening = middle = a[:0]
        if example.pair is not None:  # hypothesis: PAIR premise: TEXT
            opening, middle = (
                ids[: room // 4] for ids in self.tokenizer.ids([" hypothesis:", " premise:"])
            )
        room -= len(opening) + len(middle)
        cut, features = len(a) + len(b) > room and not self.reads_all, []
        for first, second in self.windows(len(a), len(b), room):
            context = np.concatenate([opening, b[second], middle, a[first]])
            parts = [
                (len(context) - len(a[first]), a[first], offsets[first], example.text),
                (len(opening), b[second], pair_offsets[second], example.pair),
            ]
            for label, query in zip(self.labels, queries, strict=True):
                relevant = label == example.label if example.label in self.labels else None
                row = reading(self.frame, query, context, relevant=relevant)
                features.append(self.feature(row, notes=(cut, parts)))
        return features

    def is_cut(self, example: TextExample) -> bool:
        return self.features(example)[0].notes[0]

    def decode(
        self, example: TextExample, features: list[Feature], outputs: list[Any]
    ) -> ExplainedLabel:
        logits, best = judged(outputs, len(self.labels))
        if self._is_unreadable(example):
            logits = np.zeros_like(logits)
        band = outputs[best][0][features[best].inputs["context"][0] :]
        return ExplainedLabel(
            *ranked(self.labels, logits), self.rationale(band, features[best].notes[1])
        )
