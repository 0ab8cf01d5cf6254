"""An encoder with a head that tags each word: a linear layer, or a CRF over its logits.

Named entities with the ordinary heads: a tag for each word, read from its first piece.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import AutoModelForTokenClassification

from spanbert_lite.heads.crf import Crf
from spanbert_lite.models.encoders import read_config
from spanbert_lite.report import warn
from spanbert_lite.tasks.base import Feature
from spanbert_lite.tasks.models import HfTaskModel
from spanbert_lite.tasks.ner.columns import TAG, spans_of_tags
from spanbert_lite.tasks.ner.data import NerExample
from spanbert_lite.tasks.ner.task import Found, NerTask, without_overlaps
from spanbert_lite.text.spans import covering_tokens, cut_windows, most_context


class TagModel(HfTaskModel):
    """The tags head is transformers' own linear layer. The CRF takes its logits as emissions."""

    def __init__(self, folder: Path, tags: list[str], crf: bool, keep_head: bool):
        super().__init__()
        self.load_classifier(AutoModelForTokenClassification, folder, tags, keep_head)
        self.crf = Crf(types=len(tags) // 2) if crf else None
        if self.crf:
            self.had_head = keep_head and self.load_own_head(folder, may_grow=True)

    def own_head(self) -> tuple[str, nn.Module] | None:
        if self.crf is None:
            return None
        return "tag_crf.", nn.ModuleDict({"emissions": self.hf_model.classifier, "chain": self.crf})

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, T)
        attention_mask: Tensor,  # (B, T)
        firsts: Tensor,  # (B, W): the position of each word's first piece, then zeros
        tags: Tensor,  # (B, W): each word's tag; -1 if unlabelled
        later_tags: Tensor,  # (B, T): 1 + the tag of each piece that is not a word's first, else 0
    ) -> dict[str, Any]:
        logits = self.hf_model(
            input_ids, attention_mask=attention_mask
        ).logits.float()  # (B, T, tags)
        emissions = logits.gather(1, firsts[..., None].expand(-1, -1, logits.shape[2]))
        is_word, gold = firsts > 0, tags.clamp(min=0)
        if self.crf is None:
            losses = cross_entropy(emissions.mT, gold, reduction="none").where(is_word, 0).sum(1)
        else:
            losses = self.crf.loss(emissions, is_word, gold)
        sums: dict[str, Any] = {"tag": losses.where(tags[:, 0] >= 0, 0).sum()}
        # We read only a word's first piece, but transformers' pipeline reads them all.
        later = cross_entropy(logits.mT, later_tags - 1, ignore_index=-1, reduction="sum")
        sums["tag"] = sums["tag"] + later
        if not torch.is_grad_enabled():
            path = self.crf.viterbi(emissions, is_word) if self.crf else emissions.argmax(2)
            sums["outputs"] = path, emissions.softmax(2).gather(2, path[..., None])[..., 0]
        return sums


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
            first, last = covering_tokens(outermost, start, stop) or (0, -1)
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
