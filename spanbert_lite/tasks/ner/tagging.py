"""Named entities with the ordinary heads: a tag for each word, read from its first piece."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.models.encoders import read_config
from spanbert_lite.report import warn
from spanbert_lite.tasks.ner.columns import TAG, spans_of_tags
from spanbert_lite.tasks.ner.data import NerExample
from spanbert_lite.tasks.ner.model import TagModel
from spanbert_lite.tasks.ner.task import Found, NerTask, without_overlaps
from spanbert_lite.tasks.task import Feature
from spanbert_lite.text.spans import covering_pieces, cut_windows, most_context


class TaggingTask(NerTask):
    per_token = ("input_ids", "later_tags")
    model: TagModel

    def learn(self, train: Sequence[NerExample], dev: Sequence[NerExample]) -> None:
        super().learn(train, dev)
        self.learned["tags_every_piece"] = True
        if self.learned["nested"]:
            warn("tags cannot nest, so only the outermost entities are learned. Try --head matrix.")

    def load_model(self, folder: Path) -> None:
        stored = [str(tag) for _, tag in sorted(read_config(folder).id2label.items())]
        are_tags = all(map(TAG.fullmatch, stored))
        kinds = list(dict.fromkeys(tag[2:] for tag in stored if tag != "O")) if are_tags else []
        crf, ours = self.settings.head == "crf", self.learned.get("labels")
        self.tags = ["O", *(f"{prefix}-{kind}" for kind in ours or () for prefix in "BI")]
        if kinds and (ours is None or (set(self.tags) <= set(stored) and not crf)):
            self.tags, self.learned["labels"] = stored, kinds
        self.model = TagModel(folder, self.tags, crf, keep_head=self.tags[: len(stored)] == stored)

    def features(self, example: NerExample) -> list[Feature]:
        ids, words = self.word_pieces(example)
        firsts = np.unique([s for s, _ in words.values()]).astype(int)
        gold = [entity for entity in self.gold_pieces(example, words) if entity[2] in self.labels]
        longest_first = sorted(((s, e + 1, kind) for s, e, kind in gold), key=lambda g: g[0] - g[1])
        outermost, features = sorted(without_overlaps(longest_first)), []
        size = self.room(1)
        for start, stop in cut_windows(len(ids), size, step=size * 3 // 4):
            own = firsts[slice(*np.searchsorted(firsts, [start, stop]))]
            first, last = covering_pieces(outermost, start, stop) or (0, -1)
            tags = np.full(max(len(own), 1), -1 if example.label is None else self.tags.index("O"))
            for s, end, kind in outermost[first : last + 1]:
                for n, k in enumerate(np.flatnonzero((s <= own) & (own < end))):
                    tag = f"{'I' if n else 'B'}-{kind}"
                    tags[k] = self.tags.index(tag if tag in self.tags else f"I-{kind}")
            positions = own - start + len(self.frame.before) if len(own) else np.zeros(1, int)
            inputs = self.frame.single(ids[start:stop]) | {"firsts": positions, "tags": tags}
            inputs["later_tags"] = self.frame.aligned(
                self._later_tags(tags, own - start, stop - start)
            )
            counts = {"tag": 0 if example.label is None else len(own)}
            features.append(Feature(inputs, counts, notes=((start, stop), own, words)))
        return features

    def _later_tags(self, tags: np.ndarray, firsts: np.ndarray, pieces: int) -> np.ndarray:
        """(pieces,): a word's later pieces continue its tag, plus 1. All other pieces get 0."""
        later = np.zeros(pieces, int)
        if self.learned.get("tags_every_piece") and len(firsts) and tags[0] >= 0:
            names = [re.sub("^B-", "I-", self.tags[tag]) for tag in tags]
            continued = np.array([self.tags.index(name) for name in names])
            later[firsts[0] :] = np.repeat(1 + continued, np.diff(firsts, append=pieces))
            later[firsts] = 0
        return later

    def decode(
        self, example: NerExample, features: list[Feature], outputs: list[Any]
    ) -> list[Found]:
        """A word gets its tag from the window in which it has the most context."""
        owner, tagged = most_context([feature.notes[0] for feature in features]), {}
        for index, (feature, output) in enumerate(zip(features, outputs, strict=True)):
            for first, tag, probability in zip(feature.notes[1].tolist(), *output, strict=False):
                if owner[first] == index:
                    tagged[first] = self.tags[int(tag)], float(probability)
        words, pieces = features[0].notes[2], sorted(tagged)
        starts = {s: example.words[k][0] for k, (s, _) in reversed(words.items())}
        ends = {s: example.words[k][1] for k, (s, _) in words.items()}
        return [
            Found(
                starts[pieces[s]], ends[pieces[e - 1]], kind, min(tagged[p][1] for p in pieces[s:e])
            )
            for s, e, kind in spans_of_tags([tagged[piece][0] for piece in pieces])
        ]
