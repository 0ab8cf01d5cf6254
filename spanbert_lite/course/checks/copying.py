"""Lesson 23."""

from collections import Counter
from typing import Any

import numpy as np
import torch

from spanbert_lite.course.checks.modules import (
    expect_output,
    randomised,
)
from spanbert_lite.course.exercises import (
    FiniteGenerator,
    compare,
    expect,
    expect_repeatable,
    read_only,
    same,
)
from spanbert_lite.heads import copy


def _grouped(words: list[str], is_noun: list[bool], least: int) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for i in np.flatnonzero(is_noun).tolist():
        groups.setdefault(words[i], []).append(i)
    return {word: group for word, group in groups.items() if len(group) >= least}


def nouns_twice(words: list[str], is_noun: list[bool]) -> dict[str, list[int]]:
    return _grouped([word.lower() for word in words], is_noun, least=2)


def repeated_nouns(answer: Any) -> None:
    for marked in (
        "sea* and sea* and fog*",
        "Gulls* eat , gulls* fly",
        "light* we light a light*",
        "sea* , sea* , sea*",
    ):
        words, is_noun = marked.replace("*", "").split(), ["*" in w for w in marked.split()]
        lower = [word.lower() for word in words]
        mistakes = {
            "Leave out a noun that occurs once.": _grouped(lower, is_noun, 1),
            "Compare the words in lower case.": _grouped(words, is_noun, 2),
            "A noun may occur more than twice.": {
                w: g for w, g in nouns_twice(words, is_noun).items() if len(g) == 2
            },
            "Only count a word where it is a noun.": _grouped(lower, [True] * len(words), 2),
        }
        call, got = f"repeated_nouns({words}, {is_noun})", read_only(answer)(words, is_noun)
        compare(got, nouns_twice(words, is_noun), call, mistakes)


def choose_mentions(answer: Any) -> None:
    groups, hidden = {"sea": [0, 4, 9], "fog": [2, 6], "gull": [3, 7]}, Counter[int]()
    for seed, budget in enumerate([1, 2, 5] * 60 + [0]):
        got = read_only(lambda g, b, s=seed: answer(g, b, FiniteGenerator(s)))(groups, budget)
        expect(isinstance(got, dict), "Return a dict, from each hidden position to its referents.")
        own = [next(word for word, group in groups.items() if i in group) for i in got]
        expect(len({*own}) == len(own), "Hide only one occurrence of each noun.")
        expect(len(got) == min(budget, 3), f"A budget of {budget} hid {len(got)} of three nouns.")
        for word, (i, referents) in zip(own, got.items(), strict=True):
            expect(isinstance(referents, list), "Each mention's referents must be a list.")
            expect(i not in referents, "A mention is not its own referent.")
            expect(sorted([i, *referents]) == groups[word], "Every other occurrence is a referent.")
        hidden.update(list(got) if budget == 1 else [])
    every = all(any(hidden[i] for i in group) for group in groups.values())
    expect(every, "With a budget of 1, some noun is never hidden. Visit them in random order.")
    expect(len(hidden) > 5, "Some occurrences are never hidden. Choose among them at random.")
    expect_repeatable(lambda rng: answer({k: list(g) for k, g in groups.items()}, 2, rng))


def copy_head(answer: Any) -> None:
    module = answer(4)
    starts_right = same(getattr(module, "v", [0.25] * 4), [0.25] * 4)
    v = randomised(module, {"v": (4,)}, "a hidden size of 4")["v"]
    expect(starts_right, "Each entry of v must start at 1 / hidden_size.")
    h, mask = torch.randn(2, 3, 4), torch.tensor([[True, True, True], [True, True, False]])

    def scores(v: Any, hidden: torch.Tensor = ~mask[:, None]) -> torch.Tensor:
        return ((v * h) @ h.mT).masked_fill(hidden, -10_000)

    mistakes = {
        "Those are the scores. Take their log_softmax.": scores(v),
        "Those are probabilities. Return their logarithms.": scores(v).softmax(2),
        "The softmax is over j, the last axis.": scores(v).log_softmax(1),
        "Weigh each dimension by v.": scores(1).log_softmax(2),
        "Use v once, and not on both sides.": scores(v * v).log_softmax(2),
        "Padding cannot be copied.": ((v * h) @ h.mT).log_softmax(2),
        "Hide the columns of padding, and not its rows.": scores(v, ~mask[..., None]).log_softmax(
            2
        ),
    }
    got = module(h, mask)
    expect(isinstance(got, torch.Tensor), "forward must return a tensor. Is a `return` missing?")
    limited = {text: value.clamp(min=-50) for text, value in mistakes.items()}  # -inf is fine too
    expect_output(module, got.clamp(min=-50), scores(v).log_softmax(2).clamp(min=-50), limited)
    is_safe = module(30 * h, mask)[0].isfinite().all()
    expect(is_safe, "A tiny probability rounded to 0 before its logarithm. Use `log_softmax`.")


def copy_loss(answer: Any) -> None:
    is_referent = torch.tensor([[True, False, True, False], [False, False, False, True]])
    for first in ([1.0, 0.0, 2.0, -1.0], [0.0, 300.0, 1.0, 0.0]):
        log_p = torch.tensor([first, [0.5, 0.0, 1.0, 2.0]]).log_softmax(1)
        each = copy.copy_loss(log_p, is_referent)
        mistakes = {
            "Add the probabilities, not their logarithms: any one will do.": (
                -log_p[is_referent].sum() / 2
            ),
            "The loss is minus the logarithm.": -each.mean(),
            "Take the mean over the mentions.": each.sum(),
            "A log-probability of 0 is a probability of 1. Fill the others with -10,000.": (
                -(log_p * is_referent).logsumexp(1).mean()
            ),
            "A tiny probability rounded to 0. Use `logsumexp`.": torch.inf,
        }
        compare(read_only(answer)(log_p, is_referent), each.mean(), "copy_loss", mistakes)
    got = answer(log_p.requires_grad_(), is_referent)
    expect(getattr(got, "requires_grad", False), "Return a tensor: training needs its gradient.")


EXERCISES = {
    "repeated_nouns": repeated_nouns,
    "choose_mentions": choose_mentions,
    "CopyHead": copy_head,
    "copy_loss": copy_loss,
}
