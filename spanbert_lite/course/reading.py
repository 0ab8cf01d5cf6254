"""Inputs and outputs for the learner's models that read a query together with a passage.

The reader (lesson 09), KGAT (lesson 25) and the span extractor (lessons 26 and 27) all take
`[CLS] query [SEP] passage [SEP]`. The query is a question, a claim or the description of a label.
A long passage is read in sliding windows, which the learner's own `make_windows` cuts.
"""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from spanbert_lite.course.mine import my
from spanbert_lite.display.html import Html, highlighted, paragraph
from spanbert_lite.pmr.anchors import Anchors
from spanbert_lite.pretraining.settings import PMR_EXAMPLES, AnchorSettings
from spanbert_lite.report import InputError
from spanbert_lite.text.sentences import split_sentences

CharacterSpan = tuple[int, int]  # [start, end)
WINDOW, STRIDE = 256, 128  # in tokens of the passage. The stride is the distance between starts.
MAX_QUERY_TOKENS, MAX_ANSWER_TOKENS = 128, 30
MAX_SENTENCES = 300  # of evidence for one claim
MAX_SPAN_TOKENS, MAX_MATRIX_TOKENS = 10, 3000  # for the span extractor
NO_SPAN = -99.0  # the logit that marks a cell of the span matrix that cannot be an answer


class Window(NamedTuple):
    """One input of the model, which holds the passage's tokens [start, stop)."""

    ids: list[int]
    before: int  # the number of tokens in `[CLS] query [SEP]`
    start: int
    stop: int


def _windows(tokenizer: Any, query: str, passage: str) -> tuple[list[Window], list[CharacterSpan]]:
    """Return the windows of a passage, and the offsets of all its tokens."""
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    query_ids = tokenizer(query, **options)["input_ids"]
    encoding = tokenizer(passage, return_offsets_mapping=True, **options)
    passage_ids = encoding["input_ids"]
    if not (query_ids and passage_ids):
        raise InputError("Type some text in both boxes.")
    if len(query_ids) > MAX_QUERY_TOKENS:
        problem = f"The question, query or claim has {len(query_ids)} tokens."
        raise InputError(f"{problem} Use at most {MAX_QUERY_TOKENS}.")
    front = [tokenizer.cls_token_id, *query_ids, tokenizer.sep_token_id]
    windows = [
        Window([*front, *passage_ids[start:stop], tokenizer.sep_token_id], len(front), start, stop)
        for start, stop in my.make_windows(len(passage_ids), WINDOW, STRIDE)
    ]
    return windows, encoding["offset_mapping"]


def _labelled_windows(
    tokenizer: Any, query: str, passage: str, answers: Sequence[CharacterSpan]
) -> list[tuple[Window, list[Any]]]:
    """Give each window a label (s, e) for each answer. It is (0, 0) if the answer is outside."""
    windows, offsets = _windows(tokenizer, query, passage)
    spans = [span for answer in answers if (span := my.covering_tokens(offsets, *answer))]
    return [(w, [my.window_label((w.start, w.stop), s, w.before) for s in spans]) for w in windows]


def padded(rows: Sequence[Sequence[int]], padding: int = 0) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], True, padding)


def grouped_by_length(items: Sequence[Any], size: int, length: Callable[[Any], int]) -> list[Any]:
    """Cut the items into batches of similar length, which need little padding."""
    items = sorted(items, key=length)
    return [items[k : k + size] for k in range(0, len(items), size)]


def _inputs(windows: Sequence[Window]) -> dict[str, Tensor]:
    """Return the encoder's arguments, each of shape (B, T)."""
    return {
        "ids": padded([w.ids for w in windows]),
        "mask": padded([[True] * len(w.ids) for w in windows]),
        "segments": padded([[0] * w.before + [1] * (len(w.ids) - w.before) for w in windows]),
    }


# The reader, which points at the start and the end of an answer


@dataclass(frozen=True)
class Reading:
    """The best answer in all windows. Each of the two lists has one score for each window."""

    text: str
    start: int = field(repr=False)  # in characters
    end: int = field(repr=False)
    passage: str = field(repr=False)
    span_scores: list[float] = field(repr=False)
    null_scores: list[float] = field(repr=False)

    def _repr_html_(self) -> str:
        return highlighted(self.passage, [(self.start, self.end)])

    def unless(self, abstains: bool, reason: str) -> Html:
        """Display this answer or, if the reader abstains, the news that there is none."""
        if abstains:
            return Html(paragraph(f"No answer. {reason} Its best span was {self.text!r}."))
        return Html(self._repr_html_() + paragraph(reason))


def question_batches(
    tokenizer: Any, questions: Sequence[Any], batch_size: int
) -> list[dict[str, Tensor]]:
    """Batch the windows of the answerable questions. `answers` (B, 2) has each window's label."""
    rows = []
    for q in questions:
        answers = [q.span] if q.span else []
        for window, labels in _labelled_windows(tokenizer, q.question, q.context, answers):
            rows += [(window, [int(s), int(e)]) for s, e in labels]
    batches = []
    for group in grouped_by_length(rows, batch_size, lambda row: len(row[0].ids)):
        windows, targets = zip(*group, strict=True)
        batches.append(_inputs(windows) | {"answers": torch.tensor(targets)})
    return batches


@torch.no_grad()
def _pointer_logits(reader: Any, window: Window) -> tuple[list[float], list[float], float]:
    """Return the start and end logits of the passage's tokens, and the window's null score."""
    start, end = (logits[0].tolist() for logits in reader(**_inputs([window])))
    null_score = start[0] + end[0]  # both pointers are at [CLS]
    return start[window.before : -1], end[window.before : -1], null_score


