"""Checks on sequence tagging: BIO tags and entities (lesson 11), and the CRF (lesson 12).

An entity is (s, e, type), where s and e count words and e is inclusive. The right results for
the CRF come from trying every path, so they share no step with the learner's algorithms.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any

import torch
from torch import Tensor

from spanbert_lite.course.checks.common import (
    Mistakes,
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
from spanbert_lite.heads.crf import B, I, O

_TRANSPOSED = "transitions[a, b] is the move from a to b."


def check_spans_to_tags(answer: Any) -> None:
    mistakes = {
        "e is inclusive.": ["O", "B-LOC", "I-LOC", "O", "O"],
        "The first word gets B.": ["O", "I-LOC", "I-LOC", "I-LOC", "O"],
    }
    expect_result(answer, [[(1, 3, "LOC")], 5], ["O", "B-LOC", "I-LOC", "I-LOC", "O"], mistakes)
    neighbours = [(0, 0, "PER"), (1, 2, "PER"), (4, 4, "ORG")]
    expect_result(answer, [neighbours, 5], ["B-PER", "B-PER", "I-PER", "O", "B-ORG"], {})
    expect_result(answer, [[], 2], ["O", "O"], {})


def check_tags_to_spans(answer: Any) -> None:
    stray = "An I that cannot continue an entity begins one."
    cases: dict[str, tuple[Any, Mistakes]] = {
        "O B-LOC I-LOC I-LOC O": ([(1, 3, "LOC")], {"e is inclusive.": [(1, 4, "LOC")]}),
        "O B-PER I-PER": ([(1, 2, "PER")], {"The last entity is lost.": []}),
        "B-PER B-PER": (
            [(0, 0, "PER"), (1, 1, "PER")],
            {"A B always begins a new entity.": [(0, 1, "PER")]},
        ),
        "I-PER I-PER O": ([(0, 1, "PER")], {stray: []}),
        "B-PER I-LOC": (
            [(0, 0, "PER"), (1, 1, "LOC")],
            {
                "An I continues only its own type.": [(0, 1, "PER")],
                "An I can continue only its own type.": [(0, 1, "LOC")],
                stray: [(0, 0, "PER")],
            },
        ),
        "B-PER O I-PER": (
            [(0, 0, "PER"), (2, 2, "PER")],
            {"An O ends the entity before it.": [(0, 2, "PER")]},
        ),
        "B-GENE-X I-GENE-X": (
            [(0, 1, "GENE-X")],
            {"The type is all that follows the first hyphen.": [(0, 1, "GENE")]},
        ),
        "I-PER O B-LOC I-LOC B-PER": ([(0, 0, "PER"), (2, 3, "LOC"), (4, 4, "PER")], {}),
        "O O": ([], {}),
    }
    for tags, (wanted, mistakes) in cases.items():
        got = expect_result(answer, [tags.split()], wanted, mistakes)
        expect(all(isinstance(span, tuple) for span in got), "Each span must be a tuple.")


def check_first_tokens(answer: Any) -> None:
    cases = [([None, 0, 1, 1, 1, 2, 2, None], [1, 2, 5], [1, 4, 6]), ([None, 0, 0, None], [1], [2])]
    for word_ids, wanted, lasts in cases:
        mistakes = {
            "Those are the last tokens of the words.": lasts,
            "Positions count [CLS] too.": [t - 1 for t in wanted],
            "The word id 0 counts as false. Test for None with `is not None`.": wanted[1:],
            "[SEP] is not a word.": [*wanted, len(word_ids) - 1],
            "[CLS] and [SEP] are not words.": [0, *wanted, len(word_ids) - 1],
        }
        expect_whole_numbers(expect_result(answer, [word_ids], wanted, mistakes))


def check_Tagger(answer: Any) -> None:
    module = answer(encoder := ToyEncoder(11, 8), 8, 5)
    shapes = encoder.shapes | linear_shapes("head", 8, 5)
    weights = set_random_weights(module, shapes, "H = 8 and K = 5")
    ids = torch.tensor([[2, 9, 6, 7, 8, 3], [2, 5, 10, 7, 3, 0]])
    firsts = torch.tensor([[1, 2, 4], [1, 3, 0]])
    logits = weights.linear("head", encoder(ids, ids > 0))
    mistakes = {
        "That has a row for each token. Keep only the words' first tokens.": logits,
        "Each sentence has its own row of firsts.": logits[:, firsts[0]],
        "That takes every sentence's positions from every sentence.": logits[:, firsts],
    }
    wanted = torch.stack([logits[0, firsts[0]], logits[1, firsts[1]]])
    expect_output(module, module(ids, ids > 0, firsts), wanted, mistakes)


def check_entity_f1(answer: Any) -> None:
    a, b, c = (0, 1, "PER"), (3, 3, "LOC"), (5, 6, "ORG")
    other_scores = {
        "That is the precision.": 1,
        "That is the recall.": 1 / 3,
        "F1 is the harmonic mean, not the plain one.": 2 / 3,
        "Give a share from 0 to 1.": 50,
    }
    macro_average = {"Add up the counts of all sentences, and then take one F1.": 1 / 2}
    cases: list[tuple[Any, Any, float, Mistakes]] = [
        ([[a, b, c]], [[a]], 1 / 2, other_scores),
        ([[a], [b]], [[b], [b]], 1 / 2, {"Compare each sentence with its own gold spans.": 2 / 3}),
        ([[a, b, c], [a]], [[a, b, c], [b]], 3 / 4, macro_average),
        ([[a]], [[(0, 1, "LOC")]], 0, {"The type must be right too.": 1}),
        ([[a]], [[]], 0, {}),
        ([[]], [[]], 0, {}),
    ]
    for gold, predicted, wanted, mistakes in cases:
        expect_result(answer, [gold, predicted], wanted, mistakes)


def check_allowed_moves(answer: Any) -> None:
    two_types = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    for tags in (two_types, ["I-GENE-X", "O", "B-GENE-X", "B-GENE"]):
        result, K = read_only(answer)(tags), len(tags)
        expect(isinstance(result, tuple) and len(result) == 2, "Return two tensors.")
        for tensor, shape in zip(result, [(K,), (K, K)], strict=True):
            is_boolean = isinstance(tensor, Tensor) and tensor.dtype == torch.bool
            hint = "Return a tensor of K booleans, and one of K × K booleans."
            expect(is_boolean and tensor.shape == shape, hint)
        first, moves = result
        for b, tag in enumerate(tags):
            may = not tag.startswith("I-")
            expect(first[b] == may, f"A sentence may {'' if may else 'not '}begin with {tag}.")
            for a, before in enumerate(tags):
                may = not tag.startswith("I-") or before[2:] == tag[2:]
                hint = f"{tag} may {'' if may else 'not '}follow {before}, so [{a}, {b}] is {may}."
                expect(moves[a, b] == may, hint)


def _chains() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield random emissions (W, K), start (K,) and transitions (K, K), for W words and K tags."""
    for W, K in [(4, 3), (5, 3), (1, 3), (3, 5), (5, 3), (4, 3), (2, 4)]:
        emissions, start, moves = (torch.randn(shape) for shape in [(W, K), (K,), (K, K)])
        start[I] = moves[O, I] = -10_000
        yield emissions, start, moves


