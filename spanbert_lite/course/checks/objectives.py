"""Checks on the heads and losses of pre-training: MLM, SBO, and CorefBERT's copy objective.

These exercises are in lessons 01, 04, 06, 08 and 23.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, gelu, nll_loss, relu

from spanbert_lite.course.checks.common import (
    Shapes,
    ToyEncoder,
    Weights,
    compare,
    expect,
    expect_gradient,
    expect_output,
    linear_shapes,
    norm_shapes,
    prefixed,
    read_only,
    same,
    set_random_weights,
)
from spanbert_lite.course.mine import my
from spanbert_lite.heads.copy import copy_loss

# Each SBO target is a row b of the batch, a position i, and the inclusive span (s, e) around i.
_TARGETS = torch.tensor([[0, 3, 3, 5], [0, 5, 3, 5], [1, 2, 2, 2], [1, 6, 5, 6]])


def check_mean_loss(answer: Any) -> None:
    for p in ([0.5, 0.1, 0.01], [1.0], [0.2, 0.9]):
        loss = -sum(map(math.log, p)) / len(p)
        mistakes = {
            "The logarithm of a probability is negative, so it needs a minus sign.": -loss,
            "That is the sum. Divide by the number of guesses.": loss * len(p),
            "That is in bits. Nats use the natural logarithm.": loss / math.log(2),
            "Take each logarithm first, and the mean afterwards.": -math.log(sum(p) / len(p)),
        }
        compare(answer(p), loss, f"mean_loss({p})", mistakes)


def _mlm_shapes(H: int, V: int) -> Shapes:
    return {"bias": (V,)} | linear_shapes("dense", H, H) | norm_shapes("norm", H)


def _mlm_logits(w: Weights, states: Tensor, embeddings: Tensor) -> Tensor:
    return w.norm("norm", gelu(w.linear("dense", states))) @ embeddings.T + w["bias"]


def check_MlmHead(answer: Any) -> None:
    module, states = answer(8, 11), torch.randn(3, 8)
    embeddings = torch.randn(11, 8, requires_grad=True)
    expect(not getattr(module, "bias", torch.zeros(1)).any(), "The bias starts as zeros.")
    w = set_random_weights(module, _mlm_shapes(8, 11), "H = 8 and V = 11")
    dense, wanted = w.linear("dense", states), _mlm_logits(w, states, embeddings)
    wrong_y = {
        "GELU is missing.": w.norm("norm", dense),
        "The activation is GELU, not ReLU.": w.norm("norm", dense.relu()),
        "LayerNorm is missing.": gelu(dense),
        "LayerNorm comes after GELU, not before.": gelu(w.norm("norm", dense)),
    }
    mistakes = {hint: y @ embeddings.T + w["bias"] for hint, y in wrong_y.items()} | {
        "The bias is missing.": wanted - w["bias"],
        "Return logits, with no softmax.": wanted.softmax(-1),
        "That is y. Now score it against every embedding.": w.norm("norm", gelu(dense)),
    }
    expect_output(module, module(states, embeddings), wanted, mistakes)
    expect(embeddings.grad is not None, "Do not detach the embeddings. They learn here too.")
    batch = torch.randn(2, 4, 8)
    compare(module(batch, embeddings), _mlm_logits(w, batch, embeddings), "For (B, T, H), it")


def check_mlm_loss(answer: Any) -> None:
    logits = torch.randn(2, 4, 120, generator=torch.Generator().manual_seed(0))
    labels = torch.tensor([[-100, 7, 0, 3], [-100, -100, 9, -100]])
    flat, targets = logits.flatten(0, 1), labels.flatten()
    kept, ids = flat[targets >= 0], targets[targets >= 0]
    total = cross_entropy(flat, targets, reduction="sum")
    rows = [cross_entropy(row, row_labels) for row, row_labels in zip(logits, labels, strict=True)]
    over_positions = logits.log_softmax(1).flatten(0, 1)
    mistakes = {
        "That is the sum. Divide by the number of targets.": total,
        "Divide by the number of targets, not of positions.": total / 8,
        "A log-probability is negative, so it needs a minus sign.": -total / 4,
        "That is a mean of row means. Every target should count the same.": sum(rows) / 2,
        "-100 is being used as an index. Leave those out.": cross_entropy(flat, targets % 120),
        "The softmax runs over the vocabulary, the last axis.": nll_loss(kept.log_softmax(0), ids),
        "The softmax runs over the last axis, the vocabulary.": nll_loss(over_positions, targets),
        "Token 0 is a real target too.": cross_entropy(flat[targets > 0], targets[targets > 0]),
    }
    got = answer(logits.clone().requires_grad_(), labels)
    compare(got, total / 4, "On a batch with 4 targets, it", mistakes)
    expect_gradient(got)
    large = answer(300 * logits, labels)
    expect(large.isfinite(), "With large logits it is infinite. Use log_softmax, which is stable.")


def check_sbo_inputs(answer: Any) -> None:
    states, (b, i, s, e) = torch.randn(2, 9, 3, requires_grad=True), _TARGETS.T
    result = answer(states, _TARGETS.clone())
    expect(isinstance(result, tuple) and len(result) == 3, "Return left, right and offset.")
    expect(all(isinstance(x, Tensor) for x in result), "All three must be tensors.")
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


def _sbo(w: Weights, parts: list[Tensor], activation: Any = gelu, last: bool = True) -> Any:
    """Compute SBO's output y from the parts of h0. `last=False` omits the second activation."""
    h1 = w.norm("layer_norm1", activation(w.linear("linear1", torch.cat(parts, -1))))
    h2 = w.linear("linear2", h1)
    return w.norm("layer_norm2", activation(h2) if last else h2)


