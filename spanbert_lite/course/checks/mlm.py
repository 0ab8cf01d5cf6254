"""Lesson 04."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, gelu, nll_loss

from spanbert_lite.course.checks.modules import (
    Shapes,
    Weights,
    expect_output,
    linear,
    linear_shapes,
    norm,
    norm_shapes,
    randomised,
)
from spanbert_lite.course.exercises import (
    FiniteGenerator,
    compare,
    expect,
    expect_repeatable,
    expect_whole_numbers,
)
from spanbert_lite.heads.vocabulary_loss import vocabulary_loss
from spanbert_lite.masking.spans import mask_budget


def choose_tokens(answer: Any) -> None:
    seen: set[int] = set()
    for seed in range(200):
        n = [54, 7, 1, 30][seed % 4]
        positions = list(answer(n, FiniteGenerator(seed)))
        expect_whole_numbers(positions)
        told = f"For n = {n} it gave {[int(i) for i in positions]}."
        expect(len(positions) == mask_budget(n), f"{told} Choose {mask_budget(n)}: round 15% up.")
        expect(all(0 <= i < n for i in positions), f"{told} Positions run from 0 to n - 1.")
        expect(len(set(positions)) == len(positions), f"{told} Choose without replacement.")
        seen.update(positions if n == 54 else ())
    expect(len(seen) == 54, "Some positions are never chosen. Draw from all n, with `rng`.")
    expect_repeatable(lambda rng: answer(54, rng))


def mask_tokens(answer: Any) -> None:
    original, mask_id, positions = np.arange(1000, 1054), 4, np.arange(0, 54, 6)
    chosen, shown, random_tokens = np.isin(np.arange(54), positions), [], []
    for seed in range(400):
        ids = original.copy()
        result = answer(ids, positions, mask_id, 30_000, FiniteGenerator(seed))
        expect(isinstance(result, tuple) and len(result) == 2, "Return two arrays: inputs, labels.")
        inputs, labels = result
        expect(all(isinstance(x, np.ndarray) for x in result), "Both must be NumPy arrays.")
        expect((ids == original).all(), "It changed `ids`. Work on a copy.")
        expect(inputs.shape == labels.shape == ids.shape, "Both results need the length of `ids`.")
        expect(inputs.dtype.kind == labels.dtype.kind == "i", "Ids and labels must be integers.")
        expect((labels == -100)[~chosen].all(), "Label the tokens that were not chosen with -100.")
        expect(
            (labels == ids)[chosen].all(),
            "The label of each chosen token is its original id, also when it is left unchanged.",
        )
        expect((inputs == ids)[~chosen].all(), "It changed a token that was not chosen.")
        shown.append(np.select([inputs == mask_id, inputs == ids], [0, 2], 1)[chosen])
        random_tokens += inputs[(inputs != mask_id) & (inputs != ids)].tolist()
    is_mixed = any(len(set(outcomes)) > 1 for outcomes in shown)
    expect(is_mixed, "All chosen tokens were treated alike. Draw 80/10/10 for each token.")
    expect_80_10_10(np.concatenate(shown).tolist(), "chosen tokens")
    is_any = (
        len(set(random_tokens)) > 200 and 0 <= min(random_tokens) <= max(random_tokens) < 30_000
    )
    expect(is_any, "A random token may be any id below `vocab_size`, and each is equally likely.")
    expect_repeatable(lambda rng: answer(original.copy(), positions, mask_id, 30_000, rng))


def expect_80_10_10(outcomes: list[int], what: str) -> None:
    shares = np.bincount(outcomes, minlength=3) / len(outcomes)
    expect(
        np.abs(shares - [0.8, 0.1, 0.1]).max() < 0.03,
        f"Of the {what}, {shares[0]:.0%} became [MASK], {shares[1]:.0%} random and "
        f"{shares[2]:.0%} stayed, not 80/10/10. Make one draw, and compare it with 0.8 and 0.9.",
    )


def mlm_shapes(H: int, V: int) -> Shapes:
    return {"bias": (V,)} | linear_shapes("dense", H, H) | norm_shapes("norm", H)


def mlm_logits(w: Weights, states: Tensor, embeddings: Tensor) -> Tensor:
    return norm(w, "norm", gelu(linear(w, "dense", states))) @ embeddings.T + w["bias"]


def MlmHead(answer: Any) -> None:
    module, states = answer(8, 11), torch.randn(3, 8)
    embeddings = torch.randn(11, 8, requires_grad=True)
    expect(not getattr(module, "bias", torch.zeros(1)).any(), "The bias starts as zeros.")
    w = randomised(module, mlm_shapes(8, 11), "H = 8 and V = 11")
    dense, wanted = linear(w, "dense", states), mlm_logits(w, states, embeddings)
    wrong_y = {
        "GELU is missing.": norm(w, "norm", dense),
        "The activation is GELU, not ReLU.": norm(w, "norm", dense.relu()),
        "LayerNorm is missing.": gelu(dense),
        "LayerNorm comes after GELU, not before.": gelu(norm(w, "norm", dense)),
    }
    mistakes = {text: y @ embeddings.T + w["bias"] for text, y in wrong_y.items()} | {
        "The bias is missing.": wanted - w["bias"],
        "Return logits, with no softmax.": wanted.softmax(-1),
        "That is y. Now score it against every embedding.": norm(w, "norm", gelu(dense)),
    }
    expect_output(module, module(states, embeddings), wanted, mistakes)
    expect(embeddings.grad is not None, "Do not detach the embeddings. They learn here too.")
    batch = torch.randn(2, 4, 8)
    compare(module(batch, embeddings), mlm_logits(w, batch, embeddings), "For (B, T, H), it")


def mlm_loss(answer: Any) -> None:
    logits = torch.randn(2, 4, 120, generator=torch.Generator().manual_seed(0))
    labels = torch.tensor([[-100, 7, 0, 3], [-100, -100, 9, -100]])
    flat, targets = logits.flatten(0, 1), labels.flatten()
    kept, ids = flat[targets >= 0], targets[targets >= 0]
    total = vocabulary_loss(flat, torch.eye(120), torch.zeros(120), targets)
    rows = [cross_entropy(row, row_labels) for row, row_labels in zip(logits, labels, strict=True)]
    mistakes = {
        "That is the sum. Divide by the number of targets.": total,
        "Divide by the number of targets, not of positions.": total / 8,
        "A log-probability is negative, so it needs a minus sign.": -total / 4,
        "That is a mean of row means. Every target should count the same.": sum(rows) / 2,
        "-100 is being used as an index. Leave those out.": cross_entropy(flat, targets % 120),
        "The softmax runs over the vocabulary, the last axis.": nll_loss(kept.log_softmax(0), ids),
        "The softmax runs over the last axis, the vocabulary.": nll_loss(
            logits.log_softmax(1).flatten(0, 1), targets
        ),
        "Token 0 is a real target too.": cross_entropy(flat[targets > 0], targets[targets > 0]),
    }
    got = answer(logits.clone().requires_grad_(), labels)
    compare(got, total / 4, "On a batch with 4 targets, it", mistakes)
    expect(getattr(got, "requires_grad", False), "Return a tensor, so that it has a gradient.")
    large = answer(300 * logits, labels)
    expect(large.isfinite(), "With large logits it is infinite. Use log_softmax, which is stable.")


EXERCISES = {check.__name__: check for check in (choose_tokens, mask_tokens, MlmHead, mlm_loss)}
