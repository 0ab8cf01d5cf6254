"""Lesson 23."""

from collections import Counter
from typing import Any

import numpy as np
import torch

from spanbert_lite.course.exercises import (
    FiniteGenerator,
    compare,
    expect,
    expect_repeatable,
    read_only,
)
from spanbert_lite.heads import copy
from spanbert_lite.masking.mentions import sample_mentions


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


def mentions_of(groups: dict[str, list[int]], budget: int, rng: Any) -> dict[int, list[int]]:
    chosen = sample_mentions([[(i, i) for i in group] for group in groups.values()], budget, rng)
    return {span[0]: [s for s, _ in referents] for span, referents in chosen}


def choose_mentions(answer: Any) -> None:
    groups, hidden = {"sea": [0, 4, 9], "fog": [2, 6], "gull": [3, 7]}, Counter[int]()
    for seed, budget in enumerate([1, 2, 5] * 60 + [0]):
        got = read_only(lambda g, b, s=seed: answer(g, b, FiniteGenerator(s)))(groups, budget)
        expect(isinstance(got, dict), "Return a dict, from each hidden position to its referents.")
        own = [next(word for word, group in groups.items() if i in group) for i in got]
        expect(len({*own}) == len(own), "Hide only one occurrence of each noun.")
        expect(len(got) == min(budget, 3), f"A budget of {budget} hid {len(got)} of three nouns.")
        for word, (i, referents) in zip(own, got.items(), strict=True):
            expect(i not in referents, "A mention is not its own referent.")
            expect(sorted([i, *referents]) == groups[word], "Every other occurrence is a referent.")
        hidden.update(list(got) if budget == 1 else [])
    every = all(any(hidden[i] for i in group) for group in groups.values())
    expect(every, "With a budget of 1, some noun is never hidden. Visit them in random order.")
    expect(len(hidden) > 5, "Some occurrences are never hidden. Choose among them at random.")
    expect_repeatable(lambda rng: answer({k: list(g) for k, g in groups.items()}, 2, rng))


def log_probs(h: torch.Tensor, v: torch.Tensor, i: int) -> torch.Tensor:
    return ((v * h) @ h[i]).log_softmax(0)


def copy_log_probs(answer: Any) -> None:
    h, v = torch.tensor([[1.0, 2.0], [0.5, -1.0], [2.0, 0.0]]), torch.tensor([0.5, -0.25])
    mistakes = {
        "Those are the scores. Take their log_softmax.": (v * h) @ h[1],
        "Those are probabilities. Return their logarithms.": log_probs(h, v, 1).exp(),
        "Weigh each dimension by v.": log_probs(h, torch.ones(2), 1),
        "Use v once, not on both sides.": log_probs(h, v * v, 1),
    }
    call = f"copy_log_probs({h.tolist()}, {v.tolist()}, 1)"
    compare(read_only(answer)(h, v, 1), log_probs(h, v, 1), call, mistakes)


def mention_loss(log_p: torch.Tensor, referents: list[int]) -> torch.Tensor:
    return copy.copy_loss(log_p, torch.zeros(len(log_p)).index_fill(0, torch.tensor(referents), 1))


def copy_loss(answer: Any) -> None:
    for scores in ([1.0, 0.0, 2.0, -1.0], [0.0, 300.0, 1.0, 0.0]):
        log_p = torch.tensor(scores).log_softmax(0)
        chosen, got = log_p[[0, 2]], read_only(answer)(log_p, [0, 2])
        mistakes = {
            "Add the probabilities, not their logarithms: any one will do.": -chosen.sum(),
            "Add up all the referents, not the best alone.": -chosen.max(),
            "The loss is minus the logarithm.": chosen.logsumexp(0),
            "A tiny probability rounded to 0. Use `logsumexp`.": torch.inf,
        }
        call = f"copy_loss, for the scores {scores} and the referents [0, 2],"
        compare(got, mention_loss(log_p, [0, 2]), call, mistakes)


EXERCISES = {c.__name__: c for c in (repeated_nouns, choose_mentions, copy_log_probs, copy_loss)}
READY_MADE = {
    "repeated_nouns": nouns_twice,
    "choose_mentions": mentions_of,
    "copy_log_probs": log_probs,
    "copy_loss": mention_loss,
}
