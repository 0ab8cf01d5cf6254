"""Lesson 08."""

from typing import Any

import torch

from spanbert_lite.course.checks.mlm import mlm_logits, mlm_shapes
from spanbert_lite.course.checks.modules import (
    KnownEncoder,
    expect_output,
    known_encoder_shapes,
    linear,
    linear_shapes,
    randomised,
)
from spanbert_lite.course.exercises import compare, expect, read_only
from spanbert_lite.course.mine import my


def shortcut_share(answer: Any) -> None:
    names = [(1, 3), (6, 8), (11, 13)]
    cases: list[tuple[set[int], float, dict[str, Any]]] = [
        (
            {2, 6, 7, 8},
            1 / 4,
            {
                "Count hidden words, and not names.": 1 / 2,
                "That is the share with no shortcut.": 3 / 4,
            },
        ),
        ({0, 4, 11}, 1.0, {"Count only the hidden words that are in a name.": 1 / 3}),
        ({6, 7}, 1.0, {"Both ends are inclusive, so word 8 is visible.": 0.0}),
        ({1, 2, 3, 12, 13}, 2 / 5, {}),
        ({0, 1, 2, 4, 6, 7, 8, 10}, 2 / 5, {}),
    ]
    for hidden, wanted, mistakes in cases:
        call = f"With the names {names} and the hidden positions {sorted(hidden)}, it"
        compare(read_only(answer)(hidden, names), wanted, call, mistakes)
    call = "With the names [(0, 0), (2, 6)] and the hidden positions [0, 2, 3, 4], it"
    compare(answer({0, 2, 3, 4}, [(0, 0), (2, 6)]), 3 / 4, call)


def fill_masks(answer: Any) -> None:
    model: Any = torch.nn.ModuleDict({"encoder": KnownEncoder(30, 8), "mlm": my.MlmHead(8, 30)})
    weights = randomised(model["mlm"], mlm_shapes(8, 30), "H = 8")
    ids = torch.tensor([[2, 9, 4, 4, 4, 3], [2, 4, 17, 25, 4, 3]])
    states = model["encoder"](ids, torch.ones_like(ids, dtype=torch.bool))
    best = mlm_logits(weights, states, model["encoder"].embeddings["words"].weight).argmax(-1)
    mistakes = {
        "Keep the tokens that are not masks as they are.": best,
        "Return the whole rows, and not only the guesses.": best[ids == 4],
        "Nothing was filled in.": ids,
    }
    got = read_only(lambda given: answer(model, given, 4))(ids)
    compare(got, best.where(ids == 4, ids), "For two rows of 6 tokens, it", mistakes)
    expect(getattr(got, "dtype", None) == torch.long, "Return a tensor of token ids.")


def Probe(answer: Any) -> None:
    ids = torch.tensor([[2, 9, 5, 7, 3], [2, 6, 8, 10, 3], [2, 5, 5, 6, 3]])
    for position in (3, 0):
        module = answer(encoder := KnownEncoder(11, 8), 8, 5, position)
        shapes = known_encoder_shapes(11, 8) | linear_shapes("head", 8, 5)
        weights = randomised(module, shapes, "H = 8 and 5 classes")
        logits = linear(weights, "head", encoder(ids, torch.ones_like(ids, dtype=torch.bool)))
        mistakes = {
            "Read the hidden state at `position`, and not at [CLS].": logits[:, 0],
            "Read only the hidden state at `position`.": logits,
        }
        expect_output(
            module, module(ids), logits[:, position], mistakes, unused=known_encoder_shapes(11, 8)
        )
        is_frozen = all(parameter.grad is None for parameter in encoder.parameters())
        expect(is_frozen, "A gradient reaches the encoder. Run it under torch.no_grad().")
        is_usable = all(parameter.requires_grad for parameter in encoder.parameters())
        expect(is_usable, "It switched off the encoder's training for good. Use torch.no_grad().")


EXERCISES = {check.__name__: check for check in (shortcut_share, fill_masks, Probe)}
