"""The CoNLL-2012 layout: a word on each line, and coreference as brackets in the last column."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from spanbert_lite.formats.files import Line
from spanbert_lite.formats.findings import Finding, Findings
from spanbert_lite.formats.records import Record
from spanbert_lite.report import InputError

BEGIN = re.compile(r"\s*#\s*begin document.*")
_TITLE = re.compile(r"\((.*)\);?(?:\s*part\s+(\d{1,9}))?")
_END = re.compile(r"\s*#\s*end document.*")
_BRACKET = re.compile(r"(\()?(\d{1,9})(\))?")
_BRACKETS = re.compile(r"[-_]?|(\|?(\(\d{1,9}+\)?+|\d{1,9}+\)))++")


class _BadLineError(Exception):
    """Its arguments are the reason and the line."""


def read_conll(path: Path, lines: Sequence[Line], findings: Findings) -> Iterator[Record]:
    """Each document, with the fields that it would have in JSONL."""
    documents: list[list[Line]] = []
    is_open = False
    for number, text in lines:
        if BEGIN.fullmatch(text):
            documents.append([])
            is_open = True
        if is_open:
            documents[-1].append((number, text))
            is_open = not _END.fullmatch(text)
        elif text.strip() and not text.startswith("#"):
            cure = (
                "A CoNLL file has its words between #begin document and #end document. "
                "Plain text, for `predict`, needs a name that ends in .txt."
            )
            raise InputError(f"is outside any document. {cure}", path, number)
    for document in documents:
        title = document[0][1].partition("begin document")[2].strip()
        named = _TITLE.fullmatch(title)
        key = title if not named else f"{named[1]}_{int(named[2])}" if named[2] else named[1]
        try:
            fields = {"doc_key": key, "conll_title": title, **_parse(document)}
        except _BadLineError as error:
            findings.unreadable.append(Finding(error.args[0], key or None, error.args[1]))
        else:
            yield Record(document[0][0], fields, "\n".join(text for _, text in document))


def _parse(document: list[Line]) -> dict[str, Any]:
    if not _END.fullmatch(document[-1][1]):
        raise _BadLineError("its document has no #end document; is it cut short?", document[-1][0])
    sentences: list[list[str]] = [[]]
    speakers: list[list[str]] = [[]]
    clusters: dict[int, list[tuple[int, int]]] = {}
    opened: dict[int, list[tuple[int, int]]] = defaultdict(list)  # a stack of (word, line)
    position = 0
    for number, text in document[1:-1]:
        if not text.strip():
            sentences.append([])
            speakers.append([])
            continue
        if text.startswith("#") and not _BRACKETS.fullmatch(text.split()[-1]):  # a comment
            continue
        word, speaker, marks = _cells(text, number)
        for opens, cluster, closes in _BRACKET.findall(marks):
            mentions, stack = clusters.setdefault(int(cluster), []), opened[int(cluster)]
            if opens:
                stack.append((position, number))
            if closes and not stack:
                raise _BadLineError(f"closes a mention of cluster {cluster}, not opened", number)
            if closes:
                mentions.append((stack.pop()[0], position))
        sentences[-1].append(word)
        speakers[-1].append(speaker)
        position += 1
    if left := sorted((line, cluster) for cluster, stack in opened.items() for _, line in stack):
        raise _BadLineError(f"opens a mention of cluster {left[0][1]}, never closed", left[0][0])
    return {"sentences": sentences, "speakers": speakers, "clusters": list(clusters.values())}


def _cells(text: str, number: int) -> tuple[str, str, str]:
    """The word, its speaker and its brackets. LitBank leaves the last of its 13 cells empty."""
    cells = [cell.strip() for cell in text.rstrip().split("\t")] if "\t" in text else text.split()
    cells += [""] * (text.endswith("\t") and not _BRACKETS.fullmatch(cells[-1]))
    if len(cells) < 2 or not _BRACKETS.fullmatch(cells[-1]):
        raise _BadLineError("does not end in a coreference column, such as -, (7 or (7)", number)
    word = cells[3] if len(cells) > 4 else cells[-2]
    return word, cells[9] if len(cells) > 10 else "", cells[-1]


def title_for(key: str) -> str:
    """The title that reads back as this id. OntoNotes' ids end in their part's number."""
    if parted := re.fullmatch(r"(.*)_(0|[1-9][0-9]{0,2})", key):
        return f"({parted[1]}); part {int(parted[2]):03d}"
    return f"({key});"


def write_conll(
    title: str,
    words: Sequence[str],
    sentences: Sequence[tuple[int, int]],
    speakers: Sequence[str],
    clusters: Sequence[Sequence[tuple[int, int]]],
) -> str:
    marks: list[list[str]] = [[] for _ in words]
    for number, cluster in enumerate(clusters):
        for s, e in cluster:  # a word closes mentions before it opens others
            marks[s].append(f"({number})" if s == e else f"({number}")
            marks[e][:0] = [f"{number})"] * (s != e)
    named = _TITLE.fullmatch(title)
    name, part = (named[1], int(named[2] or 0)) if named else ("-", 0)
    lines = [f"#begin document {title}"]
    for start, end in sentences:
        for k in range(start, end):
            cells = [
                name,
                part,
                k - start,
                words[k],
                *"-----",
                speakers[k],
                "*",
                "|".join(marks[k]),
            ]
            lines.append("\t".join("_".join(str(cell).split()) or "-" for cell in cells))
        lines.append("")
    return "\n".join([*lines, "#end document", ""])
