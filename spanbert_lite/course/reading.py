"""Feed the learner's reader: questions to batches, and its logits to an answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from spanbert_lite.course.mine import my
from spanbert_lite.display.html import Html, highlighted, paragraph
from spanbert_lite.report import InputError
from spanbert_lite.tasks.qa.data import Question

WINDOW, STRIDE = 256, 128  # tokens of the passage
LONGEST_QUESTION, LONGEST_ANSWER = 128, 30


@dataclass(frozen=True)
class Reading:
    """The best span of all windows. The two lists have one score for each window."""

    text: str
    start: int = field(repr=False)  # in characters
    end: int = field(repr=False)
    passage: str = field(repr=False)
    span_scores: list[float] = field(repr=False)
    null_scores: list[float] = field(repr=False)

    def _repr_html_(self) -> str:
        return highlighted(self.passage, [(self.start, self.end)])

    def unless(self, abstains: bool, reason: str) -> Html:
        """For display: this answer, or else that there is none."""
        if abstains:
            return Html(paragraph(f"No answer. {reason} Its best span was {self.text!r}."))
        return Html(self._repr_html_() + paragraph(reason))


def question_windows(
    tokenizer: Any, question: str, passage: str
) -> tuple[list[dict[str, Any]], Any]:
    """An input for each window of the passage, and the offsets of the passage's tokens."""
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    asked = tokenizer(question, **options)["input_ids"]
    encoding = tokenizer(passage, return_offsets_mapping=True, **options)
    tokens = encoding["input_ids"]
    if not (asked and tokens):
        raise InputError("Type some text in both boxes.")
    if len(asked) > LONGEST_QUESTION:
        raise InputError(
            f"The question, query or claim has {len(asked)} tokens. Use at most {LONGEST_QUESTION}."
        )
    front, inputs = [tokenizer.cls_token_id, *asked, tokenizer.sep_token_id], []
    for start, stop in my.make_windows(len(tokens), WINDOW, STRIDE):
        ids = [*front, *tokens[start:stop], tokenizer.sep_token_id]
        segments = [0] * len(front) + [1] * (len(ids) - len(front))
        inputs.append(
            {"ids": ids, "segments": segments, "window": (start, stop), "before": len(front)}
        )
    return inputs, encoding["offset_mapping"]


def padded_inputs(inputs: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
    def padded(rows: Any) -> Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True)

    return {
        "ids": padded(one["ids"] for one in inputs),  # (B, T)
        "mask": padded([True] * len(one["ids"]) for one in inputs),
        "segments": padded(one["segments"] for one in inputs),
    }


def question_batches(
    tokenizer: Any, questions: Sequence[Question], batch_size: int
) -> list[dict[str, Tensor]]:
    """Labelled windows, in batches of similar length. `answers` (B, 2) has each one's label."""
    labelled = []
    for question in questions:
        inputs, offsets = question_windows(tokenizer, question.question, question.context)
        if question.span and (answer := my.covering_tokens(offsets, *question.span)):
            for one in inputs:
                label = my.window_label(one["window"], answer, one["before"])
                labelled.append(one | {"answer": [int(position) for position in label]})
    labelled.sort(key=lambda one: len(one["ids"]))
    groups = [labelled[k : k + batch_size] for k in range(0, len(labelled), batch_size)]
    return [
        padded_inputs(group) | {"answers": torch.tensor([one["answer"] for one in group])}
        for group in groups
    ]


@torch.no_grad()
def read(reader: Any, tokenizer: Any, question: str, passage: str) -> Reading:
    inputs, offsets = question_windows(tokenizer, question, passage)
    spans, span_scores, null_scores = [], [], []
    for one in inputs:
        start, end = (logits[0].tolist() for logits in reader(**padded_inputs([one])))
        null_scores.append(start[0] + end[0])  # both pointers at [CLS]
        start, end = start[one["before"] : -1], end[one["before"] : -1]  # the passage's tokens
        s, e = my.best_span(start, end, LONGEST_ANSWER)
        span_scores.append(start[s] + end[e])
        first = one["window"][0]
        spans.append((offsets[first + s][0], offsets[first + e][1]))
    a, b = spans[span_scores.index(max(span_scores))]
    return Reading(passage[a:b], a, b, passage, span_scores, null_scores)


@torch.no_grad()
def ranked_spans(
    reader: Any, tokenizer: Any, question: str, passage: str, longest: int, count: int = 100
) -> list[tuple[int, int]]:
    """The best spans of up to `longest` tokens, the best first, as [start, end) in characters."""
    inputs, offsets = question_windows(tokenizer, question, passage)
    scored = []
    for one in inputs:
        start, end = (x[0, one["before"] : -1].tolist() for x in reader(**padded_inputs([one])))
        own = offsets[slice(*one["window"])]
        for s in range(len(own)):
            ends = range(s, min(s + longest, len(own)))
            scored += [(start[s] + end[e], own[s][0], own[e][1]) for e in ends]
    return [(a, b) for _, a, b in sorted(scored, reverse=True)[:count]]