def check_MySboHead(answer: Any) -> None:
    module = answer(8, 11)
    w = set_random_weights(module, _sbo_shapes(8, 11), "H = 8 and V = 11")
    left, right = (torch.randn(4, 8, requires_grad=True) for _ in range(2))
    offset = torch.tensor([0, 1, 2, 19])
    p = w["position_embeddings.weight"][offset]
    first_norm_twice = {f"layer_norm2.{name}": t for name, t in w.part("layer_norm1").items()}
    mistakes = {
        "The order in h0 is left, right, position.": _sbo(w, [right, left, p]),
        "The position comes last in h0.": _sbo(w, [p, left, right]),
        "The activation is GELU, not ReLU.": _sbo(w, [left, right, p], relu),
        "It uses layer_norm1 twice.": _sbo(Weights(w | first_norm_twice), [left, right, p]),
        "The second layer has a GELU too.": _sbo(w, [left, right, p], last=False),
    }
    got = module(left, right, offset)
    expect_output(module, got, _sbo(w, [left, right, p]), mistakes, unused=["bias"])
    expect(left.grad is not None and right.grad is not None, "Do not detach left or right.")


def _spanbert_losses(
    w: Weights, E: Tensor, states: Tensor, labels: Tensor, mlm_targets: Tensor
) -> tuple[Tensor, Any]:
    """Return the mean of the MLM loss and the sum of the SBO loss. E is the embedding matrix."""
    b, i = mlm_targets.T
    mlm = cross_entropy(_mlm_logits(w.part("mlm"), states[b, i], E), labels[b, i])
    head = w.part("sbo")
    if not head:
        return mlm, 0
    b, i, s, e = _TARGETS.T
    y = _sbo(head, [states[b, s - 1], states[b, e + 1], head["position_embeddings.weight"][i - s]])
    return mlm, cross_entropy(y @ E.T + head["bias"], labels[b, i], reduction="sum")


