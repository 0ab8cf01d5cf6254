"""Turn rows of token ids into one masked, padded batch, with what the heads need to predict.

SpanBERT's masking needs only the token ids. On a first reading, skip the lines about `tags`,
`nouns` and `mentions`. They are for masking named entities, and for CorefBERT.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from spanbert_lite.masking.baselines import sample_pieces, sample_tagged, sample_words
from spanbert_lite.masking.corruption import corrupt_spans, unigram_sampler
from spanbert_lite.masking.mentions import Mention, copy_targets, noun_groups, sample_with_mentions
from spanbert_lite.masking.spans import Sampler, merge_spans, sample_mixed, sample_spans
from spanbert_lite.report import InputError
from spanbert_lite.text.spans import TokenSpan
from spanbert_lite.text.tokenizer import structural_ids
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
    """Masks a list of examples. Each needs only `input_ids`, with its special tokens.

    The result is a dict of tensors. M is the largest number of masked tokens in one row.

        input_ids         (B, T)     the corrupted text, padded on the right
        attention_mask    (B, T)     1 for a token, and 0 for padding
        labels            (B, T)     the original id at a masked position, and -100 elsewhere
        masked_positions  (B, M)     the position i of each masked token, padded with -1
        boundaries        (B, M, 2)  the positions (s - 1, e + 1) beside that token's span (s, e),
                                     or -1 if the span has no text on one side

    For `[CLS] designed by [MASK] [MASK] in 1851 [SEP]`, masked_positions is [3, 4], and boundaries
    is [[2, 5], [2, 5]]: both tokens have the boundaries "by" and "in".

    Args:
        masking: A name in SAMPLERS, or your own `sampler(word_starts, rng)`. For entity and
            noun-phrase, each example also needs `tags` (see text/tags.py).
        mask_rate: The share of the tokens that a named sampler hides.
        unigram_counts: (V,) How often each token occurs in the corpus. Random replacements are
            drawn from these counts. Without them, they are drawn from the batch's own tokens.
        seed: With a seed, a row's masks depend only on its ids, which suits validation text.
            Without one, each call draws new masks from PyTorch's random generator.
        pad_to_multiple_of: Round T up to a multiple of this, so that there are fewer shapes.
        mention_share: For CorefBERT, the share of the budget that goes first to repeated nouns.
            Each example then needs `nouns`, and the result also has `mentions` and `referents`
            (see masking/mentions.py).
        per_piece: Apply the 80/10/10 rule to each token alone, and not to each span.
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
        self._pad_id, self._mask_id = tokenizer.pad_token_id, tokenizer.mask_token_id
        self._draw_tokens = None if unigram_counts is None else unigram_sampler(unigram_counts)
        self._word_starts = WordStarts(tokenizer)  # from token ids to True at each word's start
        self._is_text = np.ones(len(self._word_starts.spelling), bool)  # (V,)
        self._is_text[structural_ids(tokenizer)] = False  # [CLS], [SEP] and [PAD] are not text
        self._tag_names = []  # what each example must have beside its input_ids
        if not callable(masking) and SAMPLERS[masking] is sample_tagged:
            self._tag_names.append("tags")
        if mention_share:
            self._tag_names.append("nouns")

    def __call__(
        self, examples: Sequence[Any], rngs: Sequence[np.random.Generator] | None = None
    ) -> dict[str, torch.Tensor]:
        """`rngs` gives each row its own random generator, which makes its masks reproducible."""
        rows = self._checked_rows(examples)
        rngs = rngs or self._default_rngs(rows)

        # 1. Pad the rows to one length.
        longest = max(len(row["input_ids"]) for row in rows)
        T = self.pad_to_multiple_of * math.ceil(longest / self.pad_to_multiple_of)
        original = _padded([row["input_ids"] for row in rows], (T,), self._pad_id)  # (B, T)
        is_text, word_starts = self._is_text[original], self._word_starts(original)  # both (B, T)
        draw_tokens = self._draw_tokens or unigram_sampler(np.bincount(original[is_text]))

        # 2. Choose and corrupt spans in each segment, which is a run of text between special
        #    tokens. SpanBERT has one segment in a row, and BERT has two.
        input_ids, labels = original.copy(), np.full_like(original, IGNORE)
        positions: list[list[int]] = [[] for _ in rows]
        boundaries: list[list[tuple[int, int]]] = [[] for _ in rows]
        mentions: list[list[Mention]] = [[] for _ in rows]
        for b, start, stop in _segments(is_text):
            ids, starts = original[b, start:stop], word_starts[b, start:stop]
            starts[0] = True  # a segment always begins with a new word
            tags = {name: np.asarray(rows[b][name][start:stop]) for name in self._tag_names}
            spans, chosen_mentions = self._choose(ids, starts, tags, rngs[b])
            mentions[b] += [mention.moved(start) for mention in chosen_mentions]
            if self.per_piece:
                spans = [(i, i) for s, e in spans for i in range(s, e + 1)]
            input_ids[b, start:stop] = corrupt_spans(
                ids, spans, self._mask_id, draw_tokens, rngs[b]
            )

            # 3. Note the position and the boundaries of each hidden token. A special token is never
            #    a boundary, so SBO skips a span that touches either end of its segment.
            for s, e in merge_spans(spans):
                has_boundaries = s > 0 and e < len(ids) - 1
                s, e = start + s, start + e  # positions in the row, no longer in the segment
                for i in range(s, e + 1):
                    positions[b].append(i)
                    boundaries[b].append((s - 1, e + 1) if has_boundaries else (-1, -1))
            labels[b, positions[b]] = original[b, positions[b]]

        M = max(1, *map(len, positions))
        batch = {
            "input_ids": input_ids,
            "attention_mask": original != self._pad_id,
            "labels": labels,
            "masked_positions": _padded(positions, (M,), -1),
            "boundaries": _padded(boundaries, (M, 2), -1),
        }
        if self.mention_share:
            batch["mentions"], batch["referents"] = copy_targets(mentions, T)
        if "token_type_ids" in rows[0]:
            batch["token_type_ids"] = _padded([row["token_type_ids"] for row in rows], (T,), 0)
        return {name: torch.from_numpy(value.astype(np.int64)) for name, value in batch.items()}

    def _choose(
        self, ids: np.ndarray, word_starts: np.ndarray, tags: dict[str, np.ndarray], rng: Any
    ) -> tuple[list[TokenSpan], list[Mention]]:
        """The spans to hide in one segment, and for CorefBERT the mentions among them."""

        def sample(allowed: np.ndarray, rate: float) -> list[TokenSpan]:
            """Run the sampler on the tokens at the `allowed` positions."""
            if callable(self.masking):
                return _checked_spans(self.masking(word_starts[allowed], rng), len(allowed))
            if "tags" in tags:
                return sample_tagged(word_starts[allowed], rng, rate, tags=tags["tags"][allowed])
            return SAMPLERS[self.masking](word_starts[allowed], rng, rate)

        if not self.mention_share:  # the usual case: the sampler may choose any token
            return sample(np.arange(len(ids)), self.mask_rate), []
        groups = self.noun_groups(ids, tags["nouns"])
        return sample_with_mentions(
            groups, len(ids), self.mask_rate, self.mention_share, sample, rng
        )

    def noun_groups(self, ids: np.ndarray, nouns: np.ndarray) -> list[list[TokenSpan]]:
        """The nouns of a row, grouped by their spelling."""
        return noun_groups([self._word_starts.spelling[token] for token in ids.tolist()], nouns)

    def _checked_rows(self, examples: Sequence[Any]) -> list[Mapping[str, Any]]:
        rows = [row if isinstance(row, Mapping) else {"input_ids": row} for row in examples]
        if not rows or any(isinstance(row.get("input_ids"), str | None) for row in rows):
            raise InputError("Each example needs input_ids. Tokenise it first: tokenizer(text).")
        for name in self._tag_names:
            if any(name not in row for row in rows):
                raise InputError(
                    f"This masking needs {name} in each example. sl.pretrain makes them."
                )
        return rows

    def _default_rngs(self, rows: Sequence[Mapping[str, Any]]) -> list[np.random.Generator]:
        if self.seed is None:
            return [np.random.default_rng(int(torch.randint(2**62, ())))] * len(rows)
        ids = (np.asarray(row["input_ids"]).tolist() for row in rows)
        return [np.random.default_rng([self.seed, *row]) for row in ids]


def _padded(rows: Sequence[Any], shape: tuple[int, ...], value: int) -> np.ndarray:
    """(B, *shape): each row, followed by `value`."""
    padded = np.full((len(rows), *shape), value, np.int64)
    for b, row in enumerate(rows):
        if len(row):
            padded[b, : len(row)] = row
    return padded


def _segments(is_text: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """The row, the start and the exclusive end of each run of True in `is_text` (B, T)."""
    # The value changes twice for each run: once at its start, and once just after its end.
    rows, changes = np.diff(is_text, prepend=False, append=False).nonzero()
    return zip(rows[::2].tolist(), changes[::2].tolist(), changes[1::2].tolist(), strict=True)


def _checked_spans(spans: Sequence[TokenSpan], n: int) -> list[TokenSpan]:
    for s, e in spans:
        if not 0 <= s <= e < n:
            raise InputError(
                f"The sampler returned the span ({s}, {e}) for {n} tokens. "
                "Both ends are inclusive, and must lie inside the block."
            )
    return list(spans)
