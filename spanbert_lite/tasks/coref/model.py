"""The coreference model, and the form in which it takes a document.

The encoder reads a document in segments that do not overlap. The span-ranking head then works on
the hidden hidden of the whole document: see heads/span_ranking.py.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from spanbert_lite.heads.span_ranking import Ranking, SpanRanker, antecedent_loss
from spanbert_lite.models.encoders import load_encoder
from spanbert_lite.models.folder import TaskModel, read_heads
from spanbert_lite.tasks.coref.data import SPAN_WIDTH, CorefSettings, Document
from spanbert_lite.text.tokenizer import Frame
from spanbert_lite.text.words import is_unspaced, words_of


@dataclass
class Segmented:
    input_ids: np.ndarray  # (T,): [CLS] … [SEP] [CLS] … [SEP]
    segment: np.ndarray  # (T,): each token's segment
    word: np.ndarray  # (T,): each token's word. A special token gets a neighbour's
    word_spans: np.ndarray  # (words, 2): each word's first and last token


def cut_segments(word_ends: Sequence[int], sentence_ends: Sequence[int], size: int) -> list[int]:
    """Where segments of at most `size` tokens end: with a sentence if they can, or else a word."""
    ends = [0]
    while ends[-1] < word_ends[-1]:
        limit = ends[-1] + size
        for boundaries in (sentence_ends, word_ends, [limit]):
            end = boundaries[bisect_right(boundaries, limit) - 1]
            if ends[-1] < end <= limit:
                break
        ends.append(end)
    return ends[1:]


def segmented(
    document: Document, word_ids: list[np.ndarray], frame: Frame, length: int
) -> Segmented:
    """`word_ids` holds one or more ids for each word."""
    word_ends = np.cumsum([len(ids) for ids in word_ids])
    sentence_ends = [word_ends[end - 1] for _, end in document.sentences]
    cuts = cut_segments(word_ends.tolist(), sentence_ends, length - frame.size(1))[:-1]
    parts = np.split(np.concatenate(word_ids), cuts)
    inputs = [frame.single(part)["input_ids"] for part in parts]
    token = np.flatnonzero(np.concatenate([frame.aligned(np.ones_like(part)) for part in parts]))
    word_spans = np.stack([token[np.r_[0, word_ends[:-1]]], token[word_ends - 1]], axis=1)
    segment = np.repeat(np.arange(len(inputs)), [len(ids) for ids in inputs])
    word = np.searchsorted(word_spans[:, 1], np.arange(len(segment))).clip(max=len(word_ids) - 1)
    return Segmented(np.concatenate(inputs), segment, word, word_spans)


def candidate_spans(document: Document, word_spans: np.ndarray, max_width: int) -> np.ndarray:
    """Each word, and each run of words in one sentence within `max_width` tokens: (N, 2) words."""
    sentence_end = np.concatenate([[end] * (end - start) for start, end in document.sentences])
    first = np.arange(len(word_spans))[:, None]
    last = (first + np.arange(max_width)).clip(max=len(word_spans))  # (words, max_width)
    width = word_spans[last.clip(max=len(word_spans) - 1), 1] - word_spans[first, 0] + 1
    s, extra = np.nonzero((last < sentence_end[:, None]) & ((width <= max_width) | (last == first)))
    return np.stack([s, s + extra], axis=1)


def by_character(document: Document) -> tuple[Document, np.ndarray]:
    """The document with each word of an unspaced script taken apart, and each part's word.

    Plain Chinese text has no words to go by, so the model must learn to choose among characters.
    """
    parts = [
        [word[a:b] for a, b in words_of(word)] if is_unspaced(word) else [word]
        for word in document.words
    ]
    sizes = list(map(len, parts))
    word_of, first = np.repeat(np.arange(len(parts)), sizes), [0, *accumulate(sizes)]
    clusters = document.clusters and tuple(
        tuple((first[s], first[e + 1] - 1) for s, e in cluster) for cluster in document.clusters
    )
    divided = replace(
        document,
        words=tuple(part for word_parts in parts for part in word_parts),
        sentence_starts=tuple(first[k] for k in document.sentence_starts),
        speakers=tuple(document.speakers[k] for k in word_of),
        clusters=clusters,
    )
    return divided, word_of


SEGMENTS_AT_ONCE = 8
PREFIX = "span_ranking."


class CorefModel(TaskModel):
    def __init__(self, folder: Path, settings: CorefSettings):
        super().__init__()
        self.encoder, self.settings = load_encoder(folder), settings
        H = self.encoder.config.hidden_size
        stored = read_heads(folder)
        size, widths = H, settings.max_span_width or SPAN_WIDTH
        if f"{PREFIX}from_i.bias" in stored:  # a trained head keeps its sizes
            size, widths = (len(stored[PREFIX + key]) for key in ("from_i.bias", "width.weight"))
        # Spans that are wider than the table of widths share its last embedding.
        self.span_ranking = SpanRanker(H, settings.ffnn_size or size, widths)
        self.had_head = self.load_own_head(folder)

    def encode(self, input_ids: Tensor, segment: Tensor) -> Tensor:
        """(T,) -> (T, H). No token attends outside its own segment."""
        rows, hidden = input_ids.split(segment.bincount().tolist()), []
        for first in range(0, len(rows), SEGMENTS_AT_ONCE):
            part = list(rows[first : first + SEGMENTS_AT_ONCE])
            ids = pad_sequence(part, True, self.encoder.config.pad_token_id or 0)
            mask = pad_sequence([torch.ones_like(row) for row in part], batch_first=True)
            hidden.append(self.encoder(ids, attention_mask=mask)[0][mask.bool()])
        return torch.cat(hidden)

    def own_head(self) -> tuple[str, nn.Module]:
        return PREFIX, self.span_ranking

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, T): each row is a document, its segments one after another
        attention_mask: Tensor,
        segment: Tensor,  # (B, T)
        speaker: Tensor,  # (B, T)
        starts: Tensor,  # (B, N): the candidates' first tokens, like `ends` and `cluster`
        ends: Tensor,
        cluster: Tensor,  # numbered from 1; 0 for a span that is no mention
        sizes: Tensor,  # (B, 3): T, N and K without padding
        genre: Tensor,  # (B, 1)
    ) -> dict[str, Any]:
        rankings, link_losses, mention_losses = [], [], []
        for b, (T, N, K) in enumerate(sizes.tolist()):
            x = self.encode(input_ids[b, :T], segment[b, :T])
            spans, gold = torch.stack([starts[b, :N], ends[b, :N]], dim=1), cluster[b, :N]
            C = self.settings.antecedents
            ranking = self.span_ranking(x, spans, speaker[b], segment[b], genre[b], K, C)
            rankings.append(ranking)
            link_losses.append(
                antecedent_loss(ranking.scores, ranking.antecedents, gold[ranking.kept])
            )
            mention_losses.append(self.mention_loss(x, spans, gold > 0, ranking))
        return {
            "antecedent": torch.stack(link_losses).sum(),
            "mention": torch.stack(mention_losses).sum() * self.settings.mention_weight,
            "outputs": tuple(map(list, zip(*rankings, strict=True))),
        }

    def mention_loss(self, x: Tensor, spans: Tensor, gold: Tensor, ranking: Ranking) -> Tensor:
        """Binary cross-entropy on the kept spans, and on the gold mentions that pruning lost.

        The antecedent loss cannot reach the lost ones. Nor does it make a mention's score positive.
        """
        head, lost = self.span_ranking, spans[gold.index_fill(0, ranking.kept, False)]
        m = torch.cat([ranking.mention_scores, head.mention_scores(head.represent(x, lost), lost)])
        targets = functional.pad(gold[ranking.kept].float(), (0, len(lost)), value=1)
        return functional.binary_cross_entropy_with_logits(m, targets, reduction="sum")
