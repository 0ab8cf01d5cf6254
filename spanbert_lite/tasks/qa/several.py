"""Answers that have several parts, all required, as in Quoref."""

from collections.abc import Iterable, Sequence

import numpy as np

from spanbert_lite.heads.crf import B, I
from spanbert_lite.tasks.qa.decoding import Offsets
from spanbert_lite.text.spans import Window

Scored = tuple[int, int, float]  # [start, end) in characters, and a score


def distinct_spans(context: str, ranked: Iterable[Scored], most: int | None = None) -> list[Scored]:
    """From the best down, skip a span that overlaps a chosen one, or repeats its text."""
    chosen: list[Scored] = []
    for a, b, score in ranked:
        text = context[a:b]
        clashes = (
            (a < d and c < b) or text in context[c:d] or context[c:d] in text for c, d, _ in chosen
        )
        if len(chosen) != most and not any(clashes):
            chosen.append((a, b, score))
    return chosen


def answer_count(count_logits: Sequence[np.ndarray]) -> int:
    """The most that any window expects, given that it has an answer at all."""
    return max(1 + int(logits[1:].argmax()) for logits in count_logits)


def tagged_spans(
    context: str,
    offsets: Offsets,
    windows: Sequence[Window],
    scores: Sequence[Sequence[np.ndarray]],
    paths: Sequence[np.ndarray],
) -> list[Scored]:
    """The B I… runs of every window's best path, ranked by their margins over all-O."""
    found = []
    for (first, _), (start, end, single, _), path in zip(windows, scores, paths, strict=True):
        for s in np.flatnonzero(path == B).tolist():
            e = s + int(np.argmax(np.r_[path[s + 1 :] != I, True]))
            a, b = offsets[first + s][0], offsets[first + e][1]
            if text := context[a:b].strip():
                a += context[a:b].index(text)
                found.append((a, a + len(text), float(single[s] if s == e else start[s] + end[e])))
    return sorted(found, key=lambda span: -span[2])
