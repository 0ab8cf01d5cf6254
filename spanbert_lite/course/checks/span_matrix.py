"""Checks on PMR: its examples from links, its span matrix, and how to decode it (lessons 26, 27).

Cell (s, e) of the matrix is the logit of the span from token s to token e, and e is inclusive.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, gelu

from spanbert_lite.course.checks.common import (
    ToyEncoder,
    compare,
    expect,
    expect_gradient,
    expect_output,
    expect_result,
    expect_whole_numbers,
    linear_shapes,
    read_only,
    set_random_weights,
)
from spanbert_lite.heads.span_matrix import softmax_loss


def check_hide_title(answer: Any) -> None:
    cases = [  # the definition, the title, the right result, a wrong result, and its hint
        ("Ey is Ey.", "Ey", "it is it.", "it is Ey.", "Replace it everywhere."),
        ("Sea salt is good.", "Salt", "Sea it is good.", "Sea salt is good.", "Ignore the case."),
        ("The Ey is cold.", "Ey", "it is cold.", "The it is cold.", 'A "the" in front goes too.'),
        ("Ash is ashen.", "Ash", "it is ashen.", "it is iten.", "Match whole words only."),
        ("Ash is cash.", "Ash", "it is cash.", "it is cit.", "Match whole words only."),
        ("We breathe air.", "Air", "We breathe it.", "We breait.", '"the" is a whole word too.'),
        ("St. Ey or Sty Ey", "St. Ey", "it or Sty Ey", "it or it", "A dot needs re.escape."),
    ]
    for definition, title, wanted, wrong, hint in cases:
        expect_result(answer, [definition, title], wanted, {hint: wrong})


def check_find_answers(answer: Any) -> None:
    cases = [  # the context, the anchor, the right result, a wrong result, and its hint
        ("Cod, or Cod pie", "Cod", [(0, 3), (8, 11)], [(0, 3)], "Return every place."),
        ("a seal sealed", "seal", [(2, 6)], [(2, 6), (7, 11)], "Match whole words only."),
        ("to unseal a seal", "seal", [(12, 16)], [(5, 9), (12, 16)], "Match whole words only."),
        ("Reading is for reading", "Reading", [(0, 7)], [(0, 7), (15, 22)], "Keep the case."),
        ("St. Ey or Sty Ey", "St. Ey", [(0, 6)], [(0, 6), (10, 16)], "A dot needs re.escape."),
    ]
    for context, anchor, wanted, wrong, hint in cases:
        got = expect_result(answer, [context, anchor], wanted, {hint: wrong})
        expect(all(isinstance(span, tuple) for span in got), "Each (start, end) must be a tuple.")
        expect_whole_numbers(position for span in got for position in span)


def check_Extractor(answer: Any) -> None:
    module = answer(encoder := ToyEncoder(9, 4), 4)
    shapes = linear_shapes("expand", 4, 16) | linear_shapes("contract", 16, 4)
    weights = set_random_weights(module, encoder.shapes | shapes, "a hidden size of 4")
    ids = torch.tensor([[1, 5, 2, 7, 0], [1, 3, 2, 4, 2]])
    segments = torch.tensor([[0, 0, 0, 1, 0], [0, 0, 0, 1, 1]])
    h, no_segments = module.encoder(ids, ids > 0, segments), module.encoder(ids, ids > 0)

    def ffn(x: Tensor, activation: Any = gelu) -> Tensor:
        return weights.linear("contract", activation(weights.linear("expand", x)))

    mistakes = {
        "Rows are starts, and the FFN is for the start.": h @ ffn(h).mT,
        "Only the start goes through the FFN.": ffn(h) @ ffn(h).mT,
        "Put a GELU between the two layers.": ffn(h, lambda x: x) @ h.mT,
        "Unlike attention, it is not scaled by √H.": ffn(h) @ h.mT / 2,
        "Give the encoder the segments.": ffn(no_segments) @ no_segments.mT,
    }
    expect_output(module, module(ids, ids > 0, segments), ffn(h) @ h.mT, mistakes)


def check_matrix_loss(answer: Any) -> None:
    cases = [([2.0, -1, 0.5, -3], [1, 0, 0, 1]), ([-2.0, 1], [0, 0])]
    cases += [([99.0, 0], [0, 1]), ([0.0, -99], [0, 1])]  # these overflow a plain exp
    for values, marks in cases:
        logits, is_answer = torch.tensor(values), torch.tensor(marks).bool()
        gold = is_answer[None, None]  # the package's loss takes a batch of matrices
        wanted = softmax_loss(logits[None, None], torch.ones_like(gold), gold)[0]
        wrong, right = logits[~is_answer], logits[is_answer]
        without_ones = wrong.logsumexp(0) + (-right).logsumexp(0)
        mistakes = {
            "exp overflows. Use logsumexp, with a 0 among the cells.": float("inf"),
            "Each sum needs its 1, which is a cell at 0.": without_ones,
            "An answer's logit is negated.": sum(x.exp().sum().log1p() for x in (wrong, right)),
        }
        got = read_only(answer)(logits, is_answer)
        compare(got, wanted, f"matrix_loss({values}, {marks})", mistakes)
    expect_gradient(answer(logits.requires_grad_(), is_answer))


def check_as_readings(answer: Any) -> None:
    entities, descriptions = [(0, 1, "b"), (3, 3, "b")], {"b": "one", "a": "two"}
    spans = [(0, 1), (3, 3)]
    wanted = [('"b". one', spans), ('"a". two', [])]
    mistakes = {
        "A type with no entity here is asked too: it teaches the model to say no.": wanted[:1],
        "Each query gets only the entities of its own type.": [(q, spans) for q, _ in wanted],
        "Keep the order of `descriptions`.": wanted[::-1],
        "The label is in double quotation marks.": [(q.replace('"', ""), a) for q, a in wanted],
    }
    expect_result(answer, [entities, descriptions], wanted, mistakes)


def check_read_cells(answer: Any) -> None:
    logits = torch.tensor([[1.5, 2.0, 0.0], [5.0, -2.0, 0.25], [-1.0, -1.0, 3.0]])
    wanted = [(2, 2, 3.0), (0, 1, 2.0), (0, 0, 1.5), (1, 2, 0.25)]  # (s, e, logit)
    mistakes = {
        "A span cannot end before it starts.": [(1, 0, 5.0), *wanted],
        "A span of one token has s = e.": [cell for cell in wanted if cell[0] < cell[1]],
        "Put the best first.": wanted[::-1],
        "Sort by logit, the best first.": sorted(wanted),
        "A probability of 0.5 is a logit of 0.": wanted[:-1],
        "Keep only what is above 0.": [*wanted, (0, 2, 0.0)],
        "Here (0, 0) is the first token, and a span like any other.": wanted[:2] + wanted[3:],
    }
    expect_result(answer, [logits], wanted, mistakes)


def check_flatten(answer: Any) -> None:
    inclusive = "Ends are inclusive, so these two share token 1."
    cases = [  # the cells, the indices of those to keep, the indices that a mistake keeps, its hint
        ([(0, 1, 3), (1, 2, 2)], [0], [0, 1], inclusive),
        ([(1, 2, 3), (0, 1, 2)], [0], [0, 1], inclusive),
        ([(2, 2, 3), (0, 4, 2)], [0], [0, 1], "A span also overlaps one that lies inside it."),
        (
            [(0, 1, 3), (1, 3, 2), (3, 4, 1)],
            [0, 2],
            [0],
            "Compare only with the cells that you kept.",
        ),
        (
            [(0, 0, 3), (2, 2, 2), (0, 1, 1)],
            [0, 1],
            [0, 1, 2],
            "Compare with every cell that you kept.",
        ),
    ]
    for cells, kept, wrongly_kept, hint in cases:
        mistakes = {hint: [cells[k] for k in wrongly_kept]}
        expect_result(answer, [cells], [cells[k] for k in kept], mistakes)


def check_relevance_loss(answer: Any) -> None:
    logits, is_relevant = 3 * torch.randn(3, 4, 4), torch.tensor([True, False, False])

    def loss(cells: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(cells, is_relevant.float())

    at_cls = logits[:, 0, 0]
    mistakes = {
        "Take the mean, and not the sum.": 3 * loss(at_cls),
        "That loss takes logits, and applies the sigmoid itself.": loss(at_cls.sigmoid()),
        "A relevant query should get a high logit.": loss(-at_cls),
    }
    compare(read_only(answer)(logits, is_relevant), loss(at_cls), "relevance_loss", mistakes)
    expect_gradient(answer(logits.requires_grad_(), is_relevant))
