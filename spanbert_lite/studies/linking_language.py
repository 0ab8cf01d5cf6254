"""A small invented language in which a fact can be found only by linking two mentions.

A document introduces three people, and mentions each of them twice: `so Ada from harbour .`
The places are drawn afresh for each document. So a model cannot memorise where Ada comes from.
It has to find the other mention of Ada in the same document, and read the place there.
"""

from collections.abc import Sequence

import numpy as np
from transformers import BertTokenizer

from spanbert_lite.studies import shortcut_language
from spanbert_lite.studies.shortcut_language import FILLERS, NAME_WORDS

PEOPLE_IN_DOCUMENT = 3
NAMES = [*NAME_WORDS[0].split(), *NAME_WORDS[1].split()]
TRAINING_NAMES, TEST_NAMES = NAMES[::2], NAMES[1::2]  # pre-training shows all 40 names
PLACES = [place.split()[-1] for place in shortcut_language.PLACES]
NOUNS = {*NAMES, *PLACES}


def _homes(names: Sequence[str], rng: np.random.Generator) -> list[tuple[str, str]]:
    people = rng.choice(names, PEOPLE_IN_DOCUMENT, replace=False).tolist()
    places = rng.choice(PLACES, PEOPLE_IN_DOCUMENT, replace=False).tolist()
    return list(zip(people, places, strict=True))


def _sentence(words: list[str], rng: np.random.Generator) -> list[str]:
    """Half of the sentences begin with a filler word, so that positions give nothing away."""
    opening = [FILLERS[rng.integers(len(FILLERS))]] if rng.random() < 0.5 else []
    return [*opening, *words, "."]


def document(rng: np.random.Generator) -> list[str]:
    """The words of six sentences, two about each person, in random order."""
    facts, words = _homes(NAMES, rng) * 2, []
    for k in rng.permutation(len(facts)):
        person, place = facts[k]
        words += _sentence([person, "from", place], rng)
    return words


def question(names: Sequence[str], rng: np.random.Generator) -> tuple[list[str], str]:
    """Three facts and then `PERSON from .`, and the place that is left out."""
    facts, words = _homes(names, rng), []
    for person, place in facts:
        words += _sentence([person, "from", place], rng)
    person, place = facts[rng.integers(len(facts))]
    return words + _sentence([person, "from"], rng), place


def linking_tokenizer() -> BertTokenizer:
    return shortcut_language.word_tokenizer([*PLACES, *NAMES])
