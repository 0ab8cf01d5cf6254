"""Biomedical text, which BERT has not read, and entity tasks on it. For lessons and the demo."""

from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.course.catalogue import fetch
from spanbert_lite.report import InputError, say
from spanbert_lite.storage import bundled, write_lines
from spanbert_lite.tasks.ner.data import NerExample, NerReader
from spanbert_lite.text.sentences import split_sentences

CORPUS_SETS = ("bc5cdr", "anatem", "bc2gm")
SENTENCES_IN_DOCUMENT = 50  # the files do not mark where an abstract ends


def sentences(name: str) -> list[NerExample]:
    return NerReader(fetch(name)).examples


def sample(name: str, size: int, seed: int = 0) -> list[NerExample]:
    everything = sentences(name)
    chosen = np.random.default_rng(seed).permutation(len(everything))[:size]
    return [everything[index] for index in sorted(chosen)]


def write_text_of_sets(file: Path) -> None:
    """The 1.2 million words of three entity sets, without their labels."""
    names = [f"{name}-{part}" for name in CORPUS_SETS for part in ("train", "dev", "test")]
    texts = [sentence.text for name in names for sentence in sentences(name)]
    size = SENTENCES_IN_DOCUMENT
    write_lines(file, ("\n".join(texts[k : k + size]) + "\n\n" for k in range(0, len(texts), size)))


def teaching_sets() -> list[list[Any]]:
    """The texts of all three sets, and BC5CDR's three parts. With no data, the samples."""
    parts = ("train", "dev", "test")
    try:
        sets = {(n, part): sentences(f"{n}-{part}") for n in CORPUS_SETS for part in parts}
    except InputError as error:
        say(f"No biomedical sentences: {error}")
        say("Sentences: the samples, which are not biomedical, and are far too few to learn from.")
        few = NerReader(bundled("data", "samples", "entities.conll")).examples
        articles = bundled("data", "samples", "articles.txt").read_text(encoding="utf-8")
        return [list(split_sentences(articles)), few[0::3], few[1::3], few[2::3]]
    say("Sentences: BC5CDR, AnatEM and BC2GM (prepared by Crichton and others, 2017; CC BY 4.0).")
    texts = [sentence.text for one_set in sets.values() for sentence in one_set]
    return [texts, *(sets["bc5cdr", part] for part in parts)]
