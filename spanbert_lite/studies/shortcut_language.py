"""A small invented language in which masking one token at a time is too easy.

A sentence says where a person comes from: `well Ada Lee Marsh from north maple harbour .`
Each word of a place's name occurs in no other name. So when only one of its words is masked, a
model can read the answer from the other two, and never has to learn who comes from where.
"""

from dataclasses import dataclass

import numpy as np
from transformers import BertTokenizer

PEOPLE = 120
SENTENCES_IN_DOCUMENT = 4
FILLERS = ("well", "so", "then", "and", "now", "also", "next", "yes")
PLACES = (
    "north maple harbour",
    "old copper bridge",
    "high willow farm",
    "east silver lake",
    "little fox valley",
    "great stone tower",
    "south amber coast",
    "deep cedar forest",
    "west iron gate",
    "long heron river",
    "far winter island",
    "low barley field",
)
NAME_WORDS = (  # first names, middle names and family names: 20 of each
    "Ada Ben Cora Dev Elif Finn Gia Hugo Ines Jon Kai Lena Mo Nia Omar Pia Raj Sara Tom Uma",
    "Ann Bo Cy Dee Eve Fay Gus Hal Ida Jo Kit Lee Mae Ned Ola Pax Rae Sol Ty Val",
    "Abe Berg Chen Diaz Egan Fry Gill Hart Ito Jain Kim Lund Marsh Nash Ortiz Park Rossi Shah "
    "Toth Wolf",
)


@dataclass(frozen=True)
class Language:
    homes: dict[str, str]  # for each person, a place. The people are in random order

    @classmethod
    def invent(cls, rng: np.random.Generator, place_words: int = 3) -> "Language":
        """With `place_words=1` a place has no other words to read from, so there is no shortcut."""
        first, middle, family = (words.split() for words in NAME_WORDS)
        n = len(first)
        # Any two words of a person's name determine the third, so names have the shortcut too.
        names = [
            f"{first[i]} {middle[j]} {family[(i + j) % n]}" for i in range(n) for j in range(n)
        ]
        people = rng.choice(names, PEOPLE, replace=False).tolist()
        places = [" ".join(place.split()[-place_words:]) for place in PLACES]
        return cls({person: places[k % len(places)] for k, person in enumerate(people)})

    @property
    def places(self) -> list[str]:
        return sorted(set(self.homes.values()))

    def document(self, rng: np.random.Generator) -> str:
        """A few sentences about random people, each after up to two filler words."""
        people, words = list(self.homes), []
        for _ in range(SENTENCES_IN_DOCUMENT):
            person = people[rng.integers(len(people))]
            words += [FILLERS[rng.integers(len(FILLERS))] for _ in range(rng.integers(3))]
            words += [person, "from", self.homes[person], "."]
        return " ".join(words)


def language_tokenizer() -> BertTokenizer:
    return word_tokenizer(" ".join([*PLACES, *NAME_WORDS]).split())


def word_tokenizer(nouns: list[str]) -> BertTokenizer:
    """A tokenizer in which every word of the language is one token."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "from", ".", *FILLERS, *nouns]
    return BertTokenizer(vocab={word: k for k, word in enumerate(words)}, do_lower_case=False)
