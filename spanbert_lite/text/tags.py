"""Where a corpus has named entities or noun phrases. spaCy finds them once, and they are cached."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from spanbert_lite.report import InputError
from spanbert_lite.storage import read_versioned, write_json
from spanbert_lite.text.cache import Corpus, corpus_sentences, pieces_bar
from spanbert_lite.text.entries import cached
from spanbert_lite.text.tokenizer import TextEncoder

FORMAT_VERSION = 1
OUTSIDE, BEGIN, INSIDE = 0, 1, 2
TAGGER = "en_core_web_sm"
PIPES = {  # for each kind of tag, the parts of the tagger that it needs
    "entity": ["ner"],
    "noun-phrase": ["tok2vec", "tagger", "parser", "attribute_ruler"],
}
NUMERIC = {"CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"}


def piece_tags(offsets: Sequence[tuple[int, int]], found: Iterable[tuple[int, int]]) -> np.ndarray:
    """Tag every piece that overlaps a found span. Both are [start, end) in characters."""
    starts, ends = np.array(offsets, np.int64).reshape(-1, 2).T
    tags = np.full(len(starts), OUTSIDE, np.uint8)
    for start, end in found:
        pieces = np.flatnonzero((starts < end) & (ends > start) & (tags == OUTSIDE))
        tags[pieces] = INSIDE
        tags[pieces[:1]] = BEGIN
    return tags


def with_tags(
    kind: str,
    corpus: Corpus,
    files: Sequence[Path],
    tokenizer: PreTrainedTokenizerBase,
    text_field: str = "text",
    processes: int = 1,
) -> Corpus:
    """The corpus that these files gave, with its tags. Reading cached ones needs no spaCy."""

    def read(folder: Path) -> Corpus:
        tagger = read_versioned(folder / "tags.json", FORMAT_VERSION)["tagger"]
        tags = np.memmap(folder / "tags.bin", np.uint8, "r", shape=corpus.ids.shape)
        return replace(corpus, key=f"{corpus.key} {tagger}", tags=tags.view(np.ndarray))

    build = partial(_build, kind, corpus, files, tokenizer, text_field, processes)
    return cached("tags", f"{corpus.key}-{kind}-{FORMAT_VERSION}", build, read)


def _tagger(kind: str) -> Any:
    try:
        import spacy

        return spacy.load(TAGGER, enable=PIPES[kind])
    except (ImportError, OSError):
        raise InputError(
            f"--masking {kind} needs spaCy and its English model. Install them with "
            f"`pip install spacy~=3.8.0`, then `python -m spacy download {TAGGER}`."
        ) from None


def _build(
    kind: str,
    corpus: Corpus,
    files: Sequence[Path],
    tokenizer: PreTrainedTokenizerBase,
    text_field: str,
    processes: int,
    folder: Path,
) -> None:
    nlp, encoder, done = _tagger(kind), TextEncoder(tokenizer), 0
    # Each sentence opens with a space, which the tokenizer needs and spaCy would take for a word.
    sentences = (text[1:] for _, text in corpus_sentences(files, text_field))
    with (folder / "tags.bin").open("wb") as file, pieces_bar("Tagging", len(corpus.ids)) as bar:
        for doc in nlp.pipe(sentences, batch_size=128, n_process=processes):
            ids, offsets = encoder.with_offsets(" " + doc.text)
            if not np.array_equal(ids, corpus.ids[done : done + len(ids)]):
                break
            spans = doc.ents if kind == "entity" else doc.noun_chunks
            found = [(s.start_char + 1, s.end_char + 1) for s in spans if s.label_ not in NUMERIC]
            file.write(piece_tags(offsets, found).tobytes())
            done += len(ids)
            bar.update(len(ids))
    if done != len(corpus.ids):
        raise InputError("The corpus changed while it was being tagged. Run the command again.")
    tagger = f"{TAGGER} {nlp.meta['version']}"
    write_json(folder / "tags.json", {"format_version": FORMAT_VERSION, "tagger": tagger})
