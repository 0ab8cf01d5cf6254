"""Lesson 06."""

from typing import Any

import torch
from torch.nn.functional import cross_entropy, gelu, relu

from spanbert_lite.course.checks.mlm import mlm_logits, mlm_shapes
from spanbert_lite.course.checks.modules import (
    KnownEncoder,
    Shapes,
    Weights,
    expect_output,
    inside,
    known_encoder_shapes,
    linear,
    linear_shapes,
    norm,
    norm_shapes,
    part,
    randomised,
)
from spanbert_lite.course.exercises import compare, expect, same

_TARGETS = torch.tensor([[0, 3, 3, 5], [0, 5, 3, 5], [1, 2, 2, 2], [1, 6, 5, 6]])  # b, i, s, e


def sbo_inputs(answer: Any) -> None:
    states, (b, i, s, e) = torch.randn(2, 9, 3, requires_grad=True), _TARGETS.T
    result = answer(states, _TARGETS.clone())
    expect(isinstance(result, tuple) and len(result) == 3, "Return left, right and offset.")
    expect(all(isinstance(x, torch.Tensor) for x in result), "All three must be tensors.")
    left, right, offset = result
    mistakes = {
        "Offsets count from 0.": i - s + 1,
        "Offsets count from the start of the span, not of the text.": i,
    }
    compare(offset, i - s, f"For the targets {_TARGETS.tolist()}, offset", mistakes)
    expect(offset.dtype == torch.long, "offset must be a tensor of whole numbers.")
    sides = [("left", left, s - 1, s, i - 1), ("right", right, e + 1, e, i + 1)]
    for name, got, wanted, inner, neighbour in sides:
        mistakes = {
            "That is inside the span. The boundary is one step outside it.": states[b, inner],
            "That is the token's own neighbour, and not the span's.": states[b, neighbour],
            "left and right have changed places.": states[b, s + e - wanted],
            "Each target has its own row b of the batch.": states[0, wanted],
        }
        compare(got, states[b, wanted], name, mistakes)
        expect(got.requires_grad, f"{name} has no gradient, so SBO could not train the encoder.")


def _sbo_shapes(H: int, V: int) -> Shapes:
    shapes: Shapes = {"bias": (V,), "position_embeddings.weight": (20, 200)}
    shapes |= linear_shapes("linear1", 2 * H + 200, H) | norm_shapes("layer_norm1", H)
    return shapes | linear_shapes("linear2", H, H) | norm_shapes("layer_norm2", H)


def _sbo(w: Weights, parts: list[torch.Tensor], activation: Any = gelu, last: bool = True) -> Any:
    h1 = norm(w, "layer_norm1", activation(linear(w, "linear1", torch.cat(parts, -1))))
    h2 = linear(w, "linear2", h1)
    return norm(w, "layer_norm2", activation(h2) if last else h2)


def MySboHead(answer: Any) -> None:
    module = answer(8, 11)
    w = randomised(module, _sbo_shapes(8, 11), "H = 8 and V = 11")
    left, right = (torch.randn(4, 8, requires_grad=True) for _ in range(2))
    offset = torch.tensor([0, 1, 2, 19])
    p = w["position_embeddings.weight"][offset]
    first_norm_twice = {f"layer_norm2.{name}": t for name, t in part(w, "layer_norm1").items()}
    mistakes = {
        "The order in h0 is left, right, position.": _sbo(w, [right, left, p]),
        "The position comes last in h0.": _sbo(w, [p, left, right]),
        "The activation is GELU, not ReLU.": _sbo(w, [left, right, p], relu),
        "It uses layer_norm1 twice.": _sbo(w | first_norm_twice, [left, right, p]),
        "The second layer has a GELU too.": _sbo(w, [left, right, p], last=False),
    }
    got = module(left, right, offset)
    expect_output(module, got, _sbo(w, [left, right, p]), mistakes, unused=["bias"])
    expect(left.grad is not None and right.grad is not None, "Do not detach left or right.")