def _expect_gradients(loss_of: Any) -> None:
    chain = [tensor.requires_grad_() for tensor in next(_chains())]
    result = loss_of(*chain)
    expect_gradient(result)
    result.backward()
    reaches_all = all(tensor.grad is not None and tensor.grad.isfinite().all() for tensor in chain)
    expect(reaches_all, "The gradient must reach emissions, start and transitions.")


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


def check_path_score(answer: Any) -> None:
    for emissions, start, moves in _chains():
        tags = [B, I, O, B, B][: len(emissions)]
        wanted = _path_score(emissions, start, moves, tags)
        without_moves = _path_score(emissions, start, 0 * moves, tags)
        mistakes = {
            "Add the start score of the first tag.": wanted - start[B],
            _TRANSPOSED: _path_score(emissions, start, moves.T, tags),
            "The first word has an emission too.": wanted - emissions[0, B],
            "Add a transition for each pair of neighbours.": without_moves,
        }
        got = read_only(answer)(emissions, start, moves, tags)
        compare(got, wanted, f"The path {tags}", mistakes)
    _expect_gradients(lambda *chain: answer(*chain, [B, I, O, B]))


def check_log_partition(answer: Any) -> None:
    for emissions, start, moves in _chains():
        scores = _every_score(emissions, start, moves)
        alpha = start + emissions[0]  # the forward algorithm, but summed over the wrong axis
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


def check_viterbi(answer: Any) -> None:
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
