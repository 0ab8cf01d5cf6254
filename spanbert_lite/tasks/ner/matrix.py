"""Named entities with the span matrix: a query for each type, and every cell above a threshold."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit

from spanbert_lite.metrics.docred import best_threshold
from spanbert_lite.pmr.model import reading
from spanbert_lite.tasks.base import Feature
from spanbert_lite.tasks.ner.data import NerExample
from spanbert_lite.tasks.ner.task import WINDOW, Found, NerTask, without_overlaps
from spanbert_lite.tasks.settings import ANSWER_LENGTH
from spanbert_lite.tasks.span_matrix import DescribedTask
from spanbert_lite.text.spans import cut_windows

LOWEST = -10.0  # the lowest threshold that dev may choose


class MatrixNerTask(DescribedTask, NerTask):
    QUERY = '"{label}". {description}'

    @property
    def threshold(self) -> float:
        """On the logits. The paper's is 0, but a short run ranks cells well before it is sure."""
        return self.learned.get("threshold", 0.0)

    def learn(self, train: Sequence[NerExample], dev: Sequence[NerExample]) -> None:
        super().learn(train, dev)
        self.learn_descriptions({k: v for example in train for k, v in example.descriptions})

    def adopt_descriptions(self, examples: Sequence[NerExample]) -> None:
        in_file = {k: v for example in examples for k, v in example.descriptions}
        if in_file and "descriptions" not in self.learned:
            self.describe(in_file)

    def check_inputs(self, examples: Sequence[NerExample]) -> None:
        self.report_long_queries()
        super().check_inputs(examples)

    def needed_lengths(self, examples: Sequence[NerExample], limit: int) -> dict[str, int]:
        """Windows overlap by the longest entity, which takes at most half of one."""
        entity = ANSWER_LENGTH
        for example in examples:
            if any(end - start > entity // 4 for start, end, _ in example.label or ()):
                gold = self.gold_pieces(example, self.word_pieces(example)[1])
                entity = max([entity, *(e - s + 1 for s, e, _ in gold)])
        queries = self._whole_queries() if self.learned.get("descriptions") else []
        query = max(map(len, queries), default=0)
        window = max(WINDOW, 2 * query, query + 2 * entity + self.frame.size(2))
        return {"max_seq_length": window, "max_answer_length": entity}

    def features(self, example: NerExample) -> list[Feature]:
        ids, words = self.word_pieces(example)
        gold = sorted(self.gold_pieces(example, words))
        features = []
        for query, kind in zip(self.queries(), self.labels, strict=True):
            size = self.room(2) - len(query)
            step = size - min(self.longest_answer, size // 2)
            for first, stop in cut_windows(len(ids), size, step):
                near = gold[bisect_left(gold, (first,)) : bisect_left(gold, (stop,))]
                own = [(s - first, e - first) for s, e, k in near if k == kind and e < stop]
                row = reading(
                    self.frame, query, ids[first:stop], None if example.label is None else own
                )
                features.append(self.feature(row, (kind, first, words)))
        return features

    def decode(
        self, example: NerExample, features: list[Feature], outputs: list[Any]
    ) -> list[Found]:
        words = features[0].notes[2]
        starts = {s: example.words[k][0] for k, (s, _) in reversed(words.items())}
        ends = {e: example.words[k][1] for k, (_, e) in words.items()}
        logits: dict[tuple[int, int, str], float] = {}
        is_nested = self.learned.get("nested")
        for feature, (band, _) in zip(features, outputs, strict=True):
            (kind, first, _), own = feature.notes, band[slice(*feature.inputs["context"])]
            rows, extras = np.nonzero(own > min(LOWEST, self.threshold))
            cells = zip(
                own[rows, extras].tolist(), (first + rows).tolist(), extras.tolist(), strict=True
            )
            whole = [(cell, s, s + k) for cell, s, k in cells if s in starts and s + k in ends]
            if is_nested:  # a new head says yes to half of all cells, and none is removed below
                whole = sorted(whole, reverse=True)[: len(own)]
            for cell, s, e in whole:
                key = starts[s], ends[e], kind
                logits[key] = max(cell, logits.get(key, -np.inf))
        ranked = sorted(logits, key=lambda key: -logits[key])
        chosen = ranked if is_nested else without_overlaps(ranked)
        return sorted(Found(a, b, kind, float(expit(logits[a, b, kind]))) for a, b, kind in chosen)

    def kept(self, candidates: list[Found]) -> list[Found]:
        """Overlaps went from the best down, so it makes no difference that they went first."""
        least = expit(self.threshold)
        return [span for span in candidates if span.score > least]

    def calibrate(self, examples: Sequence[NerExample], predictions: Sequence[list[Found]]) -> None:
        gold = [set(example.label or ()) for example in examples]
        pairs = zip(gold, predictions, strict=True)
        is_right = np.array([span[:3] in right for right, own in pairs for span in own])
        self.learned["threshold"] = 0.0
        if is_right.any():
            scores = np.array([span.score for own in predictions for span in own])
            best = logit(best_threshold(scores, is_right, sum(map(len, gold))))
            self.learned["threshold"] = float(np.clip(best, LOWEST, -LOWEST))

    def score(self, examples: Sequence[NerExample], predictions: Sequence[Any]) -> dict[str, float]:
        return super().score(examples, predictions) | {"threshold": self.threshold}
