"""Named entities with the span matrix: a query for each type, and every cell above a threshold."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from spanbert_lite.metrics.docred import best_threshold
from spanbert_lite.pmr.model import reading
from spanbert_lite.tasks.base import Feature
from spanbert_lite.tasks.ner.data import NerExample
from spanbert_lite.tasks.ner.task import WINDOW, NerTask, ScoredEntity, without_overlaps
from spanbert_lite.tasks.settings import ANSWER_LENGTH
from spanbert_lite.tasks.span_matrix import DescribedTask
from spanbert_lite.tasks.spec import Scores
from spanbert_lite.text.spans import TokenSpan, cut_windows

LOWEST_THRESHOLD = -10.0  # that calibration may choose


class QueryNotes(NamedTuple):
    label: str  # the type that the query asks for
    first_token: int  # of the window
    words: dict[int, TokenSpan]


class MatrixNerTask(DescribedTask, NerTask):
    QUERY = '"{label}". {description}'

    @property
    def threshold(self) -> float:
        """A logit. The paper uses 0, but a short run ranks cells well long before any passes 0."""
        return self.learned.get("threshold", 0.0)

    def learn(self, train: Sequence[NerExample], dev: Sequence[NerExample]) -> None:
        super().learn(train, dev)
        self.learn_descriptions({k: v for example in train for k, v in example.descriptions})

    def adopt_descriptions(self, examples: Sequence[NerExample]) -> None:
        in_file = {k: v for example in examples for k, v in example.descriptions}
        if in_file and "descriptions" not in self.learned:
            self.describe(in_file)

    def needed_lengths(self, examples: Sequence[NerExample], limit: int) -> dict[str, int]:
        """Windows overlap by the longest entity, which takes at most half of one."""
        entity = ANSWER_LENGTH
        for example in examples:
            if any(end - start > entity // 4 for start, end, _ in example.label or ()):
                gold = self.gold_spans(example, self.tokenise(example)[1])
                entity = max([entity, *(e - s + 1 for s, e, _ in gold)])
        queries = self._whole_queries() if self.learned.get("descriptions") else []
        query = max(map(len, queries), default=0)
        window = max(WINDOW, 2 * query, query + 2 * entity + self.frame.size(2))
        return {"max_seq_length": window, "max_answer_length": entity}

    def features(self, example: NerExample) -> list[Feature]:
        ids, words = self.tokenise(example)
        gold = sorted(self.gold_spans(example, words))
        features = []
        for query, label in zip(self.queries(), self.labels, strict=True):
            size = self.room(2) - len(query)
            step = size - min(self.longest_answer, size // 2)
            for first, stop in cut_windows(len(ids), size, step):
                begun = gold[bisect_left(gold, (first,)) : bisect_left(gold, (stop,))]
                spans = [(s - first, e - first) for s, e, k in begun if k == label and e < stop]
                answers = None if example.label is None else spans
                row = reading(self.frame, query, ids[first:stop], answers)
                features.append(self.feature(row, QueryNotes(label, first, words)))
        return features

    def decode(self, example: NerExample, features: list[Feature], outputs: list[Any]) -> Any:
        """List the spans of whole words that any threshold could accept, as `ScoredEntity`s."""
        words, is_nested = features[0].notes.words, self.learned.get("nested")
        # The character offset at each token that starts a word, and at each that ends one.
        starts = {s: example.words[k][0] for k, (s, _) in reversed(words.items())}
        ends = {e: example.words[k][1] for k, (_, e) in words.items()}
        logits: dict[tuple[int, int, str], float] = {}
        for feature, (whole_band, _) in zip(features, outputs, strict=True):
            band, cells = whole_band[slice(*feature.inputs["context"])], []
            for row, k in np.argwhere(band > min(LOWEST_THRESHOLD, self.threshold)).tolist():
                s = feature.notes.first_token + row
                if s in starts and s + k in ends:
                    cells.append((float(band[row, k]), s, s + k))
            if is_nested:  # a new head says yes to half of all cells, and none is removed below
                cells = sorted(cells, reverse=True)[: len(band)]
            for cell, s, e in cells:
                key = starts[s], ends[e], feature.notes.label
                logits[key] = max(cell, logits.get(key, -np.inf))
        ranked = sorted(logits, key=lambda key: -logits[key])
        chosen = ranked if is_nested else without_overlaps(ranked)
        return sorted(ScoredEntity(a, b, k, float(expit(logits[a, b, k]))) for a, b, k in chosen)

    def above_threshold(self, candidates: list[ScoredEntity]) -> list[ScoredEntity]:
        """A span was only ever removed for a better one, so the threshold can come last."""
        least = expit(self.threshold)
        return [span for span in candidates if span.score > least]

    def calibrate(self, examples: Sequence[NerExample], predictions: Sequence[Any]) -> None:
        gold = [set(example.label or ()) for example in examples]
        pairs = zip(gold, predictions, strict=True)
        is_right = np.array([span[:3] in right for right, spans in pairs for span in spans])
        self.learned["threshold"] = 0.0
        if is_right.any():
            scores = np.array([span.score for spans in predictions for span in spans])
            best = logit(best_threshold(scores, is_right, sum(map(len, gold))))
            self.learned["threshold"] = float(np.clip(best, LOWEST_THRESHOLD, -LOWEST_THRESHOLD))

    def score(self, examples: Sequence[NerExample], predictions: Sequence[Any]) -> Scores:
        return super().score(examples, predictions) | {"threshold": self.threshold}
