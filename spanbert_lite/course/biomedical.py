"""Biomedical sentences with named entities. BERT was not pre-trained on such text.

Lessons 13 and 14, the demo and the benchmarks use them to measure domain adaptation.
"""

from pathlib import Path

import numpy as np

from spanbert_lite.course.catalogue import fetch
from spanbert_lite.storage import write_lines
from spanbert_lite.tasks.ner.data import NerExample, NerReader

# The catalogue's names for the files whose text, without its labels, is the biomedical corpus.
CORPUS_FILES = [
    f"{name}-{split}"
    for name in ("bc5cdr", "anatem", "bc2gm")
    for split in ("train", "dev", "test")
]
SENTENCES_IN_DOCUMENT = 50  # the files do not mark where an abstract ends


def read_file(file: Path) -> list[NerExample]:
    return NerReader(file).examples


def sample(name: str, size: int, seed: int = 0) -> list[NerExample]:
    """Return `size` random sentences of a data set in the catalogue, in their original order."""
    sentences = read_file(fetch(name))
    chosen = np.random.default_rng(seed).permutation(len(sentences))[:size]
    return [sentences[index] for index in sorted(chosen)]


def write_text_of_sets(file: Path) -> None:
    """Write the corpus, which has 1.2 million words, as plain text."""
    texts = [sentence.text for name in CORPUS_FILES for sentence in read_file(fetch(name))]
    size = SENTENCES_IN_DOCUMENT
    write_lines(file, ("\n".join(texts[k : k + size]) + "\n\n" for k in range(0, len(texts), size)))
