"""Find where words start, from piece ids alone, for any kind of tokenizer."""

import string
import unicodedata

import numpy as np
from transformers import PreTrainedTokenizerBase

from spanbert_lite.text.segmentation import is_unspaced


class WordStarts:
    """`WordStarts(tokenizer)(ids)` is True at the first piece of each word.

    A word starts after white space, and a punctuation mark is a word of its own. So is each piece
    of a script that has no spaces. Tokenizers spell that differently (`##ing`, `Ġword`, `▁word`),
    so we ask the decoder what each piece adds to a text.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase):
        backend = tokenizer.backend_tokenizer
        size = max(tokenizer.get_vocab().values()) + 1
        anchor = tokenizer.unk_token_id
        skip = len(backend.decode([anchor], skip_special_tokens=False))
        pairs = [[anchor, piece] for piece in range(size)]
        added = [text[skip:] for text in backend.decode_batch(pairs, skip_special_tokens=False)]
        # What each piece adds. Part of a character has no spelling, so its id stands in.
        self.spelling = [f"{text}{p}" if "\ufffd" in text else text for p, text in enumerate(added)]
        # opens[p]: a word must start at piece p. closes[p]: a word must start after it.
        self.opens = np.array([_opens_a_word(text[:1]) for text in added])
        self.closes = np.array([text[-1:] == "\n" or _is_mark(text[-1:]) for text in added])
        self.opens[tokenizer.all_special_ids] = self.closes[tokenizer.all_special_ids] = True

    def __call__(self, ids: np.ndarray | list[int]) -> np.ndarray:
        ids = np.asarray(ids, dtype=np.int64)  # (n,), or (B, n)
        starts = self.opens[ids]
        starts[..., 1:] |= self.closes[ids[..., :-1]]
        starts[..., :1] = True
        return starts  # of bool


def _opens_a_word(character: str) -> bool:
    return character.isspace() or _is_mark(character) or bool(is_unspaced(character))


def _is_mark(character: str) -> bool:
    return bool(character) and (
        character in string.punctuation or unicodedata.category(character).startswith("P")
    )
