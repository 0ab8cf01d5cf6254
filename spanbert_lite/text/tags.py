"""Tag a corpus's entities, noun phrases or nouns, for masking. spaCy's results are cached."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from spanbert_lite.report import InputError
from spanbert_lite.storage import cached, read_versioned, write_json
from spanbert_lite.text.corpus import Corpus, corpus_sentences, tokens_bar
from spanbert_lite.text.spans import CharSpan
from spanbert_lite.text.tokenizer import TextTokenizer

FORMAT_VERSION = 1
OUTSIDE, BEGIN, INSIDE = 0, 1, 2
TAGGER = "en_core_web_sm"
PIPES = {  # for each kind of tag, the components of spaCy's pipeline that it needs
    "entity": ["ner"],
    "noun-phrase": ["tok2vec", "tagger", "parser", "attribute_ruler"],
    "noun": ["tok2vec", "tagger"],
}
NOUNS = {"NN", "NNS", "NNP", "NNPS"}
NUMERIC = {"CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"}  # not tagged

# A tagger takes sentences. It returns its own name, and each sentence with the spans found in it.
Tagger = Callable[[Iterable[str]], tuple[str, Iterable[tuple[str, list[CharSpan]]]]]


def piece_tags(offsets: Sequence[CharSpan], found: Iterable[CharSpan]) -> np.ndarray:
    """Give each token a BIO tag, from its character offsets and the spans that were found."""
    starts, ends = np.array(offsets, np.int64).reshape(-1, 2).T
    tags = np.full(len(starts), OUTSIDE, np.uint8)
    for start, end in found:
        tokens = np.flatnonzero((starts < end) & (ends > start) & (tags == OUTSIDE))
        tags[tokens] = INSIDE
        tags[tokens[:1]] = BEGIN
    return tags


def with_tags(
    kind: str,
    corpus: Corpus,
    files: Sequence[Path],
    tokenizer: PreTrainedTokenizerBase,
    text_field: str = "text",
    processes: int = 1,
    tagger: Tagger | None = None,
) -> Corpus:
    """Add tags to `corpus`, which was made from `files`. Cached tags do not need spaCy."""

    def read(folder: Path) -> Corpus:
        name = read_versioned(folder / "tags.json", FORMAT_VERSION)["tagger"]
        tags = np.memmap(folder / "tags.bin", np.uint8, "r", shape=corpus.ids.shape)
        added = {"nouns" if kind == "noun" else "tags": tags.view(np.ndarray)}
        return replace(corpus, key=f"{corpus.key} {name}", tags=corpus.tags | added)

    tagger = tagger or partial(_with_spacy, kind, processes)
    build = partial(_build, tagger, corpus, files, tokenizer, text_field)
    return cached("tags", f"{corpus.key.split()[0]}-{kind}-{FORMAT_VERSION}", build, read)


def _load_spacy(kind: str) -> Any:
    try:
        import spacy

        return spacy.load(TAGGER, enable=PIPES[kind])
    except (ImportError, OSError):
        feature = "Masking mentions, as CorefBERT does," if kind == "noun" else f"--masking {kind}"
        raise InputError(
            f"{feature} needs spaCy and its English model. Install them with "
            f"`pip install spacy~=3.8.0`, then `python -m spacy download {TAGGER}`."
        ) from None


def _with_spacy(kind: str, processes: int, sentences: Iterable[str]) -> tuple[str, Any]:
    def found(doc: Any) -> list[CharSpan]:
        if kind == "noun":
            return [(w.idx, w.idx + len(w)) for w in doc if w.tag_ in NOUNS and len(w) > 1]
        spans = doc.ents if kind == "entity" else doc.noun_chunks
        return [(s.start_char, s.end_char) for s in spans if s.label_ not in NUMERIC]

    nlp = _load_spacy(kind)
    docs = nlp.pipe(sentences, batch_size=128, n_process=processes)
    return f"{TAGGER} {nlp.meta['version']}", ((doc.text, found(doc)) for doc in docs)


def _build(
    tagger: Tagger,
    corpus: Corpus,
    files: Sequence[Path],
    tokenizer: PreTrainedTokenizerBase,
    text_field: str,
    folder: Path,
) -> None:
    """Tokenize the text again to get its offsets, and write one tag for each token."""
    encoder, done = TextTokenizer(tokenizer), 0
    # Each sentence opens with a space, which the tokenizer needs and spaCy would take for a word.
    name, tagged = tagger(text[1:] for _, text in corpus_sentences(files, text_field))
    with (folder / "tags.bin").open("wb") as file, tokens_bar("Tagging", len(corpus.ids)) as bar:
        for sentence, found in tagged:
            ids, offsets = encoder.with_offsets(" " + sentence)
            if not np.array_equal(ids, corpus.ids[done : done + len(ids)]):
                break
            file.write(piece_tags(offsets, [(a + 1, b + 1) for a, b in found]).tobytes())
            done += len(ids)
            bar.update(len(ids))
    if done != len(corpus.ids):
        raise InputError("The corpus changed while it was being tagged. Run the command again.")
    write_json(folder / "tags.json", {"format_version": FORMAT_VERSION, "tagger": name})