def check_SpanBert(answer: Any) -> None:
    originals = torch.randint(5, 11, (2, 9))
    mask = torch.arange(9) < torch.tensor([[9], [8]])
    mlm_targets = torch.cat([_TARGETS[:, :2], torch.tensor([[0, 1]])])
    inputs = originals.index_put(tuple(mlm_targets.T), torch.tensor(4))
    batch = {"inputs": inputs, "mask": mask, "originals": originals, "mlm_targets": mlm_targets}
    for use_sbo in (False, True):
        module = answer(encoder := ToyEncoder(11, 8), 8, 11, use_sbo)
        shapes = encoder.shapes | prefixed("mlm", _mlm_shapes(8, 11))
        if use_sbo:
            shapes |= prefixed("sbo", _sbo_shapes(8, 11))
        w = set_random_weights(module, shapes, f"H = 8, V = 11 and use_sbo={use_sbo}")
        E, states = encoder.get_parameter("embeddings.words.weight"), encoder(inputs, mask)
        mlm, sbo = _spanbert_losses(w, E, states, originals, mlm_targets)
        wanted = mlm + sbo / 5  # there are 4 SBO targets, and their sum is divided by 4 + 1

        leaked, padded = encoder(originals, mask), encoder(inputs, torch.ones_like(mask))
        wrong_states_or_labels = {
            "The encoder must read the masked inputs, and not the originals.": (leaked, originals),
            "The labels are the original tokens, and not the inputs.": (states, inputs),
            "The encoder attends to the padding. Give it the batch's mask.": (padded, originals),
        }
        mistakes = {}
        for hint, (x, labels) in wrong_states_or_labels.items():
            wrong_mlm, wrong_sbo = _spanbert_losses(w, E, x, labels, mlm_targets)
            mistakes[hint] = wrong_mlm + wrong_sbo / 5
        mistakes |= {
            "That divides SBO's mean. Ask for reduction='sum'.": mlm + sbo / 4 / 5,
            "SBO's sum is divided by its count plus one.": mlm + sbo / 4,
            "That is MLM's loss alone. Add SBO's.": mlm,
            "Divide SBO's sum by its count plus one.": mlm + sbo,
        }
        [gradient] = torch.autograd.grad(wanted, E)
        got = module(**batch, sbo_targets=_TARGETS)
        if use_sbo and getattr(got, "requires_grad", False):
            bias = module.get_parameter("sbo.bias")
            [slope] = torch.autograd.grad(got, bias, retain_graph=True, allow_unused=True)
            expect(slope is not None or same(got, mlm), "SBO's logits need self.sbo.bias.")
        compare(got, wanted, f"With use_sbo={use_sbo}, the loss", mistakes)
        expect_output(module, got, wanted)
        module.zero_grad()
        module(**batch, sbo_targets=_TARGETS).backward()
        is_right = E.grad is not None and E.grad.allclose(gradient, atol=1e-4)
        expect(is_right, "The loss is right, but not its gradient. Do not detach anything.")
        got = module(**batch, sbo_targets=_TARGETS[:0])
        expect(not got.isnan(), "With no SBO targets it is NaN. Divide their sum, not their mean.")
        compare(got, mlm, "With no SBO targets, it")


def check_fill_masks(answer: Any) -> None:
    model: Any = torch.nn.ModuleDict({"encoder": ToyEncoder(30, 8), "mlm": my.MlmHead(8, 30)})
    weights = set_random_weights(model["mlm"], _mlm_shapes(8, 30), "H = 8")
    ids = torch.tensor([[2, 9, 4, 4, 4, 3], [2, 4, 17, 25, 4, 3]])
    states = model["encoder"](ids, torch.ones_like(ids, dtype=torch.bool))
    best = _mlm_logits(weights, states, model["encoder"].embeddings["words"].weight).argmax(-1)
    mistakes = {
        "Keep the tokens that are not masks as they are.": best,
        "Return the whole rows, and not only the guesses.": best[ids == 4],
        "Nothing was filled in.": ids,
    }
    got = read_only(lambda given: answer(model, given, 4))(ids)
    compare(got, best.where(ids == 4, ids), "For two rows of 6 tokens, it", mistakes)
    expect(getattr(got, "dtype", None) == torch.long, "Return a tensor of token ids.")


