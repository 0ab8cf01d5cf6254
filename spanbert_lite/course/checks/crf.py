"""Lesson 10. The ready-made answers try every path, so they share no step with the learner's."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any

import torch
from torch import Tensor

from spanbert_lite.course.exercises import compare, expect, read_only
from spanbert_lite.heads.crf import B, I, O


def _chains() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Emissions (T, 3), start (3,) and transitions (3, 3)."""
    generator = torch.Generator().manual_seed(0)
    for T in (4, 5, 1, 3, 5, 4, 5):
        emissions, start, moves = (
            torch.randn(shape, generator=generator) for shape in [(T, 3), (3,), (3, 3)]
        )
        start[I] = moves[O, I] = -torch.inf
        yield emissions, start, moves


def _path_score(emissions: Tensor, start: Tensor, moves: Tensor, tags: Sequence[int]) -> Tensor:
    emitted = emissions[range(len(tags)), list(tags)].sum()
    return start[tags[0]] + emitted + sum(moves[a, b] for a, b in pairwise(tags))


def _every_score(emissions: Tensor, start: Tensor, moves: Tensor) -> Tensor:
    paths = product(range(3), repeat=len(emissions))
    return torch.stack([_path_score(emissions, start, moves, path) for path in paths])


def _log_partition(emissions: Tensor, start: Tensor, moves: Tensor) -> Tensor:
    return _every_score(emissions, start, moves).logsumexp(0)


def _viterbi(emissions: Tensor, start: Tensor, moves: Tensor) -> list[int]:
    paths = list(product(range(3), repeat=len(emissions)))
    return list(paths[_every_score(emissions, start, moves).argmax()])


def _span_margins(gain_b: Tensor, gain_i: Tensor) -> Tensor:
    margins = torch.full((len(gain_b), len(gain_b)), -torch.inf)
    for s, e in torch.triu_indices(*margins.shape).T.tolist():
        margins[s, e] = gain_b[s] + gain_i[s + 1 : e + 1].sum()
    return margins


_TRANSPOSED = "transitions[a, b] is the move from a to b."


def path_score(answer: Any) -> None:
    for emissions, start, moves in _chains():
        tags = [B, I, O, B, B][: len(emissions)]
        wanted = _path_score(emissions, start, moves, tags)
        mistakes = {
            "Add the start score of the first tag.": wanted - start[B],
            _TRANSPOSED: _path_score(emissions, start, moves.T, tags),
            "The first piece has an emission too.": wanted - emissions[0, B],
            "Add a transition for each pair of neighbours.": _path_score(
                emissions, start, torch.zeros(3, 3), tags
            ),
        }
        got = read_only(answer)(emissions, start, moves, tags)
        compare(got, wanted, f"The path {tags}", mistakes)


def log_partition(answer: Any) -> None:
    for emissions, start, moves in _chains():
        scores = _every_score(emissions, start, moves)
        mistakes = {
            _TRANSPOSED + " Sum over a.": _log_partition(emissions, start, moves.T),
            "Begin with start + emissions[0].": _log_partition(emissions, torch.zeros(3), moves),
            "That is the best path alone. Use logsumexp, not max.": scores.max(),
            "Return log Z, not Z.": scores.exp().sum(),
        }
        call = f"A chain of {len(emissions)}"
        compare(read_only(answer)(emissions, start, moves), scores.logsumexp(0), call, mistakes)
    huge = answer(torch.full((3, 3), 200.0), torch.zeros(3), torch.zeros(3, 3))
    compare(huge, 603.2958, "A chain with large scores", {"exp overflows.": torch.inf})


def viterbi(answer: Any) -> None:
    for emissions, start, moves in _chains():
        wanted = _viterbi(emissions, start, moves)
        best = start + emissions[0]
        greedy, leaders = [int(best.argmax())], [int(best.argmax())]
        for row in emissions[1:]:
            best = (best[:, None] + moves).amax(0) + row
            leaders.append(int(best.argmax()))
            greedy.append(int((moves[greedy[-1]] + row).argmax()))
        mistakes = {
            "The pointers give the path backwards. Reverse it.": wanted[::-1],
            "That is greedy. Choose no tag until you reach the end.": greedy,
            "The leader at each step need not be on the best path. Keep pointers.": leaders,
            "Begin with start + emissions[0].": _viterbi(emissions, torch.zeros(3), moves),
            "That ignores the transitions.": emissions.argmax(1),
            _TRANSPOSED: _viterbi(emissions, start, moves.T),
        }
        got = read_only(answer)(emissions, start, moves)
        compare(got, wanted, f"A chain of {len(emissions)}", mistakes)


def span_margins(answer: Any) -> None:
    gain_b, gain_i = torch.tensor([1.0, 2, 0, 4]), torch.tensor([10.0, 200, -3000, 500])
    got, wanted = read_only(answer)(gain_b, gain_i), _span_margins(gain_b, gain_i)
    expect(isinstance(got, Tensor) and got.shape == (4, 4), "Return a tensor of shape (T, T).")
    for s, e in [(0, 2), (1, 1), (1, 3), *torch.triu_indices(4, 4).T.tolist()]:
        mistakes = {
            "Piece s is tagged B, so it gains no I.": wanted[s, e] + gain_i[s],
            "e is inclusive, so piece e is tagged I.": wanted[s, e] - gain_i[e],
            "Add the gain of B at s.": wanted[s, e] - gain_b[s],
            "The B is at s, the row, not at e.": wanted[s, e] - gain_b[s] + gain_b[e],
        }
        call = f"With gain_b = {gain_b.tolist()} and gain_i = {gain_i.tolist()}, [{s}, {e}]"
        compare(got[s, e], wanted[s, e], call, mistakes)
    expect(got.isneginf().equal(wanted.isneginf()), "Where e < s there is no span: put -inf.")


EXERCISES = {c.__name__: c for c in (path_score, log_partition, viterbi, span_margins)}
READY_MADE = {
    "path_score": _path_score,
    "log_partition": _log_partition,
    "viterbi": _viterbi,
    "span_margins": _span_margins,
}
