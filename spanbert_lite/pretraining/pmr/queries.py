"""From the start of an article to a query that does not give its subject away."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from spanbert_lite.formats.phrases import places_of

WORDS, SENTENCES = 30, 10
_GAP = "\0"


class Context(NamedTuple):
    """The text around a link."""

    article: int
    text: str
    span: tuple[int, int]  # the link, in characters of `text`
    sentence: tuple[int, int]  # the sentence that holds it

    @property
    def anchor(self) -> str:
        return self.text[slice(*self.span)]


def definition(sentences: Iterable[str]) -> str:
    """The first sentence, and more until there are 30 words."""
    chosen: list[str] = []
    for sentence in islice(sentences, SENTENCES):
        chosen.append(sentence)
        if sum(len(each.split()) for each in chosen) >= WORDS:
            break
    return " ".join(chosen)


def name_of(title: str) -> str:
    """`Mercury (planet)` is written `Mercury`."""
    return re.sub(r"(?<=\S) \([^()]*\)$", "", title)


def anonymise(text: str, title: str) -> str:
    """Put "it" for the title, and for each word that is more than half of the title."""
    name = name_of(title)
    for start, end in reversed(places_of(text, name, any_case=True)):
        text = text[:start] + _GAP + text[end:]
    text = re.sub(rf"\bthe {_GAP}", _GAP, text, flags=re.IGNORECASE)

    def hidden(word: re.Match[str]) -> str:
        is_most = 2 * len(word[0]) > len(name) and word[0].lower() in name.lower()
        return _GAP if is_most else word[0]

    return re.sub(rf"{_GAP}( {_GAP})*", "it", re.sub(r"\w+", hidden, text))


def hide_words(text: str, names: Sequence[str]) -> str:
    """Put "it" for each name, and for every word that starts like a long word of one.

    `anonymise` leaves "German" in a text about Germany, which teaches a reader to copy the query.
    """
    for name in names:
        for start, end in reversed(places_of(text, name, any_case=True)):
            text = text[:start] + _GAP + text[end:]
    long_words = re.findall(r"\w{4,}", " ".join(names).lower())
    stems = tuple(word[: max(4, len(word) - 3)] for word in long_words)
    text = re.sub(r"\w+", lambda word: _GAP if word[0].lower().startswith(stems) else word[0], text)
    return re.sub(rf"(\bthe )?{_GAP}( {_GAP})*", "it", text, flags=re.IGNORECASE)
