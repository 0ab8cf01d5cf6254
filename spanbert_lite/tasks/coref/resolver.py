"""What `sl.load` returns for a coreference model: plain text in, clusters of characters out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from spanbert_lite.display.html import coloured_clusters
from spanbert_lite.formats.documents import Document
from spanbert_lite.tasks.arguments import strings
from spanbert_lite.tasks.inference import infer
from spanbert_lite.tasks.task import Task
from spanbert_lite.text.sentences import split_sentences

Span = tuple[int, int]

# Words as the corpora have them: "did n't", "Oda 's", and each punctuation mark alone.
_LETTER = r"[\w\u0300-\u036f]"
_WORD = re.compile(rf"{_LETTER}+(?=n['’]t\b)|n['’]t\b|['’](?:s|re|ve|ll|d|m)\b|{_LETTER}+|\S")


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


class Resolver:
    def __init__(self, task: Task):
        self.task = task

    def __call__(self, text: str | Sequence[str]) -> Any:
        """`Clusters` of two or more mentions. A list of texts gives one for each."""
        found = [Clusters(one, self.explain(one).clusters) for one in strings("text", text)]
        return found[0] if isinstance(text, str) else found

    def explain(self, text: str | Document) -> Resolution:
        """The kept spans and their scores too: in characters, or in a `Document`'s own words."""
        if isinstance(text, Document):
            return infer(self.task, [text], batch_size=1).predictions[0]
        document, offsets = as_document(strings("text", [text])[0])
        if not offsets:
            return Resolution([], np.zeros(0), np.zeros((0, 0), int), np.zeros((0, 1)), [])
        [found] = infer(self.task, [document], batch_size=1).predictions

        def characters(spans: list[Span]) -> list[Span]:
            return [(offsets[s][0], offsets[e][1]) for s, e in spans]

        clusters = [characters(cluster) for cluster in found.clusters]
        return replace(found, spans=characters(found.spans), clusters=clusters)
