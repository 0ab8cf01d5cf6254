"""Named entities as BIO tags: each word gets a tag, which is read from its first token."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
from spanbert_lite.tasks.ner.task import NerTask, ScoredEntity, without_overlaps
from spanbert_lite.text.spans import TokenSpan, Window, covering_tokens, cut_windows, most_context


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
        firsts: Tensor,  # (B, W): the position of each word's first token, then zeros
        tags: Tensor,  # (B, W): each word's tag; -1 if unlabelled
        later_tags: Tensor,  # (B, T): 1 + the tag of each token that is not a word's first, else 0
    ) -> dict[str, Any]:
        logits = self.hf_model(input_ids, attention_mask=attention_mask).logits.float()
        # (B, T, tags) -> (B, W, tags)
        emissions = logits.gather(1, firsts[..., None].expand(-1, -1, logits.shape[2]))
        is_word, gold = firsts > 0, tags.clamp(min=0)
        if self.crf is None:
            losses = cross_entropy(emissions.mT, gold, reduction="none").where(is_word, 0).sum(1)
        else:
            losses = self.crf.loss(emissions, is_word, gold)
        # We read only a word's first token, but transformers' pipeline reads them all.
        later = cross_entropy(logits.mT, later_tags - 1, ignore_index=-1, reduction="sum")
        sums: dict[str, Any] = {"tag": losses.where(tags[:, 0] >= 0, 0).sum() + later}
        if not torch.is_grad_enabled():
            path = self.crf.viterbi(emissions, is_word) if self.crf else emissions.argmax(2)
            sums["outputs"] = path, emissions.softmax(2).gather(2, path[..., None])[..., 0]
        return sums


class WindowNotes(NamedTuple):
    window: Window
    first_tokens: np.ndarray  # of the words that start in this window
    words: dict[int, TokenSpan]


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
        types = list(dict.fromkeys(tag[2:] for tag in stored if tag != "O")) if are_tags else []
        crf, ours = self.settings.head == "crf", self.learned.get("labels")
        self.tags = ["O", *(f"{prefix}-{label}" for label in ours or () for prefix in "BI")]
        # A tagger that already has all of our tags keeps its own, in its own order.
        if types and (ours is None or (set(self.tags) <= set(stored) and not crf)):
            self.tags, self.learned["labels"] = stored, types
        self.model = TagModel(folder, self.tags, crf, keep_head=self.tags[: len(stored)] == stored)

    def features(self, example: NerExample) -> list[Feature]:
        ids, words = self.tokenise(example)
        firsts = np.unique([s for s, _ in words.values()]).astype(int)
        gold = [entity for entity in self.gold_spans(example, words) if entity[2] in self.labels]
        slices = [(s, e + 1, label) for s, e, label in gold]
        longest_first = sorted(slices, key=lambda span: span[0] - span[1])
        outermost, features = sorted(without_overlaps(longest_first)), []
        size = self.room(1)
        for start, stop in cut_windows(len(ids), size, step=size * 3 // 4):
            inside = firsts[slice(*np.searchsorted(firsts, [start, stop]))]
            first, last = covering_tokens(outermost, start, stop) or (0, -1)
            outside = -1 if example.label is None else self.tags.index("O")
            tags = np.full(max(len(inside), 1), outside)
            for s, end, label in outermost[first : last + 1]:
                for n, k in enumerate(np.flatnonzero((s <= inside) & (inside < end))):
                    tag = f"{'I' if n else 'B'}-{label}"
                    tags[k] = self.tags.index(tag if tag in self.tags else f"I-{label}")
            # A window in which no word starts gets one entry of padding.
            positions = inside - start + len(self.frame.before) if len(inside) else np.array([0])
            inputs = self.frame.single(ids[start:stop]) | {"firsts": positions, "tags": tags}
            later_tags = self._later_tags(tags, inside - start, stop - start)
            inputs["later_tags"] = self.frame.aligned(later_tags)
            counts = {"tag": 0 if example.label is None else len(inside)}
            features.append(Feature(inputs, counts, WindowNotes((start, stop), inside, words)))
        return features

    def _later_tags(self, tags: np.ndarray, firsts: np.ndarray, tokens: int) -> np.ndarray:
        """(tokens,): a word's later tokens continue its tag, plus 1. All other tokens get 0."""
        later = np.zeros(tokens, int)
        if self.learned.get("tags_every_piece") and len(firsts) and tags[0] >= 0:
            names = [re.sub("^B-", "I-", self.tags[tag]) for tag in tags]
            continued = np.array([self.tags.index(name) for name in names])
            later[firsts[0] :] = np.repeat(1 + continued, np.diff(firsts, append=tokens))
            later[firsts] = 0
        return later

    def decode(self, example: NerExample, features: list[Feature], outputs: list[Any]) -> Any:
        """A word gets its tag from the window in which it has the most context."""
        best_window = most_context([feature.notes.window for feature in features])
        tags, probabilities = {}, {}  # by each word's first token
        for index, (feature, output) in enumerate(zip(features, outputs, strict=True)):
            for first, tag, p in zip(feature.notes.first_tokens.tolist(), *output, strict=False):
                if best_window[first] == index:
                    tags[first], probabilities[first] = self.tags[int(tag)], float(p)
        words, firsts = features[0].notes.words, sorted(tags)
        starts = {s: example.words[k][0] for k, (s, _) in reversed(words.items())}
        ends = {s: example.words[k][1] for k, (s, _) in words.items()}
        entities = []
        for s, e, label in spans_of_tags([tags[first] for first in firsts]):
            score = min(probabilities[first] for first in firsts[s:e])
            entities.append(ScoredEntity(starts[firsts[s]], ends[firsts[e - 1]], label, score))
        return entities
