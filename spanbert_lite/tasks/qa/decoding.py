"""From the span scores of all a question's windows to its best answers.

The last three functions are for an answer with several parts that are all required, as in Quoref.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spanbert_lite.heads.crf import B, I
from spanbert_lite.text.spans import CharSpan, Window, most_context

Offsets = Sequence[CharSpan]  # of each token of the context
ScoredSpan = tuple[int, int, float]  # a CharSpan and its score


@dataclass(frozen=True)
class Candidates:
    spans: list[ScoredSpan]  # the best first
    null: float  # the score of giving no answer
    log_total: float  # log Σ exp(score) over every span, not only those listed
    parts: list[ScoredSpan] = field(default_factory=list)  # if the answer has several

    @property
    def answer(self) -> list[CharSpan]:
        """The spans to give, in the order of the text."""
        return sorted((a, b) for a, b, _ in self.parts or self.spans[:1])

    @property
    def null_margin(self) -> float:
        """How much the model prefers no answer. It abstains when this passes the threshold."""
        return self.null - self.spans[0][2] if self.spans else np.inf


def best_spans(
    context: str,
    offsets: Offsets,
    windows: Sequence[Window],
    scores: Sequence[Sequence[np.ndarray]],
    max_length: int,
    top_k: int,
    one_window_per_start: bool,
) -> Candidates:
    """Rank the spans of all windows.

    For each window, `scores` has three arrays over its context tokens, and the null score. The
    arrays score a token as the start of an answer, as its end, and as a whole answer.

    With `one_window_per_start`, a span counts only in the window where its first token has the
    most context, unless that window cuts it off.
    """
    best_window = most_context(windows) if one_window_per_start and len(windows) > 1 else None
    stops = np.array([stop for _, stop in windows])
    bands = []
    for index, (first, stop) in enumerate(windows):
        start, end, single, _ = scores[index]
        # band[s, k] scores the span (s, s + k), so every allowed span is looked at.
        ends = sliding_window_view(np.r_[end, np.full(max_length, -np.inf)], max_length)[:-1]
        band = start[:, None] + ends  # (n, max_length)
        band[:, 0] = single
        if best_window is not None:
            last = np.arange(first, stop)[:, None] + np.arange(max_length)  # (n, max_length)
            chosen = best_window[first:stop, None]
            band[(chosen != index) & (last < stops[chosen])] = -np.inf
        bands.append(band)
    # One window that holds the answer is enough, so the lowest null score counts.
    null = min(float(window[3]) for window in scores)
    return best_in_bands(context, offsets, windows, bands, null, top_k)


def best_in_bands(
    context: str,
    offsets: Offsets,
    windows: Sequence[Window],
    bands: Sequence[np.ndarray],  # for each window, [s, k] scores its span (s, s + k)
    null: float,
    top_k: int,
) -> Candidates:
    found, log_total = [], -np.inf
    for (first, _), band in zip(windows, bands, strict=True):
        flat = band.ravel()
        if not np.isfinite(top := flat.max(initial=-np.inf)):
            continue
        log_total = np.logaddexp(log_total, top + np.log(np.exp(flat - top).sum()))
        keep = min(len(flat), max(20, 4 * top_k))  # extra ones, as some will have equal text
        for cell in np.argpartition(-flat, keep - 1)[:keep].tolist():
            s, k = divmod(cell, band.shape[1])
            if np.isfinite(flat[cell]):
                found.append((-flat[cell], offsets[first + s][0], offsets[first + s + k][1]))

    spans: dict[str, ScoredSpan] = {}
    for negated, a, b in sorted(found):
        text = context[a:b].strip()
        if text and text not in spans and len(spans) < top_k:
            a += context[a:b].index(text)
            spans[text] = (a, a + len(text), float(-negated))
    return Candidates(list(spans.values()), null, float(log_total))


def distinct_spans(
    context: str, ranked: Iterable[ScoredSpan], most: int | None = None
) -> list[ScoredSpan]:
    """Choose spans from the best down. Skip one that overlaps a chosen one or repeats its text."""
    chosen: list[ScoredSpan] = []
    for a, b, score in ranked:
        text = context[a:b]
        overlaps = any(a < d and c < b for c, d, _ in chosen)
        repeats = any(text in context[c:d] or context[c:d] in text for c, d, _ in chosen)
        if len(chosen) != most and not (overlaps or repeats):
            chosen.append((a, b, score))
    return chosen


def answer_count(count_logits: Sequence[np.ndarray]) -> int:
    """The largest number of parts that any window expects, if it has an answer at all."""
    return max(1 + int(logits[1:].argmax()) for logits in count_logits)


def tagged_spans(
    context: str,
    offsets: Offsets,
    windows: Sequence[Window],
    scores: Sequence[Sequence[np.ndarray]],
    paths: Sequence[np.ndarray],
) -> list[ScoredSpan]:
    """The B I… runs of every window's best path, ranked by their margins over all-O."""
    found = []
    for (first, _), (start, end, single, _), path in zip(windows, scores, paths, strict=True):
        for s in np.flatnonzero(path == B).tolist():
            e = s
            while e + 1 < len(path) and path[e + 1] == I:
                e += 1
            a, b = offsets[first + s][0], offsets[first + e][1]
            if text := context[a:b].strip():
                a += context[a:b].index(text)
                found.append((a, a + len(text), float(single[s] if s == e else start[s] + end[e])))
    return sorted(found, key=lambda span: -span[2])
