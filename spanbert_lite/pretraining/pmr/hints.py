"""`--queries hinted`: ask with the start of a definition, and some words from around the link.

A real question repeats a part of the sentence that answers it, but a definition seldom does.
Millions of links teach a reader to use that overlap anyway. Thousands need the hint. Many questions
also ask for a date or a number, which editors seldom link, so some of those are asked for too.
"""

import re

import numpy as np

from spanbert_lite.pretraining.pmr.queries import Context, hide_words, name_of

DEFINITION_WORDS = 4
REACH = 10  # words of the link's sentence, on each side of it
KEEP = 0.5  # the chance that each of those is in the query
SHUFFLE = 6  # a word moves by fewer places than this, so the query is not a copy
_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_DATE = rf"(?:\d\d? {_MONTH} |{_MONTH} (?:\d\d?, )?)?(?:1\d|20)\d\ds?"
_AMOUNT = r"\d+(?:[.,]\d+)*(?: million| billion)?|two|three|four|five|six|seven|eight|nine|ten"
NUMBER = re.compile(rf"(?<!\S)(?:(?P<date>{_DATE})|{_AMOUNT})(?![\w-])")


def _hint(around: Context, rng: np.random.Generator) -> list[str]:
    """The words after the answer come first, as they often do in a question."""
    before = re.findall(r"\w+", around.text[around.sentence[0] : around.span[0]])[-REACH:]
    after = re.findall(r"\w+", around.text[around.span[1] : around.sentence[1]])[:REACH]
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
