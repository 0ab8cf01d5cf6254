"""Lesson 26."""

import re
from typing import Any

import torch

from spanbert_lite.course.exercises import compare, expect, read_only
from spanbert_lite.formats.phrases import places_of
from spanbert_lite.heads import span_matrix


def hidden(definition: str, title: str) -> str:
    return re.sub(rf"(\bthe )?(?<!\w){re.escape(title)}(?!\w)", "it", definition, flags=re.I)


def hide_title(answer: Any) -> None:
    cases = [
        ("Salt is a mineral. Salt is white.", "Salt", "Replace it everywhere."),
        ("Sea salt is salt.", "Salt", "Ignore the case."),
        ("The Marrow Sea is cold.", "Marrow Sea", 'A "the" in front goes too.'),
        ("Ash grows ashore, so wash.", "Ash", "Match whole words only."),
        ("We breathe air.", "Air", 'The "the" must be a whole word too.'),
        ("St. Ey is not Sty Ey.", "St. Ey", "A title may hold a dot: use re.escape."),
    ]
    for definition, title, hint in cases:
        got = answer(definition, title)
        call = f"hide_title({definition!r}, {title!r})"
        compare(got, hidden(definition, title), call, {hint: got} if got is not None else {})


def find_answers(answer: Any) -> None:
    cases = [
        ("Cod, or Cod pie", "Cod", "Return every place, as [start, end)."),
        ("a seal sealed, to unseal a seal", "seal", "Match whole words only."),
        ("Reading is for reading", "Reading", "The words must be exact, so keep the case."),
        ("St. Ey or Sty Ey", "St. Ey", "An anchor may hold a dot: use re.escape."),
    ]
    for context, anchor, hint in cases:
        got = answer(context, anchor)
        call = f"find_answers({context!r}, {anchor!r})"
        compare(got, places_of(context, anchor), call, {hint: got} if got is not None else {})


def all_pairs(h: torch.Tensor, ffn: Any) -> torch.Tensor:
    return ffn(h) @ h.T


def span_logits(answer: Any) -> None:
    h = torch.tensor([[1.0, 0.0], [2.0, -1.0], [0.5, 3.0]])

    def ffn(x: torch.Tensor) -> torch.Tensor:
        return x.flip(-1) * torch.tensor([2.0, -1.0]) + 1

    mistakes = {
        "Rows are starts, and the FFN is for the start.": all_pairs(h, ffn).T,
        "Only the start goes through the FFN.": ffn(h) @ ffn(h).T,
        "Put the start through the FFN.": h @ h.T,
        "Unlike attention, it is not scaled by √H.": all_pairs(h, ffn) / 2**0.5,
        "Return logits, with no sigmoid.": all_pairs(h, ffn).sigmoid(),
    }
    compare(answer(h, ffn), all_pairs(h, ffn), "span_logits(h, ffn)", mistakes)


def against_zero(logits: torch.Tensor, is_answer: torch.Tensor) -> torch.Tensor:
    gold = is_answer[None, None]
    return span_matrix.softmax_loss(logits[None, None], torch.ones_like(gold), gold)[0]


def matrix_loss(answer: Any) -> None:
    for values, marks in [
        ([2.0, -1, 0.5, -3], [1, 0, 0, 1]),
        ([-2.0, 1], [0, 0]),
        ([99.0, 0], [0, 1]),
        ([0.0, -99], [0, 1]),
    ]:
        logits, is_answer = torch.tensor(values), torch.tensor(marks).bool()
        wrong, right = logits[~is_answer], logits[is_answer]
        mistakes = {
            "exp overflows. Use logsumexp, with a 0 among the cells.": float("inf"),
            "Each sum needs its 1, which is a cell at 0.": wrong.logsumexp(0)
            + (-right).logsumexp(0),
            "An answer's logit is negated.": sum(x.exp().sum().log1p() for x in (wrong, right)),
        }
        got = read_only(answer)(logits, is_answer)
        compare(got, against_zero(logits, is_answer), f"matrix_loss({values}, {marks})", mistakes)
    got = answer(logits.requires_grad_(), is_answer)
    expect(getattr(got, "requires_grad", False), "Stay in tensors, or there is no gradient.")


EXERCISES = {c.__name__: c for c in (hide_title, find_answers, span_logits, matrix_loss)}
READY_MADE = {
    "hide_title": hidden,
    "find_answers": places_of,
    "span_logits": all_pairs,
    "matrix_loss": against_zero,
}
