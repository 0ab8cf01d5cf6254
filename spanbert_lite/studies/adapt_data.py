"""The data of `adapt`: three separate sets of examples, and a corpus without the scored ones."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.formats.corpus import read_corpus
from spanbert_lite.report import InputError, counted, say
from spanbert_lite.storage import write_lines
from spanbert_lite.studies.settings import AdaptSettings
from spanbert_lite.tasks.examples import folded, without_copies
from spanbert_lite.tasks.registry import task_class
from spanbert_lite.text.sentences import SentenceRemover

DEV_SHARE, MOST_DEV_EXAMPLES = 0.2, 1000
RECORD_CHARACTERS = 2**20  # a longer document is cut between lines, to bound the memory


def texts_of(example: Any) -> list[str]:
    """Everything in an example that a corpus may repeat. Its passage or sentence is first."""
    names = ("context", "text", "question", "pair")
    texts = [getattr(example, name) for name in names if getattr(example, name, None)]
    texts += [evidence.text for evidence in getattr(example, "evidence", ()) if evidence.text]
    return texts or [" ".join(example.words)]  # a coreference document has only words


def read_examples(settings: AdaptSettings, options: dict[str, Any]) -> list[list[Any]]:
    """Training, dev and test examples. No input is in more than one of them."""
    task = task_class(settings.task)

    def without(examples: list[Any], others: list[Any], name: str, other_name: str) -> list[Any]:
        kept = without_copies(task, examples, others)
        if not kept:
            raise InputError(
                f"Every {name} example is also a {other_name} example. Split the data."
            )
        if copies := len(examples) - len(kept):
            say(
                f"Left out {counted(copies, f'{name} example')} that the {other_name} file repeats."
            )
        return kept

    train, test = (task.read(f, True, options) for f in (settings.train_file, settings.test_file))
    if len(test) < 2:
        raise InputError("--test-file needs two or more examples, and hundreds are better.")
    train = without(train, test, "training", "test")
    if settings.dev_file is None:
        return [*hold_out(train), test]
    dev = without(task.read(settings.dev_file, True, options), test, "dev", "test")
    return [without(train, dev, "training", "dev"), dev, test]


def hold_out(examples: list[Any]) -> tuple[list[Any], list[Any]]:
    """Training and dev examples. Those that share a passage or sentence stay together."""
    passages = [folded(texts_of(example)[0]) for example in examples]
    distinct = list(dict.fromkeys(passages))
    if len(distinct) < 2:
        raise InputError("The training examples share one text, so give a --dev-file.")
    share = min(DEV_SHARE, MOST_DEV_EXAMPLES / len(examples))
    order = np.random.default_rng(0).permutation(len(distinct))
    held = {distinct[k] for k in order[: max(1, round(share * len(distinct)))]}
    train = [e for e, passage in zip(examples, passages, strict=True) if passage not in held]
    dev = [e for e, passage in zip(examples, passages, strict=True) if passage in held]
    say(f"Held out {len(dev):,} of the {len(examples):,} training examples as dev examples.")
    return train, dev


def write_corpus(target: Path, files: list[Path], text_field: str, scored: Sequence[Any]) -> None:
    """Copy the corpus to a JSONL file, without the sentences of the `scored` examples."""
    remove = SentenceRemover(text for example in scored for text in texts_of(example))
    texts = filter(None, map(remove, _documents(files, text_field)))
    write_lines(target, (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts))
    if target.stat().st_size == 0:
        raise InputError("The corpus has no text besides the test and dev sentences.")
    say(f"Left out of the corpus: {counted(remove.removed, 'sentence')} of the test and dev sets.")


def _documents(files: list[Path], text_field: str) -> Iterator[str]:
    lines: list[str] = []
    size = 0
    for paragraph in read_corpus(files, text_field):
        if lines and (paragraph.starts_document or size > RECORD_CHARACTERS):
            yield "\n".join(lines)
            lines, size = [], 0
        lines.append(paragraph.text)
        size += len(paragraph.text)
    yield "\n".join(lines)
