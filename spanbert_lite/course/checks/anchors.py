"""Lesson 26."""

from typing import Any

import torch

from spanbert_lite.course.checks.modules import (
    KnownEncoder,
    expect_output,
    known_encoder_shapes,
    linear,
    linear_shapes,
    randomised,
)
from spanbert_lite.course.exercises import compare, expect, expect_whole_numbers, read_only
from spanbert_lite.heads import span_matrix
from spanbert_lite.text.words import places_of


def hide_title(answer: Any) -> None:
    cases = [  # the definition, the title, the result, what one mistake gives, and that mistake
        ("Ey is Ey.", "Ey", "it is it.", "it is Ey.", "Replace it everywhere."),
        ("Sea salt is good.", "Salt", "Sea it is good.", "Sea salt is good.", "Ignore the case."),
        ("The Ey is cold.", "Ey", "it is cold.", "The it is cold.", 'A "the" in front goes too.'),
        ("Ash is ashen.", "Ash", "it is ashen.", "it is iten.", "Match whole words only."),
        ("Ash is cash.", "Ash", "it is cash.", "it is cit.", "Match whole words only."),
        ("We breathe air.", "Air", "We breathe it.", "We breait.", '"the" is a whole word too.'),
        ("St. Ey or Sty Ey", "St. Ey", "it or Sty Ey", "it or it", "A dot needs re.escape."),
    ]
    for definition, title, wanted, wrong, hint in cases:
        call = f"hide_title({definition!r}, {title!r})"
        compare(answer(definition, title), wanted, call, {hint: wrong})


def find_answers(answer: Any) -> None:
    cases = [  # with what one mistake would give, and that mistake
        ("Cod, or Cod pie", "Cod", [(0, 3)], "Return every place."),
        ("a seal sealed", "seal", [(2, 6), (7, 11)], "Match whole words only."),
        ("to unseal a seal", "seal", [(5, 9), (12, 16)], "Match whole words only."),
        ("Reading is for reading", "Reading", [(0, 7), (15, 22)], "Keep the case."),
        ("St. Ey or Sty Ey", "St. Ey", [(0, 6), (10, 16)], "A dot needs re.escape."),
    ]
    for context, anchor, wrong, hint in cases:
        call = f"find_answers({context!r}, {anchor!r})"
        got = answer(context, anchor)
        compare(got, places_of(context, anchor), call, {hint: wrong})
        expect(all(isinstance(span, tuple) for span in got), "Each (start, end) must be a tuple.")
        expect_whole_numbers(position for span in got for position in span)


def extractor(answer: Any) -> None:
    module = answer(KnownEncoder(9, 4), 4)
    shapes = linear_shapes("expand", 4, 16) | linear_shapes("contract", 16, 4)
    weights = randomised(module, known_encoder_shapes(9, 4) | shapes, "a hidden size of 4")
    ids = torch.tensor([[1, 5, 2, 7, 0], [1, 3, 2, 4, 2]])
    segments = torch.tensor([[0, 0, 0, 1, 0], [0, 0, 0, 1, 1]])
    h, without = module.encoder(ids, ids > 0, segments), module.encoder(ids, ids > 0)

    def ffn(x: torch.Tensor, activation: Any = torch.nn.functional.gelu) -> torch.Tensor:
        return linear(weights, "contract", activation(linear(weights, "expand", x)))

    mistakes = {
        "Rows are starts, and the FFN is for the start.": h @ ffn(h).mT,
        "Only the start goes through the FFN.": ffn(h) @ ffn(h).mT,
        "Put a GELU between the two layers.": ffn(h, lambda x: x) @ h.mT,
        "Unlike attention, it is not scaled by √H.": ffn(h) @ h.mT / 2,
        "Give the encoder the segments.": ffn(without) @ without.mT,
    }
    expect_output(module, module(ids, ids > 0, segments), ffn(h) @ h.mT, mistakes)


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


EXERCISES = {
    "hide_title": hide_title,
    "find_answers": find_answers,
    "Extractor": extractor,
    "matrix_loss": matrix_loss,
}
