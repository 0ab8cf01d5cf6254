"""Blocks and the dev split. Both are [start, end) ranges over a corpus's flat piece ids."""

import hashlib
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spanbert_lite.report import InputError, say
from spanbert_lite.text.cache import Corpus

FindWords = Callable[[np.ndarray], np.ndarray]  # such as WordStarts

DEV_SHARE = 0.05
MOST_DEV_PIECES = 2_000_000


@dataclass(frozen=True)
class Split:
    """Some documents of a corpus."""

    corpus: Corpus
    documents: np.ndarray  # (documents, 2)

    @property
    def pieces(self) -> int:
        return int(np.diff(self.documents).sum())


def hold_out(corpus: Corpus, word_starts: FindWords) -> tuple[Split, Split]:
    """Training and dev text. The choice ignores --seed, so that runs can be compared."""
    documents = corpus.documents
    lengths = np.diff(documents)[:, 0]
    target = max(1, min(round(DEV_SHARE * len(corpus.ids)), MOST_DEV_PIECES))
    in_dev, held = np.zeros(len(documents), bool), 0
    for index in np.random.default_rng(0).permutation(len(documents)):
        if held >= target:
            break
        if held + lengths[index] <= 2 * target:
            in_dev[index], held = True, held + lengths[index]
    if held < target / 2:  # few, long documents: try the shortest of the rest
        index = np.argmin(np.where(in_dev, lengths.max() + 1, lengths))
        if held + lengths[index] <= len(corpus.ids) / 4:
            in_dev[index], held = True, held + lengths[index]
    if held >= target / 2 and not in_dev.all():
        return Split(corpus, documents[~in_dev]), Split(corpus, documents[in_dev])

    longest = int(np.argmax(lengths))
    start, end = documents[longest]
    cut = _last_cut(corpus, word_starts, start, max(end - target, start + 1), end - 4 * target)
    if cut >= end:
        raise InputError("The corpus is too short to hold out dev text. Give it more text.")
    say("No document is short enough to hold out whole, so the dev text is the end of one.")
    documents[longest, 1] = cut
    return Split(corpus, documents), Split(corpus, np.array([[cut, end]]))


def without_copies(split: Split, other: Split) -> Split:
    """Those of its documents that do not also occur, piece for piece, in `other`."""

    def candidates(one: Split, two: Split) -> dict[int, bytes]:
        same_length = np.isin(np.diff(one.documents), np.diff(two.documents))[:, 0]
        return {
            k: hashlib.sha256(one.corpus.ids[slice(*one.documents[k])].tobytes()).digest()
            for k in np.flatnonzero(same_length).tolist()
        }

    taken = set(candidates(other, split).values())
    copies = [k for k, text in candidates(split, other).items() if text in taken]
    return Split(split.corpus, np.delete(split.documents, copies, axis=0))


def pack_blocks(split: Split, size: int, word_starts: FindWords) -> np.ndarray:
    """(blocks, 2): whole sentences, packed greedily to `size` pieces, never across documents.

    The sentence that overflows opens the next block. One longer than a block is cut between words.
    """
    edges = array("q")
    for start, end in split.documents.tolist():
        while start < end:
            stop = end
            if end - start > size:
                stop = _last_cut(split.corpus, word_starts, start, start + size, start)
            edges.extend((start, stop))
            start = stop
    return np.array(edges).reshape(-1, 2)


def sentence_ranges(split: Split, start: int, end: int) -> list[tuple[int, int]]:
    ends = split.corpus.sentence_ends
    inside = ends[np.searchsorted(ends, start, "right") : np.searchsorted(ends, end, "left")]
    return list(pairwise([start, *inside.tolist(), end]))


def _last_cut(corpus: Corpus, word_starts: FindWords, start: int, limit: int, floor: int) -> int:
    """The last place in (start, limit] to cut: a sentence end past `floor`, else a word start."""
    index = np.searchsorted(corpus.sentence_ends, limit, "right") - 1
    if index >= 0 and corpus.sentence_ends[index] > max(start, floor):
        return int(corpus.sentence_ends[index])
    first = max(start, limit - 1024)
    starts = np.flatnonzero(word_starts(corpus.ids[first : limit + 1]))
    return int(first + starts[-1]) if starts[-1] > 0 else int(limit)
