"""Lesson 27."""

from typing import Any

import torch

from spanbert_lite.course.exercises import compare, expect, read_only
from spanbert_lite.tasks.ner.task import without_overlaps

Cell = tuple[int, int, float]


def asked(entities: list[tuple[int, int, str]], descriptions: dict[str, str]) -> list[Any]:
    return [
        (f'"{label}". {description}', [(s, e) for s, e, kind in entities if kind == label])
        for label, description in descriptions.items()
    ]


def as_readings(answer: Any) -> None:
    entities, descriptions = [(0, 1, "b"), (3, 3, "b")], {"b": "one", "a": "two"}
    wanted = asked(entities, descriptions)
    mistakes = {
        "A type with no entity here is asked too: it teaches the model to say no.": wanted[:1],
        "Each query gets only the entities of its own type.": [
            (q, wanted[0][1]) for q, _ in wanted
        ],
        "Keep the order of `descriptions`.": wanted[::-1],
        "The label is in double quotation marks.": [(q.replace('"', ""), a) for q, a in wanted],
    }
    got = read_only(answer)(entities, descriptions)
    compare(got, wanted, f"as_readings({entities}, {descriptions})", mistakes)


def above_zero(logits: torch.Tensor) -> list[Cell]:
    cells = [(s, e, float(logits[s, e])) for s, e in (logits > 0).triu().nonzero().tolist()]
    return sorted(cells, key=lambda cell: -cell[2])


def read_cells(answer: Any) -> None:
    logits = torch.tensor([[1.5, 2.0, 0.0], [5.0, -2.0, 0.25], [-1.0, -1.0, 3.0]])
    wanted = above_zero(logits)
    mistakes = {
        "A span cannot end before it starts.": [(1, 0, 5.0), *wanted],
        "A span of one token has s = e.": [cell for cell in wanted if cell[0] < cell[1]],
        "Put the best first.": wanted[::-1],
        "Sort by logit, the best first.": sorted(wanted),
        "A probability of 0.5 is a logit of 0.": wanted[:-1],
        "Keep only what is above 0.": [*wanted, (0, 2, 0.0)],
        "Here (0, 0) is the first token, and a span like any other.": wanted[:2] + wanted[3:],
    }
    compare(read_only(answer)(logits), wanted, f"read_cells({logits.tolist()})", mistakes)


def flat(cells: list[Cell]) -> list[Cell]:
    return [(s, end - 1, x) for s, end, x in without_overlaps((s, e + 1, x) for s, e, x in cells)]


def flatten(answer: Any) -> None:
    cases: list[tuple[list[Cell], list[int], str]] = [  # with the cells that one mistake keeps
        ([(0, 1, 3), (1, 2, 2)], [0, 1], "Ends are inclusive, so these two share token 1."),
        ([(1, 2, 3), (0, 1, 2)], [0, 1], "Ends are inclusive, so these two share token 1."),
        ([(2, 2, 3), (0, 4, 2)], [0, 1], "A span also overlaps one that lies inside it."),
        ([(0, 1, 3), (1, 3, 2), (3, 4, 1)], [0], "Compare only with the cells that you kept."),
        ([(0, 0, 3), (2, 2, 2), (0, 1, 1)], [0, 1, 2], "Compare with every cell that you kept."),
    ]
    for cells, kept, hint in cases:
        mistakes = {hint: [cells[k] for k in kept]}
        compare(read_only(answer)(cells), flat(cells), f"flatten({cells})", mistakes)


def relevance_loss(answer: Any) -> None:
    logits, is_relevant = 3 * torch.randn(3, 4, 4), torch.tensor([True, False, False])

    def loss(cells: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.binary_cross_entropy_with_logits(cells, is_relevant.float())

    mistakes = {
        "Take the mean, and not the sum.": 3 * loss(logits[:, 0, 0]),
        "That loss takes logits, and applies the sigmoid itself.": loss(logits[:, 0, 0].sigmoid()),
        "A relevant query should get a high logit.": loss(-logits[:, 0, 0]),
    }
    compare(
        read_only(answer)(logits, is_relevant), loss(logits[:, 0, 0]), "relevance_loss", mistakes
    )
    got = answer(logits.requires_grad_(), is_relevant)
    expect(getattr(got, "requires_grad", False), "Stay in tensors, or there is no gradient.")


EXERCISES = {c.__name__: c for c in (as_readings, read_cells, flatten, relevance_loss)}
