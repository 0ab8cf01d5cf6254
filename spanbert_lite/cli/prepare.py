"""`spanbert-lite prepare`: tokenise a corpus ahead of the job that will train on it."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spanbert_lite.formats.corpus import corpus_files
from spanbert_lite.pretraining.settings import TINY_MODEL
from spanbert_lite.report import InputError, say, shown
from spanbert_lite.storage import cache_folder

PIECES_FOR_A_PROCESS = 500_000  # fewer do not repay loading another copy of the tagger


@dataclass(kw_only=True)
class PrepareSettings:
    """Tokenise a corpus into the cache, so that pretrain starts at once. Needs no GPU."""

    corpus: list[Path]
    """As for pretrain."""
    dev_corpus: list[Path] = field(default_factory=list)
    """As for pretrain."""
    text_field: str = "text"
    """As for pretrain."""
    tokenizer: str | None = None
    """A hub name, folder or vocab.txt, such as pretrain's --model. None is the tiny model's."""
    vocab_size: int | None = None
    """Train a new vocabulary instead, as --from-scratch does: 8000 for tiny, otherwise 28996."""
    tags: list[Literal["entity", "noun-phrase", "noun"]] = field(default_factory=list)
    """Also tag the text with spaCy: for these kinds of --masking, or noun for corefbert."""


def prepare(settings: PrepareSettings) -> None:
    if settings.vocab_size is not None and (settings.tokenizer or settings.vocab_size < 300):
        raise InputError("--vocab-size must be 300 or more, and takes the place of --tokenizer.")
    files, dev_files = corpus_files(settings.corpus, settings.dev_corpus)

    from spanbert_lite.text.cache import load_corpus
    from spanbert_lite.text.tags import with_tags
    from spanbert_lite.text.tokenizer import load_tokenizer
    from spanbert_lite.text.vocabulary import train_vocabulary

    if settings.vocab_size:
        tokenizer = train_vocabulary(files, settings.vocab_size, settings.text_field)
    else:
        tokenizer = load_tokenizer(settings.tokenizer or TINY_MODEL)
    parts = {"corpus": files, "dev_corpus": dev_files}
    corpora = {k: load_corpus(v, tokenizer, settings.text_field) for k, v in parts.items() if v}
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for part, corpus in corpora.items():
        processes = min(cores or 1, 1 + len(corpus.ids) // PIECES_FOR_A_PROCESS)
        for kind in settings.tags:
            with_tags(kind, corpus, parts[part], tokenizer, settings.text_field, processes)
    name = "a new vocabulary" if settings.vocab_size else shown(settings.tokenizer or TINY_MODEL)
    say(f"Ready for {name}, in {shown(cache_folder())}.")
    sizes = {
        name: {"documents": len(corpus.document_ends), "pieces": len(corpus.ids)}
        for name, corpus in corpora.items()
    }
    print(json.dumps(sizes))
