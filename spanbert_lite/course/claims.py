"""Feed the learner's KGAT: one input for a claim with each sentence of its evidence."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from spanbert_lite.course.reading import padded_inputs, question_windows
from spanbert_lite.report import InputError
from spanbert_lite.text.sentences import split_sentences

MOST_SENTENCES = 300


def evidence_sentences(passage: str) -> list[str]:
    sentences = [s for line in passage.splitlines() for s in split_sentences(line) if s.strip()]
    if not 0 < len(sentences) <= MOST_SENTENCES:
        raise InputError(f"Give from 1 to {MOST_SENTENCES} sentences of evidence.")
    return sentences


def claim_batch(tokenizer: Any, claims: Sequence[tuple[str, Sequence[str]]]) -> dict[str, Tensor]:
    """`ids`, `mask` and `segments`, each (B, N, T). Every claim must have N sentences."""
    nodes = []
    for claim, evidence in claims:
        if not claim.strip():
            raise InputError("Type a claim.")
        for number, sentence in enumerate(evidence, start=1):
            windows, offsets = question_windows(tokenizer, claim, sentence)
            if len(windows) > 1:
                raise InputError(f"Sentence {number} has {len(offsets):,} tokens. Split it up.")
            nodes += windows
    return {name: x.unflatten(0, (len(claims), -1)) for name, x in padded_inputs(nodes).items()}