def read(reader: Any, tokenizer: Any, question: str, passage: str) -> Reading:
    """Answer a question about a passage of any length."""
    windows, offsets = _windows(tokenizer, question, passage)
    spans, span_scores, null_scores = [], [], []
    for window in windows:
        start, end, null_score = _pointer_logits(reader, window)
        s, e = my.best_span(start, end, MAX_ANSWER_TOKENS)
        spans.append((offsets[window.start + s][0], offsets[window.start + e][1]))
        span_scores.append(start[s] + end[e])
        null_scores.append(null_score)
    a, b = spans[span_scores.index(max(span_scores))]
    return Reading(passage[a:b], a, b, passage, span_scores, null_scores)


def ranked_spans(
    reader: Any, tokenizer: Any, question: str, passage: str, longest: int, count: int = 100
) -> list[CharacterSpan]:
    """Return the `count` best answers of up to `longest` tokens, with the best one first."""
    windows, offsets = _windows(tokenizer, question, passage)
    scored = []
    for window in windows:
        start, end, _ = _pointer_logits(reader, window)
        inside = offsets[window.start : window.stop]
        for s in range(len(inside)):
            ends = range(s, min(s + longest, len(inside)))
            scored += [(start[s] + end[e], inside[s][0], inside[e][1]) for e in ends]
    return [(a, b) for _, a, b in sorted(scored, reverse=True)[:count]]


# KGAT, which reads a claim once with each sentence of its evidence


def evidence_sentences(passage: str) -> list[str]:
    sentences = [s for line in passage.splitlines() for s in split_sentences(line) if s.strip()]
    if not 0 < len(sentences) <= MAX_SENTENCES:
        raise InputError(f"Give from 1 to {MAX_SENTENCES} sentences of evidence.")
    return sentences


def claim_batch(tokenizer: Any, claims: Sequence[tuple[str, Sequence[str]]]) -> dict[str, Tensor]:
    """Return `ids`, `mask` and `segments`, each (B, N, T). Every claim must have N sentences."""
    nodes = []
    for claim, evidence in claims:
        if not claim.strip():
            raise InputError("Type a claim.")
        for number, sentence in enumerate(evidence, start=1):
            windows, offsets = _windows(tokenizer, claim, sentence)
            if len(windows) > 1:
                raise InputError(f"Sentence {number} has {len(offsets):,} tokens. Split it up.")
            nodes += windows
    return {name: x.unflatten(0, (len(claims), -1)) for name, x in _inputs(nodes).items()}


# The span extractor, which gives a logit to every span (s, e) of tokens, with e inclusive


class Matrix(NamedTuple):
    logits: Tensor  # (n, n), for the n tokens of the context
    offsets: list[CharacterSpan]  # of each token, in the context
    relevance: float  # the logit of cell (0, 0), in the window in which it is highest


def link_examples(corpus: Sequence[Path], queries: str) -> list[Any]:
    """Return the examples that `pretrain --objective pmr --queries …` makes of these pages."""
    options: dict[str, Any] = PMR_EXAMPLES | {"queries": queries}
    # Hide the warnings about three pages of the course's data that have broken markup.
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return list(Anchors(corpus, AnchorSettings(**options)))


def reading_batches(
    tokenizer: Any, readings: Sequence[tuple[str, str, Sequence[CharacterSpan]]], size: int
) -> list[dict[str, Any]]:
    """Batch the windows of some readings, each of which is (query, context, answers).

    `rows` has the index of each window's reading. `cells` turns a batch into its targets.
    """
    labelled = []
    for row, reading in enumerate(readings):
        for window, labels in _labelled_windows(tokenizer, *reading):
            labelled.append((window, row, [(s, e) for s, e in labels if s > 0]))
    batches = []
    for group in grouped_by_length(labelled, size, lambda item: len(item[0].ids)):
        windows, rows, answers = zip(*group, strict=True)
        batches.append(_inputs(windows) | {"rows": list(rows), "answers": list(answers)})
    return batches


def _is_span(segments: Tensor) -> Tensor:
    """(B, T) -> (B, T, T). A span lies in the context, has s <= e, and is not too long."""
    in_context = (segments == 1) & (segments.roll(-1, 1) == 1)  # all but the last [SEP]
    return (in_context[:, :, None] & in_context[:, None, :]).triu().tril(MAX_SPAN_TOKENS - 1)


def cells(batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """Return `is_span` and `is_answer`, which are booleans of shape (B, T, T)."""
    is_span = _is_span(batch["segments"])
    is_answer = torch.zeros_like(is_span)
    for b, answers in enumerate(batch["answers"]):
        for s, e in answers:
            is_answer[b, s, e] = True
    return is_span, is_answer


@torch.no_grad()
def context_matrix(extractor: Any, tokenizer: Any, query: str, context: str) -> Matrix:
    """Score every span of a context. A span that is in several windows takes its highest logit."""
    windows, offsets = _windows(tokenizer, query, context)
    n = len(offsets)
    if n > MAX_MATRIX_TOKENS:
        raise InputError(f"The text has {n:,} tokens. Use at most {MAX_MATRIX_TOKENS:,}.")
    logits, relevance = torch.full((n, n), NO_SPAN), []
    for window in windows:
        batch = _inputs([window])
        matrix = extractor(**batch)[0]  # (T, T)
        relevance.append(matrix[0, 0].item())
        in_window, in_context = slice(window.before, -1), slice(window.start, window.stop)
        matrix = matrix.where(_is_span(batch["segments"])[0], NO_SPAN)[in_window, in_window]
        logits[in_context, in_context] = logits[in_context, in_context].maximum(matrix)
    return Matrix(logits, offsets, max(relevance))