def check_Probe(answer: Any) -> None:
    ids = torch.tensor([[2, 9, 5, 7, 3], [2, 6, 8, 10, 3], [2, 5, 5, 6, 3]])
    for position in (3, 0):
        module = answer(encoder := ToyEncoder(11, 8), 8, 5, position)
        shapes = encoder.shapes | linear_shapes("head", 8, 5)
        weights = set_random_weights(module, shapes, "H = 8 and 5 classes")
        logits = weights.linear("head", encoder(ids, torch.ones_like(ids, dtype=torch.bool)))
        mistakes = {
            "Read the hidden state at `position`, and not at [CLS].": logits[:, 0],
            "Read only the hidden state at `position`.": logits,
        }
        expect_output(module, module(ids), logits[:, position], mistakes, unused=encoder.shapes)
        is_frozen = all(parameter.grad is None for parameter in encoder.parameters())
        expect(is_frozen, "A gradient reaches the encoder. Run it under torch.no_grad().")
        is_usable = all(parameter.requires_grad for parameter in encoder.parameters())
        expect(is_usable, "It switched off the encoder's training for good. Use torch.no_grad().")


def check_CopyHead(answer: Any) -> None:
    module = answer(4)
    starts_right = same(getattr(module, "v", [0.25] * 4), [0.25] * 4)
    v = set_random_weights(module, {"v": (4,)}, "a hidden size of 4")["v"]
    expect(starts_right, "Each entry of v must start at 1 / hidden_size.")
    h, mask = torch.randn(2, 3, 4), torch.tensor([[True, True, True], [True, True, False]])

    def scores(v: Any, is_padding: Tensor = ~mask[:, None]) -> Tensor:
        return ((v * h) @ h.mT).masked_fill(is_padding, -10_000)

    hiding_rows = scores(v, ~mask[..., None])
    mistakes = {
        "Those are the scores. Take their log_softmax.": scores(v),
        "Those are probabilities. Return their logarithms.": scores(v).softmax(2),
        "The softmax is over j, the last axis.": scores(v).log_softmax(1),
        "Weigh each dimension by v.": scores(1).log_softmax(2),
        "Use v once, and not on both sides.": scores(v * v).log_softmax(2),
        "Padding cannot be copied.": ((v * h) @ h.mT).log_softmax(2),
        "Hide the columns of padding, and not its rows.": hiding_rows.log_softmax(2),
    }
    got = module(h, mask)
    expect(isinstance(got, Tensor), "forward must return a tensor. Is a `return` missing?")
    # Clamping makes -10,000 and -inf equal, so that either may be used to hide the padding.
    clamped = {hint: result.clamp(min=-50) for hint, result in mistakes.items()}
    expect_output(module, got.clamp(min=-50), scores(v).log_softmax(2).clamp(min=-50), clamped)
    is_safe = module(30 * h, mask)[0].isfinite().all()
    expect(is_safe, "A tiny probability rounded to 0 before its logarithm. Use `log_softmax`.")


def check_copy_loss(answer: Any) -> None:
    is_referent = torch.tensor([[True, False, True, False], [False, False, False, True]])
    for first in ([1.0, 0.0, 2.0, -1.0], [0.0, 300.0, 1.0, 0.0]):
        log_p = torch.tensor([first, [0.5, 0.0, 1.0, 2.0]]).log_softmax(1)
        losses = copy_loss(log_p, is_referent)
        mistakes = {
            "Add the probabilities, not their logarithms: any one will do.": (
                -log_p[is_referent].sum() / 2
            ),
            "The loss is minus the logarithm.": -losses.mean(),
            "Take the mean over the mentions.": losses.sum(),
            "A log-probability of 0 is a probability of 1. Fill the others with -10,000.": (
                -(log_p * is_referent).logsumexp(1).mean()
            ),
            "A tiny probability rounded to 0. Use `logsumexp`.": torch.inf,
        }
        compare(read_only(answer)(log_p, is_referent), losses.mean(), "copy_loss", mistakes)
    expect_gradient(answer(log_p.requires_grad_(), is_referent))
