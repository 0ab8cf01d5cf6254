"""Lesson 12. The right answers come from trying every path, so they share no step with yours."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any

import torch
from torch import Tensor

from spanbert_lite.course.exercises import compare, expect, read_only
from spanbert_lite.heads.crf import B, I, O


def _chains() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Emissions (W, K), start (K,) and transitions (K, K)."""
    for W, K in [(4, 3), (5, 3), (1, 3), (3, 5), (5, 3), (4, 3), (2, 4)]:
        emissions, start, moves = (torch.randn(shape) for shape in [(W, K), (K,), (K, K)])
        start[I] = moves[O, I] = -10_000
        yield emissions, start, moves


def _expect_gradients(loss_of: Any) -> None:
    chain = [tensor.requires_grad_() for tensor in next(_chains())]
    result = loss_of(*chain)
    expect(getattr(result, "requires_grad", False), "Return a tensor, so that it has a gradient.")
    result.backward()
    is_whole = all(tensor.grad is not None and tensor.grad.isfinite().all() for tensor in chain)
    expect(is_whole, "The gradient must reach emissions, start and transitions.")


def _path_score(emissions: Tensor, start: Tensor, moves: Tensor, tags: Sequence[int]) -> Tensor:
    emitted = emissions[range(len(tags)), list(tags)].sum()
    return start[tags[0]] + emitted + sum(moves[a, b] for a, b in pairwise(tags))


def _every_score(emissions: Tensor, start: Tensor, moves: Tensor) -> Tensor:
    paths = product(range(len(start)), repeat=len(emissions))
    return torch.stack([_path_score(emissions, start, moves, path) for path in paths])


def _log_partition(emissions: Tensor, start: Tensor, moves: Tensor) -> Tensor:
    return _every_score(emissions, start, moves).logsumexp(0)


def _viterbi(emissions: Tensor, start: Tensor, moves: Tensor) -> list[int]:
    paths = list(product(range(len(start)), repeat=len(emissions)))
    return list(paths[_every_score(emissions, start, moves).argmax()])


_TRANSPOSED = "transitions[a, b] is the move from a to b."


def path_score(answer: Any) -> None:
    for emissions, start, moves in _chains():
        tags = [B, I, O, B, B][: len(emissions)]
        wanted = _path_score(emissions, start, moves, tags)
        mistakes = {
            "Add the start score of the first tag.": wanted - start[B],
            _TRANSPOSED: _path_score(emissions, start, moves.T, tags),
            "The first word has an emission too.": wanted - emissions[0, B],
            "Add a transition for each pair of neighbours.": _path_score(
                emissions, start, 0 * moves, tags
            ),
        }
        got = read_only(answer)(emissions, start, moves, tags)
        compare(got, wanted, f"The path {tags}", mistakes)
    _expect_gradients(lambda *chain: answer(*chain, [B, I, O, B]))


def log_partition(answer: Any) -> None:
    for emissions, start, moves in _chains():
        scores = _every_score(emissions, start, moves)
        alpha = start + emissions[0]
        for row in emissions[1:]:
            alpha = (alpha[:, None] + moves).logsumexp(1) + row
        mistakes = {
            "The logsumexp goes over the earlier tag a, which is axis 0.": alpha.logsumexp(0),
            _TRANSPOSED + " Sum over a.": _log_partition(emissions, start, moves.T),
            "Begin with start + emissions[0].": _log_partition(emissions, 0 * start, moves),
            "That is the best path alone. Use logsumexp, not max.": scores.max(),
            "Return log Z, not Z.": scores.exp().sum(),
        }
        call = f"For {len(emissions)} words, it"
        compare(read_only(answer)(emissions, start, moves), scores.logsumexp(0), call, mistakes)
    huge = answer(torch.full((3, 3), 200.0), torch.zeros(3), torch.zeros(3, 3))
    compare(huge, 603.2958, "With large scores, it", {"exp overflows.": torch.inf})
    _expect_gradients(answer)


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
            "Begin with start + emissions[0].": _viterbi(emissions, 0 * start, moves),
            "That ignores the transitions.": emissions.argmax(1),
            _TRANSPOSED: _viterbi(emissions, start, moves.T),
        }
        got = read_only(answer)(emissions, start, moves)
        compare(got, wanted, f"For {len(emissions)} words, it", mistakes)


def allowed_moves(answer: Any) -> None:
    for tags in (
        ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"],
        ["I-GENE-X", "O", "B-GENE-X", "B-GENE"],
    ):
        result = read_only(answer)(tags)
        expect(isinstance(result, tuple) and len(result) == 2, "Return two tensors.")
        K = len(tags)
        for tensor, shape in zip(result, [(K,), (K, K)], strict=True):
            is_right = isinstance(tensor, Tensor) and (tensor.dtype, tensor.shape) == (
                torch.bool,
                shape,
            )
            expect(is_right, "Return a tensor of K booleans, and one of K × K booleans.")
        first, moves = result
        for b, tag in enumerate(tags):
            may = not tag.startswith("I-")
            expect(first[b] == may, f"A sentence may {'' if may else 'not '}begin with {tag}.")
            for a, before in enumerate(tags):
                may = not tag.startswith("I-") or before[2:] == tag[2:]
                told = f"{tag} may {'' if may else 'not '}follow {before}, so [{a}, {b}] is {may}."
                expect(moves[a, b] == may, told)


EXERCISES = {c.__name__: c for c in (allowed_moves, path_score, log_partition, viterbi)}
