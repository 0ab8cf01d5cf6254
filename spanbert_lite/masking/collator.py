"""Turn rows of piece ids into a masked, padded batch with each head's targets."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from spanbert_lite.masking.baselines import sample_pieces, sample_tagged, sample_words
from spanbert_lite.masking.corruption import corrupt_spans, unigram_sampler
from spanbert_lite.masking.mentions import (
    Mention,
    copy_targets,
    noun_groups,
    sample_around,
    sample_mentions,
)
from spanbert_lite.masking.spans import Sampler, Span, mask_budget, sample_mixed, sample_spans
from spanbert_lite.report import InputError
from spanbert_lite.text.tokenizer import pad_rows, structural_ids
from spanbert_lite.text.words import WordStarts

IGNORE = -100  # the label that PyTorch's cross-entropy skips
SAMPLERS: dict[str, Any] = {
    "span": sample_spans,
    "span-whole-words": partial(sample_spans, whole_words=True),
    "mixed": sample_mixed,
    "word": sample_words,
    "piece": sample_pieces,
    "entity": sample_tagged,
    "noun-phrase": sample_tagged,
}


class SpanMaskingCollator:
    """Masks examples that need hold only `input_ids`, special tokens included.

    Returns tensors:
        input_ids, attention_mask  (B, T)     the corrupted text, padded on the right
        labels                     (B, T)     the original id where masked, -100 elsewhere
        masked_positions           (B, M)     each masked piece's position i, padded with -1
        boundaries                 (B, M, 2)  its span's (s - 1, e + 1); -1 if it has no SBO target
        mentions, referents                   with a `mention_share`: see `copy_targets`

    Args:
        masking: a name in SAMPLERS, or your own `sampler(word_starts, rng)`. For entity and
            noun-phrase, each example also needs `tags`: see text/tags.py.
        mask_rate: the share of pieces that a named sampler hides.
        unigram_counts: (V,) corpus counts to draw random replacements from. Without them the
            batch's own pieces stand in for the corpus.
        seed: makes a row's masks depend on its ids alone, as for dev text. Without it they are
            drawn afresh from torch's generator, which `Trainer` seeds in each worker.
        pad_to_multiple_of: rounds T up, so that the hardware meets fewer shapes.
        mention_share: the share of those pieces that goes first to repeated nouns, as in
            CorefBERT. Each example then needs `nouns`, which are tags like those above.
        per_piece: draws 80/10/10 for each piece, not for each span.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        *,
        masking: str | Sampler = "span",
        mask_rate: float = 0.15,
        unigram_counts: np.ndarray | None = None,
        seed: int | None = None,
        pad_to_multiple_of: int = 1,
        mention_share: float = 0,
        per_piece: bool = False,
    ):
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError("The collator takes a tokenizer, such as sl.load_tokenizer(name).")
        if not callable(masking) and masking not in SAMPLERS:
            raise InputError(f"masking must be one of {list(SAMPLERS)}, not {masking!r}.")
        if not 0 < mask_rate <= 1:
            raise InputError(f"mask_rate must be above 0 and at most 1, not {mask_rate}.")
        if pad_to_multiple_of < 1:
            raise InputError(f"pad_to_multiple_of must be 1 or more, not {pad_to_multiple_of}.")
        if not 0 <= mention_share <= 1:
            raise InputError(f"mention_share must be from 0 to 1, not {mention_share}.")
        self.tokenizer, self.masking, self.mask_rate = tokenizer, masking, mask_rate
        self.mention_share, self.per_piece = mention_share, per_piece
        self.seed, self.pad_to_multiple_of = seed, pad_to_multiple_of
        self._tagged = not callable(masking) and SAMPLERS[masking] is sample_tagged
        self._draw_pieces = None if unigram_counts is None else unigram_sampler(unigram_counts)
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
        needed = ["tags"] * self._tagged + ["nouns"] * bool(self.mention_share)
        if lacking := [name for name in needed if any(name not in row for row in rows)]:
            cure = "sl.pretrain makes them."
            raise InputError(f"This masking needs {lacking[0]} in each example. {cure}")
        pad_id, mask_id = self.tokenizer.pad_token_id, self.tokenizer.mask_token_id
        longest = max(len(row["input_ids"]) for row in rows)
        T = longest + -longest % self.pad_to_multiple_of
        original = pad_rows([row["input_ids"] for row in rows], pad_id, T)  # (B, T)
        is_text, word_starts = self._is_text[original], self._word_starts(original)  # (B, T)
        draw_pieces = self._draw_pieces or unigram_sampler(np.bincount(original[is_text]))
        rngs = rngs or self._rngs(rows)

        input_ids, masked = original.copy(), np.zeros_like(is_text)
        mentions: list[list[Mention]] = [[] for _ in rows]
        for b, start, stop in _segments(is_text):
            text, rng = (b, slice(start, stop)), rngs[b]
            tags = {name: np.asarray(rows[b][name][start:stop]) for name in needed}
            word_starts[b, start] = True
            spans, chosen = self._choose(original[text], word_starts[text], tags, rng)
            mentions[b] += [mention.moved(start) for mention in chosen]
            if self.per_piece:
                spans = [(i, i) for s, e in spans for i in range(s, e + 1)]
            input_ids[text] = corrupt_spans(original[text], spans, mask_id, draw_pieces, rng)
            for s, e in spans:
                masked[b, start + s : start + e + 1] = True

        positions, boundaries = _targets(masked, is_text)
        batch = {
            "input_ids": input_ids,
            "attention_mask": original != pad_id,
            "labels": np.where(masked, original, IGNORE),
            "masked_positions": positions,
            "boundaries": boundaries,
        }
        if self.mention_share:
            batch["mentions"], batch["referents"] = copy_targets(mentions, T)
        if "token_type_ids" in rows[0]:
            batch["token_type_ids"] = pad_rows([row["token_type_ids"] for row in rows], 0, T)
        return {name: torch.from_numpy(value.astype(np.int64)) for name, value in batch.items()}

    def noun_groups(self, ids: np.ndarray, nouns: np.ndarray) -> list[list[Span]]:
        return noun_groups([self._word_starts.spelling[piece] for piece in ids.tolist()], nouns)

    def _choose(
        self, ids: np.ndarray, word_starts: np.ndarray, tags: dict[str, np.ndarray], rng: Any
    ) -> tuple[list[Span], list[Mention]]:
        """The spans to hide in one segment, and the mentions among them."""

        def sample(where: Any, rate: float) -> list[Span]:
            starts = word_starts[where]
            if callable(self.masking):
                return _checked(self.masking(starts, rng), len(starts))
            more = {"tags": tags["tags"][where]} if self._tagged else {}
            return SAMPLERS[self.masking](starts, rng, rate, **more)

        if not self.mention_share:
            return sample(slice(None), self.mask_rate), []
        budget = mask_budget(len(ids), self.mask_rate)
        groups = self.noun_groups(ids, tags["nouns"])
        mentions = sample_mentions(groups, max(1, round(self.mention_share * budget)), rng)
        spans = [mention.span for mention in mentions]
        left = budget - sum(e - s + 1 for s, e in spans)
        rest = sample_around(
            mentions, len(ids), lambda free: sample(free, min(1, left / len(free)))
        )
        return sorted(spans + rest), mentions

    def _rngs(self, rows: Sequence[Mapping[str, Any]]) -> list[np.random.Generator]:
        if self.seed is None:
            return [np.random.default_rng(int(torch.randint(2**62, ())))] * len(rows)
        ids = (np.asarray(row["input_ids"]).tolist() for row in rows)
        return [np.random.default_rng([self.seed, *row]) for row in ids]


