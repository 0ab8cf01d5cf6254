"""Lesson 27."""

from typing import Any

import torch

from spanbert_lite.course.exercises import compare, read_only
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
        "A span of one piece has s = e.": [cell for cell in wanted if cell[0] < cell[1]],
        "Put the best first.": wanted[::-1],
        "Sort by logit, the best first.": sorted(wanted),
        "A probability of 0.5 is a logit of 0.": wanted[:-1],
        "Keep only what is above 0.": [*wanted, (0, 2, 0.0)],
        "Here (0, 0) is the first piece, and a span like any other.": wanted[:2] + wanted[3:],
    }
    compare(read_only(answer)(logits), wanted, f"read_cells({logits.tolist()})", mistakes)


def flat(cells: list[Cell]) -> list[Cell]:
    return [(s, end - 1, x) for s, end, x in without_overlaps((s, e + 1, x) for s, e, x in cells)]


def flatten(answer: Any) -> None:
    cases: list[tuple[list[Cell], str]] = [
        ([(0, 1, 3), (1, 2, 2)], "Ends are inclusive, so these two share piece 1."),
        ([(2, 2, 3), (0, 4, 2)], "A span also overlaps one that lies inside it."),
        ([(0, 1, 3), (1, 3, 2), (3, 4, 1)], "Compare only with the cells that you kept."),
        ([(0, 0, 3), (2, 2, 2), (0, 1, 1)], "Compare with every cell that you kept."),
    ]
    for cells, hint in cases:
        got = read_only(answer)(cells)
        compare(got, flat(cells), f"flatten({cells})", {hint: got} if got is not None else {})


def winner(matrices: torch.Tensor, first: int) -> tuple[int, int, int]:
    label = int(matrices[:, 0, 0].argmax())
    cells = [(s, e) for e in range(first, matrices.shape[1]) for s in range(first, e + 1)]
    return label, *max(cells, key=lambda cell: float(matrices[label][cell]))


def label_and_rationale(answer: Any) -> None:
    matrices = torch.full((2, 5, 5), -9.0)
    cells = {(0, 0, 0): -2, (1, 0, 0): -1, (0, 2, 2): 8, (1, 1, 3): 5, (1, 4, 2): 4, (1, 3, 4): -3}
    for cell, logit in cells.items():
        matrices[cell] = logit
    mistakes = {
        "The label comes from cell (0, 0) alone.": (0, 2, 2),
        "The rationale comes from the winning label's matrix.": (1, 2, 2),
        "The rationale lies in the context, from `first` on.": (1, 1, 3),
        "A span cannot end before it starts.": (1, 4, 2),
        "Give positions in the whole input.": (1, 1, 2),
        "`triu` writes zeros, which beat negative logits.": (1, 3, 2),
    }
    got = read_only(answer)(matrices, 2)
    compare(got, winner(matrices, 2), "label_and_rationale(matrices, 2)", mistakes)
    matrices[1, 2, 2] = 1
    got = read_only(answer)(matrices, 2)
    compare(got, (1, 2, 2), "label_and_rationale(matrices, 2)", {"A span may be one piece.": got})


EXERCISES = {c.__name__: c for c in (as_readings, read_cells, flatten, label_and_rationale)}
READY_MADE = {
    "as_readings": asked,
    "read_cells": above_zero,
    "flatten": flat,
    "label_and_rationale": winner,
}
