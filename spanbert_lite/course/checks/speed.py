"""Lesson 20."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.overrides import TorchFunctionMode

from spanbert_lite.course.exercises import compare, expect, expect_repeatable, read_only
from spanbert_lite.training.estimate import training_flops


def flops_per_token(answer: Any) -> None:
    for layers, H, T, V, scored in [(2, 10, 7, 100, 0.5), (3, 8, 20, 50, 1.0)]:
        wanted = training_flops(layers, H, T, V, scored)
        mistakes = {
            "That counts multiply-adds. Each costs 2 operations, in each of 3 products.": wanted
            / 6,
            "That is the forward pass. The backward pass costs twice as much again.": wanted / 3,
            "Attention over the T tokens is missing.": training_flops(layers, H, 0, V, scored),
            "Only the share `scored` meets the vocabulary.": training_flops(layers, H, T, V, 1),
            "The vocabulary comes once.": training_flops(layers, H, T, layers * V, scored),
        }
        call = f"flops_per_token({layers}, {H}, {T}, {V}, {scored})"
        compare(answer(layers, H, T, V, scored), wanted, call, mistakes)


class _Largest(TorchFunctionMode):
    size = 0

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


def chunked_loss(answer: Any) -> None:
    generator = torch.Generator().manual_seed(0)
    y, E = (torch.randn(n, 3, generator=generator, requires_grad=True) for n in (11, 40))
    targets = torch.randint(40, (11,), generator=generator)
    losses = cross_entropy(y @ E.T, targets, reduction="none")
    grad_y, grad_E = torch.autograd.grad(losses.sum(), (y, E), retain_graph=True)
    [last_E] = torch.autograd.grad(losses[8:].sum(), E)
    with _Largest() as largest:
        result = read_only(answer)(y.detach(), E.detach(), targets, 4)
    expect(isinstance(result, tuple) and len(result) == 3, "Return loss, grad_y, grad_E.")
    mistakes = {
        "The last chunk, which is short, was left out.": losses[:8].sum(),
        "Add each chunk's loss to the total.": losses[8:].sum(),
        "The loss is -log p: a minus is missing.": -losses.sum(),
        "Return the sum, not the mean.": losses.mean(),
        'Each chunk\'s loss needs `reduction="sum"`.': sum(part.mean() for part in losses.split(4)),
    }
    compare(result[0], losses.sum(), "With 11 rows in chunks of 4, the loss", mistakes)
    mistakes = {
        "Subtract 1 from the probability of each row's target.": (y @ E.T).softmax(1) @ E,
        "The sign is wrong: it is softmax - one_hot.": -grad_y,
    }
    compare(result[1], grad_y, "grad_y", mistakes)
    compare(result[2], grad_E, "grad_E", {"Every chunk adds to grad_E.": last_E})
    expect(
        largest.size < 11 * 40,
        f"The values are right, but {largest.size} numbers were held at once, in one "
        "tensor. A chunk of logits has only 4 × 40.",
    )


def sorted_batches(answer: Any) -> None:
    lengths = np.random.default_rng(0).permutation(np.arange(100, 126))

    def draw(rng: np.random.Generator) -> list[list[int]]:
        batches = answer(lengths.copy(), 4, rng)
        expect(batches is not None, "It gave None, as `rng.shuffle` does. Return the list itself.")
        are_lists = all(isinstance(batch, list | np.ndarray) for batch in batches)
        expect(are_lists, "Each batch must be a list or an array, so that it can index `lengths`.")
        return [list(map(int, batch)) for batch in batches]

    expect_repeatable(draw)
    draws = [draw(np.random.default_rng(seed)) for seed in range(5)]
    for batches in draws:
        indices = sorted(index for batch in batches for index in batch)
        expect(max(indices, default=0) < 100, "Return the blocks' indices, not their lengths.")
        expect(indices == [*range(26)], "Each block belongs in one batch. Keep the short one too.")
        expect(sorted(map(len, batches)) == [2, *[4] * 6], "All batches but one should be full.")
        expect(
            all(np.ptp(lengths[batch]) < 4 for batch in batches),
            "A batch mixes long and short blocks. Sort before you cut, and shuffle whole batches.",
        )
    expect(draws[1:] != draws[:-1], "The batches always come in one order. Shuffle them.")


def scaled_for_averaging(my_sum: Any, counts: list[int]) -> Any:
    return my_sum / sum(counts) * len(counts)


def process_loss(answer: Any) -> None:
    for counts in ([1, 4], [3, 0, 5]):
        my_sum, call = torch.tensor(20.0, requires_grad=True), f"process_loss(20, {counts})"
        mistakes = {
            "The gradients will be averaged, not added, so that is too small.": 20 / sum(counts),
            "Divide by the count of the whole update.": 20 / counts[0],
            "The average already divides by the processes.": 20 / sum(counts) / len(counts),
        }
        result = answer(my_sum, list(counts))
        compare(result, scaled_for_averaging(20, counts), call, mistakes)
        expect(getattr(result, "requires_grad", False), "Keep it a tensor, for .backward().")


EXERCISES = {c.__name__: c for c in (flops_per_token, chunked_loss, sorted_batches, process_loss)}
