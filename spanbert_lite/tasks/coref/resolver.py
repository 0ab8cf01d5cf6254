"""What `sl.load` returns for a coreference model: plain text in, clusters of characters out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import regex

from spanbert_lite.display.html import coloured_clusters
from spanbert_lite.tasks.arguments import one_string, strings
from spanbert_lite.tasks.coref.data import Document
from spanbert_lite.tasks.inference import Predictor, infer
from spanbert_lite.text.sentences import split_sentences
from spanbert_lite.text.words import LETTER, WORD

Span = tuple[int, int]

# Words as the corpora have them: "did n't", "Oda 's", and each punctuation mark alone.
_WORD = regex.compile(rf"{LETTER}+(?=n['’]t\b)|n['’]t\b|['’](?:s|re|ve|ll|d|m)\b|{WORD}")


@dataclass(frozen=True)
class Resolution:
    """All that the model made of a document."""

    spans: list[Span]  # the K that survived pruning, in order
    mention_scores: np.ndarray  # (K,)
    antecedents: np.ndarray  # (K, C): indices into `spans`
    scores: np.ndarray  # (K, 1 + C): the dummy's first, and -inf where there is no antecedent
    clusters: list[list[Span]]

    @property
    def mentions(self) -> list[Span]:
        """The spans that score above 0, which the mention loss makes "likelier than not"."""
        return [span for span, m in zip(self.spans, self.mention_scores, strict=True) if m > 0]


class Clusters(list[list[Span]]):
    """A list of clusters, each a list of [start, end) in `text`. `texts` has their strings."""

    def __init__(self, text: str, clusters: Sequence[list[Span]]):
        super().__init__(clusters)
        self.text = text

    @property
    def texts(self) -> list[list[str]]:
        return [[self.text[start:end] for start, end in cluster] for cluster in self]

    def _repr_html_(self) -> str:
        return coloured_clusters(self.text, self)


def as_document(text: str) -> tuple[Document, list[Span]]:
    """Words and sentences, and each word's characters. A blank line always ends a sentence."""
    found = list(_WORD.finditer(text))
    sentences = [s for paragraph in re.split(r"\n\s*\n", text) for s in split_sentences(paragraph)]
    # Count characters other than white space, on which both ways of cutting agree.
    cuts = set(accumulate([0, *(len(sentence.replace(" ", "")) for sentence in sentences)]))
    before = accumulate([0, *(len(word[0]) for word in found[:-1])])
    starts = tuple(k for k, count in enumerate(before) if count in cuts)
    words = tuple(word[0] for word in found)
    return Document("text", words, starts, ("",) * len(words)), [word.span() for word in found]


class Resolver(Predictor):
    def __call__(self, text: str | Sequence[str]) -> Any:
        """`Clusters` of two or more mentions. A list of texts gives one for each."""
        found = self.many(strings("text", text))
        return found[0] if isinstance(text, str) else found

    def example(self, place: str, text: str) -> str:
        return one_string("text", text)

    def result(self, example: str, prediction: Resolution) -> Clusters:
        return Clusters(example, prediction.clusters)

    def explain(self, text: str | Document) -> Resolution:
        """The kept spans and their scores too: in characters, or in a `Document`'s own words."""
        if isinstance(text, Document):
            return infer(self.task, [text], batch_size=1).predictions[0]
        return self.predictions([one_string("text", text)])[0]

    def predictions(self, examples: Sequence[str], **decoding: Any) -> list[Resolution]:
        """The examples are plain texts, so each result is turned from words into characters."""
        documents = list(map(as_document, examples))
        filled = [document for document, offsets in documents if offsets]
        found = iter(infer(self.task, filled, self.batch_size).predictions)
        nothing = Resolution([], np.zeros(0), np.zeros((0, 0), int), np.zeros((0, 1)), [])
        return [
            _in_characters(next(found), offsets) if offsets else nothing for _, offsets in documents
        ]


def _in_characters(found: Resolution, offsets: list[Span]) -> Resolution:
    def characters(spans: list[Span]) -> list[Span]:
        return [(offsets[s][0], offsets[e][1]) for s, e in spans]

    clusters = [characters(cluster) for cluster in found.clusters]
    return replace(found, spans=characters(found.spans), clusters=clusters)
