"""Lesson 07."""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn

from spanbert_lite.course.checks.primer import expect_plain_losses, toy_batches
from spanbert_lite.course.exercises import (
    FiniteGenerator,
    compare,
    expect,
    expect_repeatable,
    read_only,
    same,
)
from spanbert_lite.course.vocabulary import Vocabulary
from spanbert_lite.training.schedule import rate_factor

_BLOCKS = [np.arange(10, 16), np.arange(20, 45), np.arange(50, 53)]
_SPANS = {6: [(0, 0), (2, 3)], 25: [(1, 22), (24, 24)], 3: [(2, 2)]}  # by the block's length
_VOCABULARY = Vocabulary(2, 3, 1, 4, np.eye(60)[7], lambda ids: ids % 2 == 0)


def _sampler(word_starts: Any, rng: Any = None) -> list[tuple[int, int]]:
    is_right = getattr(word_starts, "dtype", None) == np.bool_ and len(word_starts) in _SPANS
    expect(is_right, "Give the sampler vocabulary.word_starts(ids), without [CLS] and [SEP].")
    return list(_SPANS[len(word_starts)])


def list_targets(answer: Any) -> None:
    for b, n, spans in [
        (0, 6, [(2, 3)]),
        (2, 6, [(0, 0), (2, 2), (4, 5)]),
        (1, 25, [(1, 22)]),
        (0, 4, []),
        (0, 4, [(1, 2)]),
    ]:
        result = read_only(answer)(b, spans, n)
        is_pair = isinstance(result, tuple) and [type(part) for part in result] == [list, list]
        expect(is_pair, "Return two lists.")
        every = [(b, i + 1, s + 1, e + 1) for s, e in spans for i in range(s, e + 1)]
        call = f"For b = {b}, n = {n} and the spans {spans},"
        mistakes: dict[str, Any] = {
            "[CLS] stands in front, so add 1 to every position.": [
                (b, i - 1) for b, i, _, _ in every
            ],
            "e is inclusive.": [(b, i) for b, i, _, e in every if i < e],
        }
        compare(result[0], [row[:2] for row in every], f"{call} MLM's list", mistakes)
        bounded = [(b, i, s, e) for b, i, s, e in every if s > 1 and e < n]
        wanted = [(b, i, s, e) for b, i, s, e in bounded if i - s < 20]
        mistakes = {
            "The head has only 20 offsets, from 0 to 19.": bounded,
            "Leave out a span at either end of the block.": every,
            "Add 1 to s and e too.": [(b, i, s - 1, e - 1) for b, i, s, e in wanted],
        }
        compare(result[1], wanted, f"{call} SBO's list", mistakes)


def collate(answer: Any) -> None:
    blocks, changed = [block.copy() for block in _BLOCKS], set[Any]()
    framed = [[2, *block, 3] + [1] * (25 - len(block)) for block in _BLOCKS]
    mlm = [
        (b, i + 1)
        for b, block in enumerate(_BLOCKS)
        for s, e in _SPANS[len(block)]
        for i in range(s, e + 1)
    ]
    sbo = [(0, 3, 3, 4), (0, 4, 3, 4), *((1, i, 2, 23) for i in range(2, 22))]
    for seed in range(20):
        rng, calls = FiniteGenerator(seed), list[Any]()

        def sampler(word_starts: Any, given: Any, calls: list[Any] = calls) -> Any:
            calls.append(given)
            return _sampler(word_starts)

        batch = answer(blocks, sampler, _VOCABULARY, rng)
        expect(len(calls) == 3, "Call the argument `sampler` once for each block.")
        expect(all(given is rng for given in calls), "Use the argument `rng`, and not a new one.")
        names = {"inputs", "mask", "originals", "mlm_targets", "sbo_targets"}
        expect(
            isinstance(batch, dict) and batch.keys() == names, f"Return a dict of {sorted(names)}."
        )
        for name, tensor in batch.items():
            kind = torch.bool if name == "mask" else torch.long
            expect(getattr(tensor, "dtype", None) == kind, f"{name} must be a tensor of {kind}.")
        expect(same(blocks, _BLOCKS), "It changed a block. The next epoch would see the masks.")
        hint = "Each row is [CLS], the block, [SEP], and then [PAD] up to the longest row."
        expect(same(batch["originals"], framed), f"originals is wrong. {hint}")
        expect(batch["inputs"].shape == (3, 27), f"inputs has the wrong shape. {hint}")
        is_real = batch["originals"] != 1
        expect(
            batch["mask"].equal(is_real), "mask is False at [PAD], and True at all other tokens."
        )
        compare(batch["mlm_targets"], mlm, "mlm_targets")
        at_the_end = any(row[:2] in ([1, 25], [2, 3]) for row in batch["sbo_targets"].tolist())
        expect(not at_the_end, "A span at a block's end is an SBO target. n is len(ids), unpadded.")
        compare(batch["sbo_targets"], sbo, "sbo_targets")
        differing = (batch["inputs"] != batch["originals"]).nonzero().tolist()
        changed.update(map(tuple, differing))
    expect(changed, "The inputs are never masked. Build them from my.corrupt.")
    expect(
        changed == set(mlm), "The masks are not at the targets. Corrupt a block before framing it."
    )
    empty = answer(blocks[2:], _sampler, _VOCABULARY, FiniteGenerator(0))["sbo_targets"]
    expect(
        empty.shape == (0, 4), "With no SBO targets, the shape must be (0, 4). Use .view(-1, 4)."
    )
    expect(empty.dtype == torch.long, "An empty list becomes floats. Add dtype=torch.long.")
    expect_repeatable(lambda rng: answer(blocks, _sampler, _VOCABULARY, rng)["inputs"])


