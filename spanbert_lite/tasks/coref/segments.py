"""A document as the model takes it: segments that do not overlap, and every candidate span."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from spanbert_lite.tasks.coref.data import Document
from spanbert_lite.text.tokenizer import Frame
from spanbert_lite.text.words import is_unspaced, words_of


@dataclass
class Segmented:
    input_ids: np.ndarray  # (T,): [CLS] … [SEP] [CLS] … [SEP]
    segment: np.ndarray  # (T,): each token's segment
    word: np.ndarray  # (T,): each token's word. A special token gets a neighbour's
    word_spans: np.ndarray  # (words, 2): each word's first and last token


def cut_segments(word_ends: Sequence[int], sentence_ends: Sequence[int], size: int) -> list[int]:
    """Where segments of at most `size` pieces end: with a sentence if they can, or else a word."""
    ends = [0]
    while ends[-1] < word_ends[-1]:
        limit = ends[-1] + size
        latest = (marks[bisect_right(marks, limit) - 1] for marks in (sentence_ends, word_ends))
        ends.append(next((end for end in latest if ends[-1] < end <= limit), limit))
    return ends[1:]


def segmented(document: Document, pieces: list[np.ndarray], frame: Frame, length: int) -> Segmented:
    """`pieces` holds one or more ids for each word."""
    word_ends = np.cumsum([len(ids) for ids in pieces])
    sentence_ends = [word_ends[end - 1] for _, end in document.sentences]
    cuts = cut_segments(word_ends.tolist(), sentence_ends, length - frame.size(1))[:-1]
    parts = np.split(np.concatenate(pieces), cuts)
    inputs = [frame.single(part)["input_ids"] for part in parts]
    token = np.flatnonzero(np.concatenate([frame.aligned(np.ones_like(part)) for part in parts]))
    word_spans = np.stack([token[np.r_[0, word_ends[:-1]]], token[word_ends - 1]], axis=1)
    segment = np.repeat(np.arange(len(inputs)), [len(ids) for ids in inputs])
    word = np.searchsorted(word_spans[:, 1], np.arange(len(segment))).clip(max=len(pieces) - 1)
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
        words=tuple(part for own in parts for part in own),
        sentence_starts=tuple(first[k] for k in document.sentence_starts),
        speakers=tuple(document.speakers[k] for k in word_of),
        clusters=clusters,
    )
    return divided, word_of
