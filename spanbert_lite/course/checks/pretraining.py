"""Lesson 05."""

from typing import Any

import numpy as np
import torch

from spanbert_lite.course.exercises import compare, expect
from spanbert_lite.text.blocks import Split, pack_blocks, sentence_ranges
from spanbert_lite.text.cache import Corpus
from spanbert_lite.training.schedule import rate_factor


def pack_lengths(lengths: list[int], size: int) -> list[list[int]]:
    """The package's own packing, on one document of one-piece words with these sentence lengths."""
    ends = np.cumsum(lengths)
    corpus = Corpus("", np.zeros(ends[-1], int), ends, ends[-1:], ends[-1:])
    split = Split(corpus, corpus.documents)
    blocks = pack_blocks(split, size, lambda ids: np.ones(len(ids), bool)).tolist()
    return [[end - start for start, end in sentence_ranges(split, *block)] for block in blocks]


def pack(answer: Any) -> None:
    cases: list[tuple[list[int], list[list[int]], dict[str, Any]]] = [
        (
            [4, 4, 5, 3],
            [[4, 4], [5, 3]],
            {
                "The last block is missing: keep the short tail.": [[4, 4]],
                "The sentence that overflows opens the next block.": [[4, 4, 5], [3]],
                "The sentence that overflowed was lost.": [[4, 4], [3]],
            },
        ),
        ([6, 4, 10], [[6, 4], [10]], {"A block may be exactly full.": [[6], [4], [10]]}),
        ([7, 5, 2], [[7], [5, 2]], {"Keep the sentences in order.": [[7, 2], [5]]}),
        ([], [], {"With no sentences there is no block.": [[]]}),
    ]
    for lengths, wanted, mistakes in cases:
        compare(answer(list(lengths), 10), wanted, f"pack({lengths}, 10)", mistakes)
    for lengths in np.random.default_rng(0).integers(1, 10, size=(20, 8)).tolist():
        compare(answer(list(lengths), 14), pack_lengths(lengths, 14), f"pack({lengths}, 14)")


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


def accumulate(answer: Any) -> None:
    batches = [torch.tensor([1.0]), torch.tensor([2.0, 3.0, 6.0, 8.0])]
    weight = torch.ones((), requires_grad=True)
    seen: list[bool] = []  # for each forward pass: had a backward pass come before it?

    def summed_loss(batch: torch.Tensor) -> torch.Tensor:
        seen.append(weight.grad is not None)
        return (weight * batch).sum()

    answer(summed_loss, batches, [len(batch) for batch in batches])
    expect(weight.grad is not None, "No gradient arrived. Call .backward() on each loss.")
    mistakes = {
        "That is the mean of the micro-batches' means. Divide by the total count.": (1 + 4.75) / 2,
        "Each sum was divided by its own count. Divide by the total count.": 1 + 4.75,
        "Divide by the number of targets, not of micro-batches.": 10,
        "The sums were never divided by the total count.": 20,
        "Only the last micro-batch counted. Call .backward() inside the loop.": 19 / 5,
    }
    compare(weight.grad, 4.0, "With micro-batches of 1 and 4 targets, the gradient", mistakes)
    expect(
        seen == [False, True],
        "The gradient is right, but no memory is saved. Run each micro-batch forward once and "
        "backward before the next one starts.",
    )


EXERCISES = {check.__name__: check for check in (pack, rate_schedule, accumulate)}
READY_MADE = {"pack": pack_lengths}
