"""What the learner's collator needs to know about a tokenizer and a corpus."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spanbert_lite.text.tokenizer import structural_ids
from spanbert_lite.text.words import WordStarts


@dataclass(frozen=True)
class Vocabulary:
    cls_id: int
    sep_id: int
    pad_id: int
    mask_id: int
    unigram: np.ndarray  # (V,): each token's share of the corpus
    word_starts: Callable[[np.ndarray], np.ndarray]  # from n ids to n booleans

    @classmethod
    def of(cls, tokenizer: Any, counts: np.ndarray) -> "Vocabulary":
        """One is added to each count, so that no token of ordinary text is impossible."""
        smoothed = counts + 1.0
        smoothed[structural_ids(tokenizer)] = 1e-6
        special = [getattr(tokenizer, f"{name}_token_id") for name in ("cls", "sep", "pad", "mask")]
        cls_id, sep_id, pad_id, mask_id = special
        unigram = smoothed / smoothed.sum()
        return cls(cls_id, sep_id, pad_id, mask_id, unigram, WordStarts(tokenizer))