def SpanBert(answer: Any) -> None:
    originals = torch.randint(5, 11, (2, 9))
    mask, mlm_targets = (
        torch.arange(9) < torch.tensor([[9], [8]]),
        torch.cat([_TARGETS[:, :2], torch.tensor([[0, 1]])]),
    )
    inputs = originals.index_put(tuple(mlm_targets.T), torch.tensor(4))
    batch = {"inputs": inputs, "mask": mask, "originals": originals, "mlm_targets": mlm_targets}
    for use_sbo in (False, True):
        module = answer(encoder := KnownEncoder(11, 8), 8, 11, use_sbo)
        shapes = known_encoder_shapes(11, 8) | inside("mlm", mlm_shapes(8, 11))
        shapes |= inside("sbo", _sbo_shapes(8, 11)) if use_sbo else {}
        w = randomised(module, shapes, f"H = 8, V = 11 and use_sbo={use_sbo}")
        E, sbo_weights = encoder.get_parameter("embeddings.words.weight"), part(w, "sbo")

        def losses(
            shown: Any,
            labels: Any,
            mask: Any,
            w: Weights = w,
            sw: Weights = sbo_weights,
            encoder: Any = encoder,
            E: Any = E,
        ) -> Any:
            """MLM's mean, and SBO's sum."""
            x, (b, i) = encoder(shown, mask), mlm_targets.T
            mlm = cross_entropy(mlm_logits(part(w, "mlm"), x[b, i], E), labels[b, i])
            if not sw:
                return mlm, 0
            b, i, s, e = _TARGETS.T
            y = _sbo(sw, [x[b, s - 1], x[b, e + 1], sw["position_embeddings.weight"][i - s]])
            return mlm, cross_entropy(y @ E.T + sw["bias"], labels[b, i], reduction="sum")

        mlm, sbo = losses(inputs, originals, mask)
        unmasked = losses(inputs, originals, torch.ones_like(mask))
        seen, copied = losses(originals, originals, mask), losses(inputs, inputs, mask)
        mistakes = {
            "The encoder must read the masked inputs, and not the originals.": seen[0]
            + seen[1] / 5,
            "The labels are the original tokens, and not the inputs.": copied[0] + copied[1] / 5,
            "The encoder attends to the padding. Give it the batch's mask.": unmasked[0]
            + unmasked[1] / 5,
            "That divides SBO's mean. Ask for reduction='sum'.": mlm + sbo / 4 / 5,
            "SBO's sum is divided by its count plus one.": mlm + sbo / 4,
            "That is MLM's loss alone. Add SBO's.": mlm,
            "Divide SBO's sum by its count plus one.": mlm + sbo,
        }
        [gradient] = torch.autograd.grad(mlm + sbo / 5, E)
        got = module(**batch, sbo_targets=_TARGETS)
        if use_sbo and getattr(got, "requires_grad", False):
            bias = module.get_parameter("sbo.bias")
            [slope] = torch.autograd.grad(got, bias, retain_graph=True, allow_unused=True)
            expect(slope is not None or same(got, mlm), "SBO's logits need self.sbo.bias.")
        compare(got, mlm + sbo / 5, f"With use_sbo={use_sbo}, the loss", mistakes)
        expect_output(module, got, mlm + sbo / 5)
        module.zero_grad()
        module(**batch, sbo_targets=_TARGETS).backward()
        is_whole = E.grad is not None and E.grad.allclose(gradient, atol=1e-4)
        expect(is_whole, "The loss is right, but not its gradient. Do not detach anything.")
        alone = module(**batch, sbo_targets=_TARGETS[:0])
        expect(
            not alone.isnan(), "With no SBO targets it is NaN. Divide their sum, not their mean."
        )
        compare(alone, mlm, "With no SBO targets, it")


EXERCISES = {check.__name__: check for check in (sbo_inputs, MySboHead, SpanBert)}
