"""The one rule for what a word is, in every script.

A word is a run of letters and digits, with their accents and vowel signs. Any other character is a
word of its own. So is each letter of a script that has no spaces, such as Chinese or Thai.

Find a phrase as whole words. In a script that has no spaces, anywhere will do.

Find where words start, from piece ids alone, for any kind of tokenizer.
"""

import re
import string
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import regex

if TYPE_CHECKING:  # the readers use this module, and they start without transformers
    from transformers import PreTrainedTokenizerBase

Span = tuple[int, int]  # [start, end) in characters

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
LETTER = rf"(?:(?![{_UNSPACED}])[\w\p{{N}}])"
WORD = rf"{LETTER}+|(?=\S)\X"  # \X is one character as a reader sees it, with its marks

_WORD = regex.compile(WORD)
_KOREAN = regex.compile(r"\p{Hangul}")
_SYLLABLES = regex.compile(r"(?=\p{Hangul})\X|\P{Hangul}+")
_MAY_END_ANYWHERE = regex.compile(rf"[{_UNSPACED}\p{{Hangul}}]")
_MARKS = regex.compile(r"\p{M}*")
_LETTER = regex.compile(LETTER)
is_unspaced = regex.compile(rf"(?=\p{{L}})[{_UNSPACED}]").match


def words_of(text: str) -> tuple[Span, ...]:
    return tuple(match.span() for match in _WORD.finditer(text))


def units_of(text: str) -> tuple[Span, ...]:
    """What a name is made of: words, but in Korean syllables, as a particle is joined to a name."""
    if not _KOREAN.search(text):
        return words_of(text)
    return tuple(
        part.span() for word in words_of(text) for part in _SYLLABLES.finditer(text, *word)
    )


def with_whole_korean_words(text: str, units: Sequence[Span]) -> list[Span]:
    """Each of the units, widened to its word if it is a Korean syllable."""
    if not _KOREAN.search(text):
        return list(units)
    word_at = {k: word for word in words_of(text) for k in range(*word)}
    return [(word_at.get(a, (a, b))[0], word_at.get(b - 1, (a, b))[1]) for a, b in units]


def spaced(text: str, words: Sequence[Span]) -> tuple[str, list[Span]]:
    """The words with a space between them, as in a file of tokens, and their new places."""
    parts, places, length, previous_end = [], [], 0, None
    for start, end in words:
        runs_on = start == previous_end and all(
            _MAY_END_ANYWHERE.match(text, k) for k in (start - 1, start)
        )
        gap = "" if previous_end is None or runs_on else " "
        parts.append(gap + text[start:end])
        length += len(parts[-1])
        places.append((length - (end - start), length))
        previous_end = end
    return "".join(parts), places


def continues_a_word(character: str) -> bool:
    """Whether a phrase that has this character beside it is only a part of a word."""
    return bool(_LETTER.fullmatch(character)) and not _MAY_END_ANYWHERE.match(character)


def after_marks(text: str, end: int, limit: int) -> int:
    """`end`, moved past any accents or vowel signs that follow it, but not past `limit`."""
    marks = _MARKS.match(text, end, max(end, limit))
    return marks.end() if marks else end


def places_of(text: str, phrase: str, any_case: bool = False) -> list[tuple[int, int]]:
    """Each [start, end), from the left, with no overlaps."""
    search = re.compile(re.escape(phrase), re.IGNORECASE if any_case else 0).search
    places, found = [], search(text) if phrase.strip() else None
    while found:
        start, end = found.span()
        is_whole = not (
            continues_a_word(text[start - 1 : start]) or continues_a_word(text[end : end + 1])
        )
        places += [(start, end)] * is_whole
        found = search(text, end if is_whole else start + 1)
    return places


class WordStarts:
    """`WordStarts(tokenizer)(ids)` is True at the first piece of each word.

    A word starts after white space, and a punctuation mark is a word of its own. So is each piece
    of a script that has no spaces. Tokenizers spell that differently (`##ing`, `Ġword`, `▁word`),
    so we ask the decoder what each piece adds to a text.
    """

    def __init__(self, tokenizer: "PreTrainedTokenizerBase"):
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
