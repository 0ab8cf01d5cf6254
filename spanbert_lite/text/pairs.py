"""Pairs of segments for next sentence prediction (NSP), the baseline that SpanBERT drops."""

from array import array

import numpy as np

from spanbert_lite.report import InputError
from spanbert_lite.text.blocks import Split, sentence_ranges

CONTINUATION, RANDOM = 0, 1


def make_pairs(split: Split, pool: Split, size: int, rng: np.random.Generator) -> np.ndarray:
    """(pairs, 5): A's [start, end), B's [start, end) and the label, with |A| + |B| <= `size`.

    A random B comes from another document of `pool`, which is usually `split` itself.
    """
    if pool is split and len(split.documents) < 2:
        raise InputError(
            "Next sentence prediction needs two or more training documents. Separate documents "
            "with blank lines, or use --objective spanbert."
        )
    pairs = array("q")
    for index, (start, end) in enumerate(split.documents.tolist()):
        sentences = sentence_ranges(split, start, end)
        first = 0
        while first < len(sentences):
            stop = _gather(sentences, first, size)
            cut = int(rng.integers(first + 1, stop)) if stop - first > 1 else stop
            a = [sentences[first][0], sentences[cut - 1][1]]
            if cut == stop or rng.random() < 0.5:
                other = int(rng.integers(len(pool.documents) - (pool is split)))
                other += pool is split and other >= index  # never A's own document
                b = _random_run(pool, other, size - (a[1] - a[0]), rng)
                label, first = RANDOM, cut  # the displaced sentences open the next pair
            else:
                b = [a[1], sentences[stop - 1][1]]
                label, first = CONTINUATION, stop
            _trim(a, b, size, rng)
            pairs.extend((*a, *b, label))
    return np.array(pairs).reshape(-1, 5)


def _gather(sentences: list[tuple[int, int]], first: int, size: int) -> int:
    """The index after the sentence that brings the run from `first` up to `size` pieces."""
    stop = first + 1
    while stop < len(sentences) and sentences[stop - 1][1] - sentences[first][0] < size:
        stop += 1
    return stop


def _random_run(pool: Split, document: int, size: int, rng: np.random.Generator) -> list[int]:
    """Whole sentences from a random one on, until they have `size` pieces or the document ends."""
    (start, end), ends = pool.documents[document].tolist(), pool.corpus.sentence_ends
    inside = ends[np.searchsorted(ends, start, "right") : np.searchsorted(ends, end, "left")]
    first = int(rng.integers(len(inside) + 1))
    start = int(inside[first - 1]) if first else start
    last = max(first, int(np.searchsorted(inside, start + size)))
    return [start, int(inside[last]) if last < len(inside) else end]


def _trim(a: list[int], b: list[int], size: int, rng: np.random.Generator) -> None:
    while (a[1] - a[0]) + (b[1] - b[0]) > size:
        longer = a if a[1] - a[0] > b[1] - b[0] else b
        if rng.random() < 0.5:
            longer[0] += 1
        else:
            longer[1] -= 1
