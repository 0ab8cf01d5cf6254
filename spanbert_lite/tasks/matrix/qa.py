"""Extractive QA with the span matrix: the answer is the highest cell of any window."""

from dataclasses import replace
from typing import Any

import numpy as np

from spanbert_lite.pmr.model import UNKNOWN
from spanbert_lite.tasks.matrix.task import MatrixTask
from spanbert_lite.tasks.qa.data import Question
from spanbert_lite.tasks.qa.decoding import Candidates, best_in_bands
from spanbert_lite.tasks.qa.several import distinct_spans
from spanbert_lite.tasks.qa.task import CANDIDATES, QaTask
from spanbert_lite.tasks.task import Feature


class MatrixQaTask(MatrixTask, QaTask):
    def _encoded(self, context: str) -> tuple[np.ndarray, list[tuple[int, int]]]:
        return self.tokenizer.context_tokens(context)

    @property
    def _judges(self) -> bool:
        """Cell (0, 0) is trained only on data with unanswerable questions."""
        return self.learned.get("judges_relevance", False)

    def learn(self, train: Any, dev: Any) -> None:
        super().learn(train, dev)
        has_unanswerable = any(example.answers == () for example in train)
        self.learned["judges_relevance"] = (
            self.earlier.get("judges_relevance", False) or has_unanswerable
        )

    def features(self, example: Question) -> list[Feature]:
        features = []
        for window in super().features(example):
            answers = window.inputs.pop("span")
            relevant = np.sign(answers[:1]) if self._judges else np.array([UNKNOWN])
            row = window.inputs | {"answers": answers, "relevant": relevant}
            features.append(self.feature(row, window.notes))
        return features

    def for_training(self, feature: Feature, rng: np.random.Generator) -> Feature:
        return feature

    def decode(
        self, example: Question, features: list[Feature], outputs: list[Any], top_k: int = 1
    ) -> Candidates:
        pairs = zip(features, outputs, strict=True)
        found = best_in_bands(
            example.context,
            self.widened(*self.pieces_of(example.context)),
            [feature.notes[0] for feature in features],
            [band[slice(*feature.inputs["context"])] for feature, (band, _) in pairs],
            null=-max(float(relevance) for _, relevance in outputs) if self._judges else 0.0,
            top_k=max(top_k, CANDIDATES * self.several),
        )
        if not self.several:
            return found
        above_zero = [span for span in found.spans if span[2] > 0]
        return replace(found, parts=distinct_spans(example.context, above_zero))
