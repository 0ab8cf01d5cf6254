"""Three ways to write the query for a link, without giving its answer away.

`definition`, the paper's way, asks with the start of the entity's page. A real question repeats a
part of the sentence that answers it, but a definition seldom does. Millions of links teach a model
to use that overlap anyway. Thousands of links do not, so the other two ways provide some overlap.

`hinted` asks with the start of the definition, and some words from around the link. It also asks
for dates and numbers, which questions often want, but editors seldom link.

`closest` asks with the mention of the entity, on another page, that is most like the context.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from spanbert_lite.text.spans import CharSpan
from spanbert_lite.text.words import find_phrase

WORDS, SENTENCES = 30, 10  # a definition ends when it reaches either
_GAP = "\0"  # marks a hidden name, until it is replaced by "it"


class Context(NamedTuple):
    """The text around a link."""

    article: int
    text: str
    span: CharSpan  # the link in `text`
    sentence: CharSpan  # the sentence that holds it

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


def _without(text: str, name: str) -> str:
    for start, end in reversed(find_phrase(text, name, any_case=True)):
        text = text[:start] + _GAP + text[end:]
    return text


def anonymise(text: str, title: str) -> str:
    """Replace the title with "it", and also each word that is more than half of the title."""
    name = name_of(title)
    text = re.sub(rf"\bthe {_GAP}", _GAP, _without(text, name), flags=re.IGNORECASE)

    def hidden(word: re.Match[str]) -> str:
        is_most = 2 * len(word[0]) > len(name) and word[0].lower() in name.lower()
        return _GAP if is_most else word[0]

    return re.sub(rf"{_GAP}( {_GAP})*", "it", re.sub(r"\w+", hidden, text))


def hide_words(text: str, names: Sequence[str]) -> str:
    """Replace each name with "it", and also every word that starts like a long word of a name.

    `anonymise` leaves "German" in a text about Germany, which teaches a reader to copy the query.
    """
    for name in names:
        text = _without(text, name)
    long_words = re.findall(r"\w{4,}", " ".join(names).lower())
    stems = tuple(word[: max(4, len(word) - 3)] for word in long_words)
    text = re.sub(r"\w+", lambda word: _GAP if word[0].lower().startswith(stems) else word[0], text)
    return re.sub(rf"(\bthe )?{_GAP}( {_GAP})*", "it", text, flags=re.IGNORECASE)


DEFINITION_WORDS = 4
HINT_REACH = 10  # words of the link's sentence, on each side of it
KEEP = 0.5  # the chance that each of those is in the query
SHUFFLE = 6  # a word moves by fewer places than this, so the query is not a copy
_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_DATE = rf"(?:\d\d? {_MONTH} |{_MONTH} (?:\d\d?, )?)?(?:1\d|20)\d\ds?"
_AMOUNT = r"\d+(?:[.,]\d+)*(?: million| billion)?|two|three|four|five|six|seven|eight|nine|ten"
NUMBER = re.compile(rf"(?<!\S)(?:(?P<date>{_DATE})|{_AMOUNT})(?![\w-])")


def _hint(around: Context, rng: np.random.Generator) -> list[str]:
    """Some words near the link. Those after it come first, as they often do in a question."""
    before = re.findall(r"\w+", around.text[around.sentence[0] : around.span[0]])[-HINT_REACH:]
    after = re.findall(r"\w+", around.text[around.span[1] : around.sentence[1]])[:HINT_REACH]
    kept = [word for word in after + before if rng.random() < KEEP]
    order = np.argsort(np.arange(len(kept)) + SHUFFLE * rng.random(len(kept)))
    return [kept[k] for k in order]


def hinted_query(definition: str, title: str, link: Context, rng: np.random.Generator) -> str:
    """Such as "what is a large fish here Otters?", for "Otters hunt [[salmon]] here."."""
    without_brackets = re.sub(r"\([^()]*\)", "", definition)
    kind = hide_words(without_brackets, [name_of(title)]).split()[1 : 1 + DEFINITION_WORDS]
    return f"what {hide_words(' '.join([*kind, *_hint(link, rng)]), [link.anchor])}?"


def number_query(number: Context, is_date: bool, rng: np.random.Generator) -> str:
    """Such as "when tower finished?", for "The tower was finished in 1851."."""
    if not is_date:
        opening = "how many"
    elif number.anchor.isdigit() and rng.random() < 0.5:
        opening = "what year"
    else:
        opening = "when"
    return f"{opening} {hide_words(' '.join(_hint(number, rng)), [number.anchor])}?"


REACH = 12  # words on each side of the entity, in a query and in a context


def words_of(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def near(text: str, span: CharSpan) -> str:
    """The span, with up to `REACH` words on each side."""
    before = re.findall(r"\s*\S+\s*", text[: span[0]])[-REACH:]
    after = re.findall(r"\s*\S+", text[span[1] :])[:REACH]
    return "".join([*before, text[slice(*span)], *after])


class Rarity:
    """Each word's inverse document frequency, in a sample of sentences."""

    def __init__(self, sentences: Sequence[str]):
        self.counts = Counter(word for sentence in sentences for word in words_of(sentence))
        self.size = len(sentences)

    def of(self, words: Iterable[str]) -> float:
        """The sum over these words. One that occurs in every 20th sentence or more counts 0."""
        ratios = ((self.size + 20) / (20 * self.counts[word] + 1) for word in words)
        return math.fsum(math.log(max(1, ratio)) for ratio in ratios)


class Mentions:
    """What is said about an entity: on its own page, and around the links to it."""

    def __init__(self, title: str, own: Sequence[str], links: Sequence[Context], rarity: Rarity):
        self.name, self.rarity = name_of(title), rarity
        places = ((sentence, find_phrase(sentence, self.name, any_case=True)) for sentence in own)
        texts = [near(sentence, spans[0]) for sentence, spans in places if spans]
        if not texts:  # the page never uses its own name
            texts = [own[0] if own else ""]
        self.said = [(None, hide_words(text, [self.name])) for text in texts] + [
            (link.article, hide_words(near(link.text, link.span), [self.name, link.anchor]))
            for link in links
        ]
        self.words = [words_of(text) for _, text in self.said]

    def closest(self, context: Context) -> tuple[float, str]:
        """The text from another page that shares most rare words with `context`, and its score."""
        around = words_of(near(context.text, context.span)) - words_of(context.anchor)
        scored = [
            (self.rarity.of(words & around), text)
            for (article, text), words in zip(self.said, self.words, strict=True)
            if article != context.article
        ]
        return max(scored, key=lambda pair: pair[0])

    def query(self, context: Context) -> str:
        return hide_words(self.closest(context)[1], [context.anchor])