def rate_schedule(answer: Any) -> None:
    for spent, warmup in [
        (0.05, 0.2),
        (0.6, 0.2),
        (0.2, 0.2),
        (0, 0.1),
        (1, 0.1),
        (0.25, 0),
        (0, 0),
    ]:
        mistakes = {
            "It should reach 1 at the end of the warm-up, so divide by `warmup`.": spent,
            "The decay runs over what is left after the warm-up: 1 - warmup.": 1 - spent,
            "After the warm-up the rate falls.": 1,
        }
        wanted = rate_factor(spent, warmup)
        compare(answer(spent, warmup), wanted, f"rate_schedule({spent}, {warmup})", mistakes)


class _Model(nn.Linear):
    def forward(self, x: Any, y: Any) -> Any:  # type: ignore[override]
        return (super().forward(x) - y).square().mean()


class _Stream:
    """Like a progress bar: it has a length, and can be read once from start to end."""

    def __init__(self, batches: list[Any]):
        self.length, self.batches = len(batches), iter(batches)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Any:
        return self.batches


def trained_by_schedule(
    model: Any, losses: list[Any], peak: float, warmup: float, wrong: str = ""
) -> Any:
    """The weight of a copy of the model, after an update for each function in `losses`."""
    model = copy.deepcopy(model)
    optimizer = torch.optim.AdamW(model.parameters())
    for step, loss_of in enumerate(losses):
        share = rate_factor((step + 0.5 * (wrong != "middle")) / len(losses), warmup)
        rate = {"schedule": peak, "peak": share}.get(wrong, peak * share)
        optimizer.param_groups[0]["lr"] = rate
        if wrong != "clear":
            optimizer.zero_grad()
        loss_of(model).backward()
        if wrong != "clip":
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return model.weight


LOOP_HINTS = {
    "clear": "The gradients pile up. Call zero_grad in each step.",
    "clip": "Clip the gradients to a norm of 1, between backward and step.",
    "schedule": "The learning rate never changes. Set it in each step.",
    "peak": "Multiply the schedule's share by peak_rate.",
    "middle": "Use the middle of the step, step + 0.5, so that the first rate is not 0.",
}


def expect_weight(got: Any, wanted: Any, mistakes: dict[str, Any]) -> None:
    general = (
        "Create torch.optim.AdamW(model.parameters()) once, before all loops. Then compare each "
        "step with the exercise: the learning rate, zero_grad, backward, clipping, and step."
    )
    hint = next((hint for hint, weight in mistakes.items() if same(got, weight)), general)
    expect(same(got, wanted), f"It trained a small model to other weights than it should. {hint}")


def pretrain(answer: Any) -> None:
    model, batches = _Model(3, 1), toy_batches(30)
    steps = [lambda m, batch=batch: m(**batch) for batch in batches]
    wanted = trained_by_schedule(model, steps, 0.2, 0.06)
    mistakes = {
        hint: trained_by_schedule(model, steps, 0.2, 0.06, key) for key, hint in LOOP_HINTS.items()
    }
    mistakes["The weights did not move. Call backward, and then step."] = model.weight.clone()
    first = model(**batches[0])
    losses = answer(model, _Stream(batches), 0.2)
    expect_plain_losses(losses, 30)
    compare(losses[0], first, "The first loss")
    expect_weight(model.weight, wanted, mistakes)


EXERCISES = {c.__name__: c for c in (list_targets, collate, rate_schedule, pretrain)}
