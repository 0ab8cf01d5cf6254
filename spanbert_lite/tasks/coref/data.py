"""The CoNLL-2012 layout: a word on each line, and coreference as brackets in the last column.

Documents with clusters of mentions, from CoNLL files or JSONL. See docs/formats.md.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from spanbert_lite.formats import records
from spanbert_lite.formats.files import Line
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.records import LabelledFile, Record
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


Mention = tuple[int, int]  # (s, e) in words, inclusive, counted through the document


@dataclass(frozen=True)
class Document:
    id: str
    words: tuple[str, ...]
    sentence_starts: tuple[int, ...]
    speakers: tuple[str, ...]  # one for each word
    clusters: tuple[tuple[Mention, ...], ...] | None = None  # None is unlabelled
    title: str = ""  # what follows "#begin document"
    place: str = field(default="", repr=False, compare=False)  # where it is, for messages

    @property
    def sentences(self) -> list[tuple[int, int]]:
        """Each one's [start, end) in words."""
        return list(pairwise([*self.sentence_starts, len(self.words)]))


def read_documents(source: Any) -> LabelledFile:
    found, findings = records.source_records(source, _in_file)
    named = (r._replace(fields={"id": r.fields.get("doc_key"), **r.fields}) for r in found)
    return records.collect(named, partial(_document, findings), findings)


def checked_documents(source: Any, labelled: bool = True) -> list[Document]:
    if records.already_read(source, Document):
        return source
    file = read_documents(source)
    file.findings.announce(len(file.examples))
    for document in file.examples if labelled else []:
        if document.clusters is None:
            raise InputError(f"{document.place} has no field named clusters. It may be [].")
    return file.examples


def as_conll(document: Document, clusters: Sequence[Sequence[Mention]]) -> str:
    title = document.title or title_for(document.id)
    return write_conll(title, document.words, document.sentences, document.speakers, clusters)


def _in_file(path: Path, lines: Sequence[Line], findings: Findings) -> Iterable[Record]:
    if records.is_json(lines):
        findings.format = "coref-jsonl"
        return records.json_records(path, lines, findings)
    findings.format = "conll"
    return read_conll(path, lines, findings)


def _document(findings: Findings, record: Record, key: str, place: str) -> Document:
    fields = record.fields
    sentences = fields.get("sentences")
    if not (_is_nested(sentences, str) and any(sentences or [])):
        raise UnreadableError("has no sentences, each a list of words")
    assert sentences is not None
    words = [word for sentence in sentences for word in sentence]
    starts = sorted(set(accumulate([0, *map(len, sentences)])) - {len(words)})
    speakers = fields.get("speakers") or [[""] * len(sentence) for sentence in sentences]
    if not _is_nested(speakers, object) or [*map(len, speakers)] != [*map(len, sentences)]:
        raise UnreadableError("its speakers do not line up with its words")
    speakers = [str(speaker) for sentence in speakers for speaker in sentence]
    clusters = _mentions(fields.get("clusters"), len(words))
    if "subtoken_map" in fields:
        words, starts, speakers, clusters = _from_pieces(fields, words, speakers, clusters)

    seen: set[Mention] = set()
    for cluster in clusters or []:
        for mention in list(cluster):
            if mention in seen:
                cluster.remove(mention)
                reason = f"words {mention[0]} to {mention[1]} are marked twice; the first is kept"
                findings.repaired.append(Finding(reason, key, record.line))
            seen.add(mention)
    if len(starts) == 1:
        starts = _sentence_starts(words, seen)
    kept = None if clusters is None else tuple(sorted(tuple(sorted(c)) for c in clusters if c))
    title = str(fields.get("conll_title", ""))
    return Document(key, tuple(words), tuple(starts), tuple(speakers), kept, title, place)


def _is_nested(value: Any, kind: type) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(inner, list | tuple) and all(isinstance(item, kind) for item in inner)
        for inner in value
    )


def _mentions(clusters: Any, length: int) -> list[list[Mention]] | None:
    if clusters is None:
        return None
    if not (isinstance(clusters, list | tuple) and all(_is_nested(c, int) for c in clusters)):
        raise UnreadableError("its clusters are not lists of [first, last] word numbers")
    for mention in (mention for cluster in clusters for mention in cluster):
        if len(mention) != 2 or not 0 <= mention[0] <= mention[1] < length:
            raise UnreadableError(
                f"the mention {list(mention)} is not a span of its {length} words (both ends "
                "count from 0, and the last is inclusive)"
            )
    return [[(s, e) for s, e in cluster] for cluster in clusters]


def _from_pieces(
    fields: dict[str, Any], pieces: list[str], speakers: list[str], clusters: Any
) -> tuple[list[str], list[int], list[str], Any]:
    """The authors' JSONL holds segments of WordPieces. Go back to words, to suit any tokenizer."""
    maps: Any = [fields["subtoken_map"], fields.get("sentence_map")]
    if not _is_nested(maps, int) or {*map(len, maps)} != {len(pieces)}:
        raise UnreadableError("its subtoken_map and sentence_map lack a number for each piece")
    words: list[str] = []
    starts: list[int] = []
    word_speakers, word_of = [], []
    before: Any = [None, None]
    for piece, speaker, *numbers in zip(pieces, speakers, *maps, strict=True):
        if piece not in ("[CLS]", "[SEP]"):
            if numbers[0] != before[0]:
                starts += [len(words)] * (numbers[1] != before[1])
                words.append("")
                word_speakers.append(speaker)
            words[-1] += piece.removeprefix("##") if words[-1] else piece
            before = numbers
        word_of.append(max(0, len(words) - 1))
    if not words:
        raise UnreadableError("has no words")
    clusters = clusters and [[(word_of[s], word_of[e]) for s, e in c] for c in clusters]
    return words, starts, word_speakers, clusters


def _sentence_starts(words: list[str], mentions: set[Mention]) -> list[int]:
    """For a document that marks no sentences: after each full stop that is outside a mention."""
    inside = {word for s, e in mentions for word in range(s + 1, e + 1)}
    after_stop = (k for k in range(1, len(words)) if words[k - 1] in (".", "!", "?"))
    return [0, *(k for k in after_stop if k not in inside)]
