"""Document-level relations as a task: a text and its entities in, facts out."""

import hashlib
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.metrics import docred
from spanbert_lite.report import InputError, counted, say, warn
from spanbert_lite.studies.baselines import facts_by_type
from spanbert_lite.tasks.doc_relation.data import (
    DocRelationExample,
    NamedFact,
    Triple,
    format_predictions,
    score_predictions,
)
from spanbert_lite.tasks.doc_relation.extractor import Fact, FactExtractor
from spanbert_lite.tasks.doc_relation.model import PAIRS_AT_ONCE, DocRelationModel
from spanbert_lite.tasks.doc_relation.settings import DocRelationSettings
from spanbert_lite.tasks.task import Baseline, Feature, Task
from spanbert_lite.text.spans import covering_pieces, cut_windows
from spanbert_lite.text.tokenizer import pad_rows

Scored = tuple[np.ndarray, np.ndarray]  # candidate facts (K, 3) as head, tail, label; scores (K,)


def _digest(named: NamedFact) -> str:
    """Runs of 0.1.0 hold their training facts in this form."""
    return hashlib.sha256(ascii(named).encode()).hexdigest()[:12]


class DocRelationTask(Task):
    name = "doc-relation"
    settings: DocRelationSettings
    shown_metrics = ("ign_f1",)
    target_fields = ("entities", "label")
    model: DocRelationModel
    training_facts: frozenset[str] | None = None  # for IgnF1. They are private, so never saved

    def learn(self, train: Sequence[DocRelationExample], dev: Sequence[DocRelationExample]) -> None:
        for articles in (train, dev):
            if not any(article.label for article in articles):
                raise InputError(
                    f"{articles[0].place} has no fact, and nor has any other document there. "
                    "Is it still to be labelled?"
                )
        facts = [fact for article in train for fact in article.label or ()]
        self.learned["labels"] = self.with_earlier_labels(sorted({r for *_, r in facts}))
        self.learned["threshold"] = 0.5
        say(f"Facts: {len(facts):,} in training, of {counted(len(self.labels), 'relation')}.")

    def note_training(self, train: Sequence[DocRelationExample]) -> None:
        self.learned.pop("training_facts", None)
        self.training_facts = frozenset(
            _digest(named) for a in train for fact in a.label or () for named in a.named(fact)
        )

    def load_model(self, folder: Path) -> None:
        keep_head = self.extends_labels_of(folder)
        self.model = DocRelationModel(folder, 1 + len(self.labels), keep_head)

    def features(self, example: DocRelationExample) -> list[Feature]:
        """Windows overlap by a quarter, and a mention is read where it has the most context."""
        ids, offsets = self.tokenizer.with_offsets(example.text)
        size = self.room(1)
        windows = cut_windows(len(ids), size, 3 * size // 4)
        mentions, first = [], dict[int, int]()
        for k, entity in enumerate(example.entities):
            for s, e in filter(None, (covering_pieces(offsets, *span) for span in entity.spans)):
                context = [min(s - a, b - 1 - e) if a <= s < b else -np.inf for a, b in windows]
                start, stop = windows[w := int(np.argmax(context))]
                shift = len(self.frame.before) - start
                mentions.append((k, w, s + shift, min(e, stop - 1) + shift))
                first.setdefault(k, s)
        classes = {label: k for k, label in enumerate(self.labels, start=1)}
        facts = [(h, t, classes[r]) for h, t, r in example.label or () if r in classes]
        rows = [self.frame.single(ids[start:stop])["input_ids"] for start, stop in windows]
        inputs = {
            "input_ids": pad_rows(rows, self.hf_tokenizer.pad_token_id),
            "mentions": np.array(mentions, int).reshape(-1, 4),
            "first": np.array([first.get(k, 0) for k in range(len(example.entities))], int),
            "pairs": np.array(list(permutations(first, 2)), int).reshape(-1, 2),
            "facts": np.array(facts, int).reshape(-1, 3),
        }
        return [self._sized(inputs, labelled=example.label is not None)]

    def _sized(self, inputs: dict[str, np.ndarray], labelled: bool) -> Feature:
        sizes = [*(len(inputs[name]) for name in ("mentions", "pairs", "facts")), labelled]
        return Feature(inputs | {"sizes": np.array(sizes)}, {"relation": sizes[1] * labelled})

    def for_training(self, feature: Feature, rng: np.random.Generator) -> Feature:
        """Every related pair, and a new draw of unrelated ones."""
        pairs, facts = rng.permutation(feature.inputs["pairs"]), feature.inputs["facts"]
        related = (pairs[:, None] == facts[:, :2]).all(-1).any(1)
        others = pairs[~related][: self.settings.negatives * max(1, related.sum())]
        chosen = np.concatenate([pairs[related], others])[:PAIRS_AT_ONCE]
        return self._sized(feature.inputs | {"pairs": chosen}, labelled=True)

    def check_inputs(self, examples: Sequence[DocRelationExample]) -> None:
        lost = [
            f"entity {k} of {article.place}"
            for article in examples
            for read in [self.features(article)[0].inputs["mentions"][:, 0]]
            for k in range(len(article.entities))
            if k not in read
        ]
        if lost:
            warn(
                f"{lost[0]} has no text to read ({len(lost):,} in all). Its facts count as missed."
            )
        unknown = [(a, r) for a in examples for *_, r in a.label or () if r not in self.labels]
        if unknown:
            warn(
                f"{unknown[0][0].place} has the relation {unknown[0][1]!r}, which the model does "
                f"not know ({counted(len(unknown), 'fact')} in all, counted as missed)."
            )

    def decode(
        self, example: DocRelationExample, features: list[Feature], outputs: list[Any]
    ) -> Scored:
        """Keeps the best 200 facts, or two for each pair if that is more."""
        pairs, [[scores]] = features[0].inputs["pairs"], outputs
        best = np.argsort(-scores, axis=None, stable=True)[: max(200, 2 * len(pairs))]
        pair, label = np.unravel_index(best, scores.shape)
        return np.column_stack([pairs[pair], label]), scores[pair, label]

    def facts(self, article: DocRelationExample, found: Scored, threshold: float) -> list[Fact]:
        names, (triples, scores) = [entity.names[0] for entity in article.entities], found
        kept = scores.astype(float) > threshold
        return [
            Fact(names[h], self.labels[k], names[t], score, h, t)
            for (h, t, k), score in zip(triples[kept].tolist(), scores[kept].tolist(), strict=True)
        ]

    def calibrate(
        self, examples: Sequence[DocRelationExample], predictions: Sequence[Scored]
    ) -> None:
        golds = [set(article.label or ()) for article in examples]
        is_correct = [
            (h, t, self.labels[k]) in gold
            for gold, (triples, _) in zip(golds, predictions, strict=True)
            for h, t, k in triples.tolist()
        ]
        if is_correct:
            scores, gold = np.concatenate([s for _, s in predictions]), sum(map(len, golds))
            self.learned["threshold"] = docred.best_threshold(scores, np.array(is_correct), gold)

    def _triples(
        self, examples: Sequence[DocRelationExample], predictions: Sequence[Scored]
    ) -> list[list[Triple]]:
        threshold = self.learned["threshold"]
        return [
            [
                (f.head_index, f.tail_index, f.relation)
                for f in self.facts(example, found, threshold)
            ]
            for example, found in zip(examples, predictions, strict=True)
        ]

    def official(
        self, examples: Sequence[DocRelationExample], predictions: Sequence[Scored]
    ) -> str:
        return format_predictions(examples, self._triples(examples, predictions))

    def score(
        self, examples: Sequence[DocRelationExample], predictions: Sequence[Scored]
    ) -> dict[str, float]:
        seen = self.training_facts or set(self.learned.get("training_facts", "").split())
        is_seen = (lambda named: _digest(named) in seen) if seen else None
        scores = score_predictions(examples, self._triples(examples, predictions), is_seen)
        return scores | {"total": len(examples), "threshold": self.learned["threshold"]}

    def baseline(
        self, train: Sequence[DocRelationExample], examples: Sequence[DocRelationExample]
    ) -> Baseline | None:
        if not any(article.label for article in train):
            return None
        guesses = []
        for facts in facts_by_type(train, examples):
            triples = [(h, t, self.labels.index(r)) for h, t, r in facts if r in self.labels]
            guesses.append((np.array(triples, int).reshape(-1, 3), np.full(len(triples), np.inf)))
        return Baseline("a guess from the entity types", self.score(examples, guesses))

    def predictor(self, batch_size: int) -> FactExtractor:
        return FactExtractor(self, batch_size=1)  # a document's pairs fill a pass
