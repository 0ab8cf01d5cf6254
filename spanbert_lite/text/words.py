"""What counts as a word, in every script: first in text, and then in a sequence of token ids.

A word is a run of letters and digits, with their accents and vowel signs. Any other character is a
word of its own. So is each letter of a script that has no spaces, such as Chinese or Thai.
"""

import re
import string
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import regex

from spanbert_lite.text.spans import CharSpan

if TYPE_CHECKING:  # the readers use this module, and they start without transformers
    from transformers import PreTrainedTokenizerBase

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
LETTER = rf"(?:(?![{_UNSPACED}])[\w\p{{N}}])"
WORD = rf"{LETTER}+|(?=\S)\X"  # \X is one character as a reader sees it, with its marks

_WORD = regex.compile(WORD)
_KOREAN = regex.compile(r"\p{Hangul}")
_SYLLABLES = regex.compile(r"(?=\p{Hangul})\X|\P{Hangul}+")
_UNSPACED_OR_KOREAN = regex.compile(rf"[{_UNSPACED}\p{{Hangul}}]")
_MARKS = regex.compile(r"\p{M}*")
_LETTER = regex.compile(LETTER)
is_unspaced = regex.compile(rf"(?=\p{{L}})[{_UNSPACED}]").match


def words_of(text: str) -> tuple[CharSpan, ...]:
    return tuple(match.span() for match in _WORD.finditer(text))


def units_of(text: str) -> tuple[CharSpan, ...]:
    """Split text into the units that an entity can be made of.

    These are words, except in Korean. It joins particles to names, so its units are syllables.
    """
    if not _KOREAN.search(text):
        return words_of(text)
    return tuple(
        part.span() for word in words_of(text) for part in _SYLLABLES.finditer(text, *word)
    )


def with_whole_korean_words(text: str, units: Sequence[CharSpan]) -> list[CharSpan]:
    """Widen each unit that is a Korean syllable to its whole word."""
    if not _KOREAN.search(text):
        return list(units)
    word_at = {k: word for word in words_of(text) for k in range(*word)}
    return [(word_at.get(a, (a, b))[0], word_at.get(b - 1, (a, b))[1]) for a, b in units]


def spaced(text: str, words: Sequence[CharSpan]) -> tuple[str, list[CharSpan]]:
    """Join the words with spaces, as a pre-tokenized file has them. Return their new spans too."""
    parts, spans, length, previous_end = [], [], 0, None
    for start, end in words:
        needs_no_space = start == previous_end and all(
            _UNSPACED_OR_KOREAN.match(text, k) for k in (start - 1, start)
        )
        gap = "" if previous_end is None or needs_no_space else " "
        parts.append(gap + text[start:end])
        length += len(parts[-1])
        spans.append((length - (end - start), length))
        previous_end = end
    return "".join(parts), spans


def after_marks(text: str, end: int, limit: int) -> int:
    """Move the offset `end` past any accents or vowel signs after it, but not past `limit`."""
    marks = _MARKS.match(text, end, max(end, limit))
    return marks.end() if marks else end


def find_phrase(text: str, phrase: str, any_case: bool = False) -> list[CharSpan]:
    """Find a phrase as whole words, from left to right and with no overlaps.

    In a script that has no spaces, and in Korean, a match may start or end anywhere.
    """
    pattern = re.compile(re.escape(phrase), re.IGNORECASE if any_case else 0)
    spans = []
    match = pattern.search(text) if phrase.strip() else None
    while match:
        start, end = match.span()
        if _continues_a_word(text[start - 1 : start]) or _continues_a_word(text[end : end + 1]):
            match = pattern.search(text, start + 1)
        else:
            spans.append((start, end))
            match = pattern.search(text, end)
    return spans


def _continues_a_word(character: str) -> bool:
    return bool(_LETTER.fullmatch(character)) and not _UNSPACED_OR_KOREAN.match(character)


class WordStarts:
    """`WordStarts(tokenizer)(ids)` is True at the first token of each word.

    A word starts after white space, and a punctuation mark is a word of its own. So is each token
    of a script that has no spaces. Tokenizers mark this in different ways (`##ing`, `Ġword`,
    `▁word`), so we ask the decoder what each token adds to a text.
    """

    def __init__(self, tokenizer: "PreTrainedTokenizerBase"):
        backend = tokenizer.backend_tokenizer
        size = max(tokenizer.get_vocab().values()) + 1
        # Decode each token after another one, since a decoder drops a space at the very start.
        first = tokenizer.unk_token_id
        skip = len(backend.decode([first], skip_special_tokens=False))
        pairs = [[first, token] for token in range(size)]
        added = [text[skip:] for text in backend.decode_batch(pairs, skip_special_tokens=False)]
        # A token that is only some bytes of a character decodes to U+FFFD, so add its id to that.
        self.spelling = [f"{text}{t}" if "\ufffd" in text else text for t, text in enumerate(added)]
        # opens[t]: a word must start at token t. closes[t]: a word must start after it.
        self.opens = np.array([_opens_a_word(text[:1]) for text in added])
        self.closes = np.array([text[-1:] == "\n" or _is_punctuation(text[-1:]) for text in added])
        self.opens[tokenizer.all_special_ids] = self.closes[tokenizer.all_special_ids] = True

    def __call__(self, ids: np.ndarray | list[int]) -> np.ndarray:
        ids = np.asarray(ids, dtype=np.int64)  # (T,) or (B, T)
        starts = self.opens[ids]  # Booleans of the same shape
        starts[..., 1:] |= self.closes[ids[..., :-1]]
        starts[..., :1] = True
        return starts


def _opens_a_word(character: str) -> bool:
    return character.isspace() or _is_punctuation(character) or bool(is_unspaced(character))


def _is_punctuation(character: str) -> bool:
    return bool(character) and (
        character in string.punctuation or unicodedata.category(character).startswith("P")
    )
