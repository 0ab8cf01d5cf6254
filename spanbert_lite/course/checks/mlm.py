"""Lesson 02."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, gelu, nll_loss

from spanbert_lite.course.exercises import FiniteGenerator, compare, expect, expect_repeatable
from spanbert_lite.heads.mlm import MlmHead
from spanbert_lite.heads.vocabulary_loss import vocabulary_loss


def mask_pieces(answer: Any) -> None:
    original, mask_id = np.arange(1000, 1054), 4
    shown, patterns, random_pieces = [], set(), []
    for seed in range(400):
        ids = original.copy()
        inputs, labels = map(np.asarray, answer(ids, mask_id, 30_000, FiniteGenerator(seed)))
        expect((ids == original).all(), "It changed `ids`. Work on a copy.")
        expect(inputs.shape == labels.shape == ids.shape, "Both results need the length of `ids`.")
        expect(inputs.dtype.kind == labels.dtype.kind == "i", "Ids and labels must be integers.")
        chosen = labels != -100
        expect(not chosen.all(), "Label the pieces that were not chosen with -100.")
        expect((labels == ids)[chosen].all(), "A label is the original id, not its replacement.")
        expect((inputs == ids)[~chosen].all(), "Every piece that you change needs a label.")
        expect(
            chosen.sum() == 9,
            f"{chosen.sum()} of 54 pieces have labels, but ceil(0.15 × 54) is 9. Round up, choose "
            "without replacement, and label the pieces that you leave unchanged too.",
        )
        shown.append(np.select([inputs == mask_id, inputs == ids], [0, 2], 1)[chosen])
        random_pieces += inputs[(inputs != mask_id) & (inputs != ids)].tolist()
        patterns.add(chosen.tobytes())
    expect(len(patterns) > 300, "It keeps choosing the same pieces. Draw them from `rng`.")
    is_mixed = any(len(set(outcomes)) > 1 for outcomes in shown)
    expect(is_mixed, "All of a text's chosen pieces met one fate. Draw 80/10/10 for each piece.")
    expect_80_10_10(np.concatenate(shown).tolist(), "chosen pieces")
    is_any = (
        len(set(random_pieces)) > 200 and 0 <= min(random_pieces) <= max(random_pieces) < 30_000
    )
    expect(is_any, "A random piece may be any id below `vocab_size`, and not only the text's own.")
    expect_repeatable(lambda rng: answer(original.copy(), mask_id, 30_000, rng))


def expect_80_10_10(outcomes: list[int], what: str) -> None:
    shares = np.bincount(outcomes, minlength=3) / len(outcomes)
    expect(
        np.abs(shares - [0.8, 0.1, 0.1]).max() < 0.03,
        f"Of the {what}, {shares[0]:.0%} became [MASK], {shares[1]:.0%} random and "
        f"{shares[2]:.0%} stayed, not 80/10/10. Make one draw, and compare it with 0.8 and 0.9.",
    )


@torch.no_grad()
def mlm_logits(answer: Any) -> None:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        states, embeddings, bias = torch.randn(3, 8), torch.randn(11, 8), torch.randn(11)
        head = MlmHead(nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8), nn.Parameter(bias))
    dense, norm = head.dense, head.layer_norm
    wanted = head(states) @ embeddings.T + bias
    wrong_y = {
        "GELU is missing.": norm(dense(states)),
        "The activation is GELU, not ReLU.": norm(dense(states).relu()),
        "LayerNorm is missing.": gelu(dense(states)),
        "LayerNorm comes after GELU, not before.": gelu(norm(dense(states))),
    }
    mistakes = {text: y @ embeddings.T + bias for text, y in wrong_y.items()} | {
        "The bias is missing.": wanted - bias,
        "Return logits, with no softmax.": wanted.softmax(-1),
        "That is y. Now score it against every embedding.": head(states),
    }
    compare(answer(states, head, embeddings), wanted, "For M = 3 and V = 11, it", mistakes)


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
        "Piece 0 is a real target too.": cross_entropy(flat[targets > 0], targets[targets > 0]),
    }
    compare(answer(logits, labels), total / 4, "On a batch with 4 targets, it", mistakes)


EXERCISES = {check.__name__: check for check in (mask_pieces, mlm_logits, mlm_loss)}
