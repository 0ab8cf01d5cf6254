"""Biomedical text, which BERT has not read, and entity tasks on it. The demo uses them."""

from pathlib import Path

import numpy as np

from spanbert_lite.formats.catalogue import fetch
from spanbert_lite.formats.entities import Sentence, read_sentences
from spanbert_lite.storage import write_lines

CORPUS_SETS = ("bc5cdr", "anatem", "bc2gm")
SENTENCES_IN_DOCUMENT = 50  # the files do not mark where an abstract ends


def sentences(name: str) -> list[Sentence]:
    return read_sentences(fetch(name)).examples


def sample(name: str, size: int, seed: int = 0) -> list[Sentence]:
    everything = sentences(name)
    chosen = np.random.default_rng(seed).permutation(len(everything))[:size]
    return [everything[index] for index in sorted(chosen)]


def write_text_of_sets(file: Path) -> None:
    """The 1.2 million words of three entity sets, without their labels."""
    names = [f"{name}-{part}" for name in CORPUS_SETS for part in ("train", "dev", "test")]
    texts = [sentence.text for name in names for sentence in sentences(name)]
    size = SENTENCES_IN_DOCUMENT
    write_lines(file, ("\n".join(texts[k : k + size]) + "\n\n" for k in range(0, len(texts), size)))
