"""Tokenise a corpus once, into flat arrays that are read through a memory map."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm
from transformers import PreTrainedTokenizerBase

from spanbert_lite.formats.corpus import read_corpus
from spanbert_lite.report import InputError, is_main_process, progress_stream, shown
from spanbert_lite.storage import read_versioned, write_json
from spanbert_lite.text.entries import cached, digest
from spanbert_lite.text.sentences import split_sentences
from spanbert_lite.text.tokenizer import TextEncoder, warn_of_unknown

FORMAT_VERSION = 1  # raise it whenever the same files would give other arrays
_ARRAYS = {"ids": "<i4", "sentence_ends": "<i8", "document_ends": "<i8", "counts": "<i8"}


@dataclass(frozen=True)
class Corpus:
    key: str  # a digest of the text, the tokenizer and the settings
    ids: np.ndarray  # (pieces,) every piece of every document, with no special tokens
    sentence_ends: np.ndarray  # (sentences,) exclusive offsets into ids
    document_ends: np.ndarray  # (documents,) likewise
    counts: np.ndarray  # (V,) how often each piece occurs
    # (pieces,) each: "tags" for entities or noun phrases, and "nouns". See tags.py.
    tags: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def documents(self) -> np.ndarray:
        """(documents, 2): the [start, end) of each in `ids`."""
        return np.stack([np.r_[0, self.document_ends[:-1]], self.document_ends], axis=1)


def load_corpus(
    files: Sequence[Path], tokenizer: PreTrainedTokenizerBase, text_field: str = "text"
) -> Corpus:
    encoder = TextEncoder(tokenizer)
    key = digest(f"{FORMAT_VERSION}\0{text_field}\0{encoder.backend.to_str()}", files)
    build = partial(_build, files, encoder, text_field, len(tokenizer))
    corpus = cached("corpora", key, build, _open)
    warn_of_unknown(corpus.counts[tokenizer.unk_token_id], len(corpus.ids))
    return corpus


def _open(folder: Path) -> Corpus:
    lengths = read_versioned(folder / "corpus.json", FORMAT_VERSION)["lengths"]
    arrays: dict[str, Any] = {
        name: np.memmap(folder / f"{name}.bin", dtype, "r", shape=(lengths[name],)).view(np.ndarray)
        for name, dtype in _ARRAYS.items()
    }
    return Corpus(folder.name, **arrays)


def pieces_bar(label: str, total: int | None = None) -> tqdm:
    return tqdm(
        desc=label,
        total=total,
        unit=" pieces",
        unit_scale=True,
        delay=2,
        mininterval=1,
        file=progress_stream(),
        disable=not is_main_process(),
    )


def corpus_sentences(files: Sequence[Path], text_field: str) -> Iterator[tuple[int, str]]:
    """Each sentence, after its document's number."""
    document = 0
    for paragraph in read_corpus(files, text_field):
        document += paragraph.starts_document
        for sentence in split_sentences(paragraph.text):
            yield document, " " + sentence  # byte-level BPE marks a word's start by its space


def _encoded(
    sentences: Iterator[tuple[int, str]], encoder: TextEncoder
) -> Iterator[tuple[Sequence[int], list[np.ndarray]]]:
    """The tokenizer spreads a chunk over every core, while this thread reads the next one."""
    with ThreadPoolExecutor(1) as pool:
        waiting = []
        while chunk := list(islice(sentences, 2048)):
            documents, texts = zip(*chunk, strict=True)
            waiting.append((documents, pool.submit(encoder.ids, texts)))
            if len(waiting) > 1:
                documents, job = waiting.pop(0)
                yield documents, job.result()
        yield from ((documents, job.result()) for documents, job in waiting)


def _build(
    files: Sequence[Path], encoder: TextEncoder, text_field: str, vocab_size: int, folder: Path
) -> None:
    def append(name: str, values: np.ndarray | list[int]) -> None:
        with (folder / f"{name}.bin").open("ab") as file:
            file.write(np.asarray(values, _ARRAYS[name]).tobytes())
        lengths[name] += len(values)

    lengths = dict.fromkeys(_ARRAYS, 0)
    counts = np.zeros(vocab_size, np.int64)
    end, current = 0, None  # pieces so far, and the document of the last one
    with pieces_bar("Tokenising") as bar:
        for documents, encoded in _encoded(corpus_sentences(files, text_field), encoder):
            sentence_ends, document_ends = [], []
            for document, ids in zip(documents, encoded, strict=True):
                if len(ids):  # a line of zero-width characters has no pieces
                    if current not in (None, document):
                        document_ends.append(end)
                    end, current = end + len(ids), document
                    sentence_ends.append(end)
            flat = np.concatenate(encoded)
            counts += np.bincount(flat, minlength=vocab_size)
            append("ids", flat)
            append("sentence_ends", sentence_ends)
            append("document_ends", document_ends)
            bar.update(len(flat))
    if end == 0:
        names = ", ".join(shown(path) for path in files[:3]) + (", …" if files[3:] else "")
        raise InputError(f"The corpus is empty: there is no text in {names}.")
    append("document_ends", [end])
    append("counts", counts)
    write_json(folder / "corpus.json", {"format_version": FORMAT_VERSION, "lengths": lengths})
