"""Turn rows of piece ids into a masked, padded batch with MLM and SBO targets."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from spanbert_lite.masking.baselines import sample_pieces, sample_words
from spanbert_lite.masking.corruption import corrupt_spans, unigram_sampler
from spanbert_lite.masking.spans import Sampler, Span, merge_spans, sample_spans
from spanbert_lite.report import InputError
from spanbert_lite.text.padding import pad_rows
from spanbert_lite.text.tokenizer import structural_ids
from spanbert_lite.text.words import WordStarts

IGNORE = -100  # the label that PyTorch's cross-entropy skips
SAMPLERS: dict[str, Any] = {
    "span": sample_spans,
    "span-whole-words": partial(sample_spans, whole_words=True),
    "word": sample_words,
    "piece": sample_pieces,
}


class SpanMaskingCollator:
    """Masks examples that need hold only `input_ids`, special tokens included.

    Returns tensors:
        input_ids, attention_mask  (B, T)     the corrupted text, padded on the right
        labels                     (B, T)     the original id where masked, -100 elsewhere
        masked_positions           (B, M)     each masked piece's position i, padded with -1
        boundaries                 (B, M, 2)  its span's (s - 1, e + 1); -1 if it has no SBO target

    Args:
        masking: a name in SAMPLERS, or your own `sampler(word_starts, rng)`.
        mask_rate: the share of pieces that a named sampler hides.
        unigram_counts: (V,) corpus counts to draw random replacements from. Without them the
            batch's own pieces stand in for the corpus.
        seed: makes a row's masks depend on its ids alone, as for dev text. Without it they are
            drawn afresh from torch's generator, which `Trainer` seeds in each worker.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        *,
        masking: str | Sampler = "span",
        mask_rate: float = 0.15,
        unigram_counts: np.ndarray | None = None,
        seed: int | None = None,
    ):
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError("The collator takes a tokenizer, such as sl.load_tokenizer(name).")
        if not callable(masking) and masking not in SAMPLERS:
            raise InputError(f"masking must be one of {list(SAMPLERS)}, not {masking!r}.")
        if not 0 < mask_rate <= 1:
            raise InputError(f"mask_rate must be above 0 and at most 1, not {mask_rate}.")
        self.tokenizer = tokenizer
        self.sampler = masking if callable(masking) else partial(SAMPLERS[masking], rate=mask_rate)
        self.seed = seed
        self._unigram_counts = unigram_counts
        self._word_starts = WordStarts(tokenizer)
        self._is_text = np.ones_like(self._word_starts.opens)  # (V,)
        self._is_text[structural_ids(tokenizer)] = False

    def __call__(
        self, examples: Sequence[Any], rngs: Sequence[np.random.Generator] | None = None
    ) -> dict[str, torch.Tensor]:
        """`rngs` gives each row a generator of its own, which makes its masks reproducible."""
        rows = [row if isinstance(row, Mapping) else {"input_ids": row} for row in examples]
        if not rows or any(isinstance(row.get("input_ids"), str | None) for row in rows):
            raise InputError("Each example needs input_ids. Tokenise it first: tokenizer(text).")
        original = pad_rows(
            [row["input_ids"] for row in rows], self.tokenizer.pad_token_id
        )  # (B, T)
        is_text = self._is_text[original]  # (B, T)
        counts = self._unigram_counts
        draw_pieces = unigram_sampler(np.bincount(original[is_text]) if counts is None else counts)
        mask_id = self.tokenizer.mask_token_id

        input_ids, labels = original.copy(), np.full_like(original, IGNORE)
        targets = []  # for each row, (i, s - 1, e + 1) for each masked position i
        for b, rng in enumerate(rngs or [self._rng(row["input_ids"]) for row in rows]):
            row_targets = []
            for start, stop in _segments(is_text[b]):
                ids = original[b, start:stop]
                spans = _checked(self.sampler(self._word_starts(ids), rng), len(ids))
                input_ids[b, start:stop] = corrupt_spans(ids, spans, mask_id, draw_pieces, rng)
                for s, e in merge_spans(spans):
                    labels[b, start + s : start + e + 1] = ids[s : e + 1]
                    # A special token is never a boundary, so a span at either end has no target.
                    inside = s > 0 and e < len(ids) - 1
                    left, right = (start + s - 1, start + e + 1) if inside else (-1, -1)
                    row_targets += [(start + i, left, right) for i in range(s, e + 1)]
            targets.append(row_targets or [(-1, -1, -1)])
        padded = pad_rows(targets, -1)  # (B, M, 3)

        batch = {
            "input_ids": input_ids,
            "attention_mask": original != self.tokenizer.pad_token_id,
            "labels": labels,
            "masked_positions": padded[..., 0],
            "boundaries": padded[..., 1:],
        }
        if "token_type_ids" in rows[0]:
            batch["token_type_ids"] = pad_rows([row["token_type_ids"] for row in rows], 0)
        return {name: torch.tensor(value, dtype=torch.long) for name, value in batch.items()}

    def _rng(self, ids: Sequence[int]) -> np.random.Generator:
        if self.seed is None:
            return np.random.default_rng(int(torch.randint(2**62, ())))
        return np.random.default_rng([self.seed, *np.asarray(ids).tolist()])


def _segments(is_text: np.ndarray) -> Iterator[tuple[int, int]]:
    """The [start, stop) of each run of text between special tokens."""
    edges = np.flatnonzero(np.diff(is_text, prepend=False, append=False)).tolist()
    return zip(edges[::2], edges[1::2], strict=True)


def _checked(spans: Sequence[Span], n: int) -> list[Span]:
    for s, e in spans:
        if not 0 <= s <= e < n:
            raise InputError(
                f"The sampler returned the span ({s}, {e}) for {n} pieces. "
                "Both ends are inclusive, and must lie inside the block."
            )
    return list(spans)
