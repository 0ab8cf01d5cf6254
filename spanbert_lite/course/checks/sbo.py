"""Lesson 04."""

from typing import Any

import torch
from torch.nn.functional import gelu, relu

from spanbert_lite.course.exercises import compare, expect
from spanbert_lite.heads.sbo import SboHead


def sbo_inputs(answer: Any) -> None:
    states = torch.arange(9.0)[:, None] + torch.tensor([0.0, 0.5])  # row t is (t, t + 0.5)
    for s, e in [(3, 5), (1, 1), (2, 7)]:
        left, right, offset = answer(states, s, e)
        n, call = e - s + 1, f"For the span ({s}, {e}),"

        def rows(t: int, n: int = n) -> torch.Tensor:
            return states[t].expand(n, -1)

        mistakes = {
            "Offsets count from 0.": torch.arange(1, n + 1),
            "Offsets count from the start of the span, not of the text.": torch.arange(s, e + 1),
            "e is inclusive, so there are e - s + 1 pieces.": torch.arange(n - 1),
        }
        compare(offset, torch.arange(n), f"{call} offset", mistakes)
        expect(
            isinstance(offset, torch.Tensor) and offset.dtype == torch.long,
            "offset must be a tensor of whole numbers.",
        )
        for name, got, wanted, inner in [("left", left, s - 1, s), ("right", right, e + 1, e)]:
            mistakes = {
                f"That is x({inner}), inside the span. The boundary is x({wanted}).": rows(inner),
                "Repeat it once for each piece of the span.": states[wanted],
                "left and right have changed places.": rows(s + e - wanted),
            }
            compare(got, rows(wanted), f"{call} {name}", mistakes)


@torch.no_grad()
def MySboHead(answer: Any) -> None:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        ours, yours = SboHead(8, 11), answer(8, 11)
        for parameter in ours.parameters():
            parameter.normal_(std=0.3)
        left, right, offset = torch.randn(4, 8), torch.randn(4, 8), torch.tensor([0, 1, 2, 19])
    theirs = yours.state_dict()
    for key, tensor in ours.state_dict().items():
        layer = key.removesuffix(".weight")
        expect(key in theirs, f"It has no `self.{layer}`. The names must match the table's.")
        expect(
            theirs[key].shape == tensor.shape,
            f"With H = 8 and V = 11, {key} has shape {tuple(theirs[key].shape)}, but should have "
            f"{tuple(tensor.shape)}. (A Linear stores its weight as outputs × inputs.)",
        )
    extra = sorted(theirs.keys() - ours.state_dict().keys())
    expect(not extra, f"It has weights that the paper's head lacks: {extra}.")
    yours.load_state_dict(ours.state_dict())
    expect(yours.layer_norm1.eps == yours.layer_norm2.eps == 1e-12, "LayerNorm needs eps=1e-12.")
    with torch.enable_grad():
        result = yours(left, right, offset)
        expect(isinstance(result, torch.Tensor), "forward must return y.")
        result.sum().backward()
    unused = [key for key, p in yours.named_parameters() if p.grad is None and key != "bias"]
    expect(not unused, f"forward never uses {', '.join(unused)}.")

    p = ours.position_embeddings(offset)

    def variant(parts: list[torch.Tensor], activation: Any = gelu, last: bool = True) -> Any:
        h1 = ours.layer_norm1(activation(ours.linear1(torch.cat(parts, -1))))
        return ours.layer_norm2(activation(ours.linear2(h1)) if last else ours.linear2(h1))

    h1_swapped = gelu(ours.layer_norm1(ours.linear1(torch.cat([left, right, p], -1))))
    mistakes = {
        "The order in h0 is left, right, position.": variant([right, left, p]),
        "The position comes last in h0.": variant([p, left, right]),
        "The activation is GELU, not ReLU.": variant([left, right, p], relu),
        "The second layer has a GELU too.": variant([left, right, p], last=False),
        "LayerNorm comes after GELU.": gelu(ours.layer_norm2(ours.linear2(h1_swapped))),
    }
    wanted = ours(left, right, offset)
    compare(result, wanted, "With the package's weights, forward", mistakes)


def spanbert_loss(answer: Any) -> None:
    mlm, sbo = torch.tensor([2.0, 4.0, 6.0, 8.0]), torch.tensor([3.0, 9.0])
    mistakes = {
        "SBO's sum is divided by its count plus one.": 5 + 6,
        "Each term has a count of its own.": 32 / 6,
        "SBO has fewer targets than MLM, and a count of its own.": 32 / 4,
        "Only SBO's count gets the plus one.": 4 + 4,
        "Those are the sums. Divide each by its count.": 32,
    }
    compare(answer(mlm, sbo), 5 + 4, "MLM losses [2, 4, 6, 8] with SBO losses [3, 9]", mistakes)
    compare(answer(mlm, sbo[:0]), 5, "The same with no SBO targets")
    compare(answer(mlm[:1], sbo[:1]), 2 + 1.5, "MLM losses [2] with SBO losses [3]")


EXERCISES = {check.__name__: check for check in (sbo_inputs, MySboHead, spanbert_loss)}
