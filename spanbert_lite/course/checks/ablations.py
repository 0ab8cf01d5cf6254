"""Lesson 06."""

from typing import Any

import numpy as np
import torch
from scipy import stats

from spanbert_lite.course.exercises import (
    FiniteGenerator,
    compare,
    expect,
    expect_repeatable,
    read_only,
)
from spanbert_lite.studies.intervals import interval


def choose_entities(answer: Any) -> None:
    def draw(entities: list[tuple[int, int]], budget: int, rng: np.random.Generator) -> list[int]:
        given = list(entities)
        result = answer(20, given, budget, rng)
        expect(isinstance(result, set | list), "Return a set of word positions.")
        expect(given == entities, "It changed the list of entities. Draw from it, or copy it.")
        expect(
            all(0 <= i < 20 for i in result), f"20 words are 0 to 19, but it gave {sorted(result)}."
        )
        return sorted(set(result))

    entities = [(2, 4), (10, 12)]
    expect_repeatable(lambda rng: draw(entities, 6, rng))
    first = [draw(entities, 1, FiniteGenerator(seed)) for seed in range(600)]
    expect(all(first), "With a budget of 1 it masked nothing. A draw may pass the budget.")
    expect(first.count([2, 3]) < 50, "An entity lost its last word. Both ends are inclusive.")
    expect(first.count([2, 4]) < 50, "An entity is every word from s to e, not only those two.")
    whole = [masked for masked in first if len(masked) > 1]
    expect(
        all(masked in ([2, 3, 4], [10, 11, 12]) for masked in whole),
        "With a budget of 1, one draw is enough. Stop as soon as the budget is met.",
    )
    expect(
        0.4 < len(whole) / 600 < 0.6,
        f"{len(whole) / 600:.0%} of its draws were whole entities, where half should be.",
    )
    expect(len(set(map(tuple, whole))) == 2, "It always takes the same entity. Choose at random.")
    expect(len({m[0] for m in first}) == 20, "A single word may be any of the n words.")
    for seed in range(60):
        count = len(draw(entities, 9, FiniteGenerator(seed)))
        expect(9 <= count <= 11, f"With a budget of 9 it masked {count}. Count each word once.")
        count = len(draw([], 3, FiniteGenerator(seed)))
        expect(count == 3, f"With no entities and a budget of 3, it masked {count}.")
    both = sum(
        {2, 3, 4, 10, 11, 12} <= {*draw(entities, 9, FiniteGenerator(k))} for k in range(300)
    )
    expect(
        both > 200,
        f"It masked both entities in {both} of 300 runs. Toss the coin for every draw.",
    )


def ridge(X: torch.Tensor, Y: torch.Tensor, penalty: float) -> torch.Tensor:
    return torch.linalg.solve(X.T @ X + penalty * torch.eye(X.shape[1]), X.T @ Y)


def fit_probe(answer: Any) -> None:
    generator = torch.Generator().manual_seed(0)
    X, Y = torch.randn(12, 4, generator=generator), torch.eye(3).repeat(4, 1)
    for penalty in (5.0, 0.5):
        mistakes = {
            "The penalty is missing.": ridge(X, Y, 0),
            "Add the penalty to the diagonal alone.": torch.linalg.solve(
                X.T @ X + penalty, X.T @ Y
            ),
            "It should be (D, C), so that X @ W gives the scores.": ridge(X, Y, penalty).T,
        }
        call = f"fit_probe(X, Y, {penalty})"
        compare(read_only(answer)(X, Y, penalty), ridge(X, Y, penalty), call, mistakes)


def interval_of_difference(a: Any, b: Any) -> tuple[float, float]:
    return tuple(interval(np.subtract(a, b))["interval"])


def paired_interval(answer: Any) -> None:
    for a, b in [
        ([31.0, 36.0, 35.0], [30.0, 33.0, 30.0]),
        ([1.0, 2.0, 4.0, 0.0], [3.0, 3.0, 4.0, 5.0]),
    ]:
        d, n = np.subtract(a, b), len(a)
        t, sem = stats.t.ppf(0.975, n - 1), stats.sem(d)
        halves = {
            "Use the sample's deviation, which divides by n - 1: `ddof=1`.": t * d.std() / n**0.5,
            "Divide the deviation by the square root of n.": t * d.std(ddof=1),
            "A 95% interval leaves 2.5% on each side: take 0.975.": stats.t.ppf(0.95, n - 1) * sem,
            "The t distribution has n - 1 degrees of freedom.": stats.t.ppf(0.975, n) * sem,
            "4.3 is for three seeds alone. Get t from `stats.t.ppf`.": 4.3 * sem,
            "1.96 is for many runs. With a few, use t.": 1.96 * sem,
        }
        mistakes = {text: (d.mean() - half, d.mean() + half) for text, half in halves.items()}
        mistakes["The difference is a - b."] = interval_of_difference(b, a)
        wanted = interval_of_difference(a, b)
        compare(answer(list(a), list(b)), wanted, f"paired_interval({a}, {b})", mistakes)


EXERCISES = {check.__name__: check for check in (choose_entities, fit_probe, paired_interval)}
READY_MADE = {"fit_probe": ridge, "paired_interval": interval_of_difference}
