"""Feed the learner's extractor: queries and contexts to batches, and its matrix to a text."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spanbert_lite.course.mine import my
from spanbert_lite.course.reading import padded_inputs, question_windows
from spanbert_lite.pmr.anchors import Anchors, Example
from spanbert_lite.pretraining.settings import PMR_EXAMPLES, AnchorSettings
from spanbert_lite.report import InputError

WIDEST = 10  # tokens in a span
NO_SPAN = -99.0
MOST_TOKENS = 3000  # of one context, whose matrix is a square


class Matrix(NamedTuple):
    logits: Tensor  # (n, n), for the context's tokens. NO_SPAN where a cell cannot be an answer
    offsets: list[tuple[int, int]]  # each token's [start, end) in the context
    relevance: float  # cell (0, 0), from the window in which it is highest


def link_examples(corpus: Sequence[Path], queries: str) -> list[Example]:
    """The examples that `pretrain --objective pmr --queries …` would make of these pages."""
    options: dict[str, Any] = PMR_EXAMPLES | {"queries": queries}
    # The course's dumps have three pages of broken markup, which a learner need not hear of.
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return list(Anchors(corpus, AnchorSettings(**options)))


def reading_batches(
    tokenizer: Any, readings: Sequence[tuple[str, str, Sequence[tuple[int, int]]]], size: int
) -> list[dict[str, Any]]:
    """From (query, context, answers in characters) to batches of windows of similar length.

    `rows` says which reading each window came from. Use `cells` for the targets.
    """
    windows: list[dict[str, Any]] = []
    for row, (query, context, answers) in enumerate(readings):
        inputs, offsets = question_windows(tokenizer, query, context)
        spans = [span for answer in answers if (span := my.covering_tokens(offsets, *answer))]
        for one in inputs:
            labels = [my.window_label(one["window"], span, one["before"]) for span in spans]
            windows.append(one | {"row": row, "answers": [(s, e) for s, e in labels if s > 0]})
    windows.sort(key=lambda one: len(one["ids"]))
    groups = [windows[k : k + size] for k in range(0, len(windows), size)]
    return [
        padded_inputs(group)
        | {"rows": [one["row"] for one in group], "answers": [one["answers"] for one in group]}
        for group in groups
    ]


def _is_span(segments: Tensor) -> Tensor:
    """(B, T) -> (B, T, T): both ends are in the context, in order, and near enough together."""
    in_context = (segments * segments.roll(-1, 1)) == 1  # leaves out the last [SEP]
    return (in_context[:, :, None] & in_context[:, None, :]).triu().tril(WIDEST - 1)


def cells(batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """`is_span` and `is_answer`, each (B, T, T) of booleans."""
    is_span = _is_span(batch["segments"])
    is_answer = torch.zeros_like(is_span)
    for b, answers in enumerate(batch["answers"]):
        for s, e in answers:
            is_answer[b, s, e] = True
    return is_span, is_answer


@torch.no_grad()
def context_matrix(extractor: Any, tokenizer: Any, query: str, context: str) -> Matrix:
    """A long context is read in windows, and a cell takes its highest logit."""
    inputs, offsets = question_windows(tokenizer, query, context)
    if len(offsets) > MOST_TOKENS:
        raise InputError(f"The text has {len(offsets):,} tokens. Use at most {MOST_TOKENS:,}.")
    logits, relevance = torch.full((len(offsets), len(offsets)), NO_SPAN), []
    for one in inputs:
        batch, inside, window = (
            padded_inputs([one]),
            slice(one["before"], -1),
            slice(*one["window"]),
        )
        own = extractor(**batch)[0]  # (T, T)
        relevance.append(own[0, 0].item())
        own = own.where(_is_span(batch["segments"])[0], NO_SPAN)[inside, inside]
        logits[window, window] = logits[window, window].maximum(own)
    return Matrix(logits, offsets, max(relevance))
