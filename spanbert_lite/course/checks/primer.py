"""Lesson 00."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from spanbert_lite.course.checks.modules import expect_output, linear, linear_shapes, randomised
from spanbert_lite.course.exercises import compare, expect, read_only

_MASK = torch.tensor([[True, True, True, False], [True, True, False, False]])


def _mean(x: Tensor, mask: Tensor) -> Tensor:
    return torch.stack([row[real].mean(0) for row, real in zip(x, mask, strict=True)])


def entry_test(answer: Any) -> None:
    x, weight = torch.randn(2, 4, 3), torch.randn(3, 5, requires_grad=True)
    labels = torch.tensor([4, 0])
    loss = cross_entropy(_mean(x, _MASK) @ weight, labels)
    [wanted] = torch.autograd.grad(loss, weight)
    got = answer(x, _MASK, weight, labels)
    expect(isinstance(got, Tensor), f"Return the gradient as a tensor, not a {type(got).__name__}.")
    is_right = got.shape == (3, 5) and got.allclose(wanted, atol=1e-5)
    expect(is_right, "That is not the gradient. Read on: sections 1 to 3 explain every step.")


def pick(answer: Any) -> None:
    x = torch.arange(40.0).view(2, 4, 5).requires_grad_()
    rows, positions = torch.tensor([1, 0, 1]), torch.tensor([0, 1, 3])
    mistakes = {
        "That takes every position from every row. Index both axes at once.": x[rows][:, positions]
    }
    got = answer(x, rows, positions)
    compare(got, torch.stack([x[1, 0], x[0, 1], x[1, 3]]), "For M = 3 and H = 5, it", mistakes)
    expect(getattr(got, "requires_grad", False), "Return a tensor that comes from indexing x.")


def masked_mean(answer: Any) -> None:
    x = torch.randn(2, 4, 3)
    total = (x * _MASK[..., None]).sum(1)
    mistakes = {
        "That includes the padding.": x.mean(1),
        "Set the padding to zero before you add up.": x.sum(1) / _MASK.sum(1, keepdim=True),
        "Divide by each row's number of real tokens, and not by T.": total / 4,
        "That is the sum. Divide it by the number of real tokens.": total,
        "Each row has its own number of real tokens.": total / _MASK.sum(),
    }
    compare(read_only(answer)(x, _MASK), _mean(x, _MASK), "For B = 2 and H = 3, it", mistakes)
    got = answer(x.requires_grad_(), _MASK)
    expect(getattr(got, "requires_grad", False), "Use tensor operations, which keep the gradient.")


def BagOfWords(answer: Any) -> None:
    module, ids = answer(9, 3, 5), torch.tensor([[4, 8, 2, 0], [7, 3, 0, 0]])
    shapes = {"embedding.weight": (9, 3)} | linear_shapes("linear", 3, 5)
    weights = randomised(module, shapes, "V = 9, H = 3 and 5 classes")
    x = weights["embedding.weight"][ids]
    wanted = linear(weights, "linear", _mean(x, _MASK))
    mistakes = {
        "That averages the padding too. Use my.masked_mean.": linear(weights, "linear", x.mean(1)),
        "Return the logits, with no softmax.": wanted.softmax(1),
    }
    expect_output(module, module(ids, _MASK), wanted, mistakes)


def _fitted(model: Any, batches: Any, rate: float, wrong: str = "") -> list[float]:
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=rate), []
    for batch in batches:
        if wrong == "anew":
            optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
        if wrong != "clear":
            optimizer.zero_grad()
        (loss := squared_error(model, batch)).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def squared_error(model: Any, batch: Any) -> Tensor:
    return (model(batch["x"]) - batch["y"]).square().mean()


def toy_batches(count: int) -> list[dict[str, Tensor]]:
    """Of very different sizes of gradient, so that clipping changes the result."""
    return [{"x": torch.randn(4, 3) * 4 ** (k % 3), "y": torch.randn(4, 1)} for k in range(count)]


def expect_plain_losses(losses: Any, count: int) -> None:
    is_listed = isinstance(losses, list) and len(losses) == count
    expect(is_listed, "Return a list with one loss for each batch.")
    expect(all(isinstance(x, float) for x in losses), "Store loss.item(), which is a plain number.")


def fit(answer: Any) -> None:
    model, batches = nn.Linear(3, 1), toy_batches(5)
    start, right = copy.deepcopy(model), copy.deepcopy(model)
    losses = answer(model, iter(batches), squared_error, 0.1)
    expect_plain_losses(losses, 5)
    expect(
        not model.weight.equal(start.weight), "The weights did not move. Call backward and step."
    )
    hints = {
        "The gradients pile up. Call zero_grad.": (0.1, "clear"),
        "Create the optimiser once, before the loop. It remembers earlier steps.": (0.1, "anew"),
        "Give AdamW the learning rate.": (1e-3, ""),
    }
    mistakes = {hint: _fitted(copy.deepcopy(start), batches, *how) for hint, how in hints.items()}
    compare(losses, _fitted(right, batches, 0.1), "On five batches, it", mistakes)
    compare(model.weight, right.weight, "After the last batch, the weight")


EXERCISES = {c.__name__: c for c in (entry_test, pick, masked_mean, BagOfWords, fit)}