def _segments(is_text: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """The row and [start, stop) of each run of text between special tokens."""
    rows, edges = np.diff(is_text, prepend=False, append=False).nonzero()
    return zip(rows[::2].tolist(), edges[::2].tolist(), edges[1::2].tolist(), strict=True)


def _targets(masked: np.ndarray, is_text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each masked position i (B, M), and the nearest unmasked ones on its two sides (B, M, 2)."""
    B, T = masked.shape
    b, i = masked.nonzero()  # (N,): every masked piece of the batch
    opens = (np.diff(b, prepend=-1) != 0) | (np.diff(i, prepend=-1) != 1)  # i == s
    span = np.cumsum(opens) - 1  # (N,): which span each is in
    s, e = i[opens][span], i[np.roll(opens, -1)][span]
    # A special token is never a boundary, so a span at either end of a segment has no target.
    has_target = (s > 0) & (e < T - 1) & is_text[b, s - 1] & is_text[b, (e + 1) % T]

    m = np.arange(len(b)) - np.searchsorted(b, b)  # (N,): each one's place among its row's
    M = m.max(initial=0) + 1
    positions, boundaries = np.full((B, M), -1), np.full((B, M, 2), -1)
    positions[b, m] = i
    boundaries[b, m] = np.where(has_target, [s - 1, e + 1], -1).T
    return positions, boundaries


def _checked(spans: Sequence[Span], n: int) -> list[Span]:
    for s, e in spans:
        if not 0 <= s <= e < n:
            raise InputError(
                f"The sampler returned the span ({s}, {e}) for {n} pieces. "
                "Both ends are inclusive, and must lie inside the block."
            )
    return list(spans)
