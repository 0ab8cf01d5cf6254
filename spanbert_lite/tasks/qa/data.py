"""Walk a question-answering file in any of its layouts. qa.py makes sense of what is found.

One question's answers, however its file writes them, and their places in the context.

Questions with their contexts and answers, read and repaired. See docs/formats.md.
"""

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.formats.files import SURROGATE, BadJsonError, parse_json, read_lines
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.records import (
    Ids,
    already_read,
    file_lines,
    findings_for,
    is_file,
    is_json,
    json_values,
)
from spanbert_lite.formats.tables import column_name, parse_cell, read_table
from spanbert_lite.metrics.squad import normalise
from spanbert_lite.report import InputError
from spanbert_lite.text.spans import Found, find_answer


@dataclass
class Entry:
    """One question. `record` is the very dict in `siblings`, so a repair can be written back."""

    record: Any
    siblings: list[Any]
    context: Any
    title: Any = ""
    line: int | None = None
    is_mrqa: bool = False
    is_quoref: bool = False


def open_questions(source: Any, findings: Findings) -> tuple[Any, list[Entry]]:
    """The parsed whole (a dict for SQuAD, else a list of rows) and its questions."""
    if not is_file(source):
        return _rows(enumerate(source, start=1), findings)
    path, lines = file_lines(source)
    if not is_json(lines):
        findings.format = "csv"
        columns = [["context"], ["question"]]
        return _rows(read_table(path, lines, columns, findings, has_offsets=True), findings)
    findings.format, values = "jsonl", list(json_values(path, lines, findings))
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict) and isinstance(whole.get("data"), list):
        if any(isinstance(item, dict) and "paragraphs" in item for item in whole["data"]):
            entries = list(_squad(path, whole))
            findings.format = "quoref" if any(entry.is_quoref for entry in entries) else "squad"
            return whole, entries
        values = [(None, row) for row in whole["data"]]
    return _rows(values, findings)


def _squad(path: Path, whole: dict[str, Any]) -> Iterator[Entry]:
    def inside(parent: Any, key: str, place: str) -> list[Any]:
        if not isinstance(parent, dict) or not isinstance(parent.get(key), list):
            raise InputError(f"{place} has no list named {key}, which SQuAD's layout needs.", path)
        return parent[key]

    for a, article in enumerate(whole["data"]):
        for p, paragraph in enumerate(inside(article, "paragraphs", f"data[{a}]")):
            questions = inside(paragraph, "qas", f"data[{a}].paragraphs[{p}]")
            context, is_quoref = paragraph.get("context"), "context_id" in paragraph
            for record in questions:
                yield Entry(record, questions, context, article.get("title"), is_quoref=is_quoref)


def _rows(numbered: Iterable[tuple[Any, Any]], findings: Findings) -> tuple[list[Any], list[Entry]]:
    rows: list[Any] = []
    entries = []
    for line, row in numbered:
        if not isinstance(row, Mapping):
            findings.unreadable.append(Finding("is not an object with a question", line=line))
            continue
        row = {column_name(str(key)): value for key, value in row.items()}
        rows.append(row)
        if isinstance(row.get("qas"), list):
            findings.format = "mrqa"
            entries += [
                Entry(q, row["qas"], row.get("context"), "", line, True) for q in row["qas"]
            ]
        elif row.keys() != {"header"}:
            entries.append(Entry(row, rows, row.get("context"), row.get("title"), line))
    return rows, entries


_TEXT_COLUMNS = ("answers_text", "answer_text", "answer")
_START_COLUMNS = ("answers_answer_start", "answer_start")
Label = tuple[str, int | None]  # an answer's text, and its offset if it has one


def squad_answers(record: dict[str, Any], context: str) -> tuple[Any, list[Found]]:
    """The references and where they are. Writes any repair back into `record`."""
    labels = _labels(record)
    if labels is None:
        return None, []
    places = [find_answer(context, text, start) for text, start in labels]
    # A reference stays as written, so that a repair changes no score; only its offset moves.
    mended = [
        {"text": text, "answer_start": start}
        if not (place and (place.repair or start is None))
        else {
            "text": _same_score(text, context[place.start : place.end]),
            "answer_start": place.start,
        }
        for (text, start), place in zip(labels, places, strict=True)
    ]
    given = record.get("answers")
    if isinstance(given, list) and all(isinstance(answer, dict) for answer in given):
        if len(given) == len(mended):
            for answer, new in zip(given, mended, strict=True):
                answer.update(new)
    else:
        for column in (*_TEXT_COLUMNS, *_START_COLUMNS):
            record.pop(column, None)
        record["answers"] = {
            key: [label[key] for label in mended] for key in ("text", "answer_start")
        }
    return tuple(text for text, _ in labels), [place for place in places if place]


def _same_score(written: str, in_context: str) -> str:
    return in_context if normalise(written) == normalise(in_context) else written


def _labels(record: dict[str, Any]) -> list[Label] | None:
    """From a list of dicts, a dict of lists, or a text column and an offset column."""
    texts = next((record[c] for c in ("answers", *_TEXT_COLUMNS) if c in record), None)
    starts = next((record[c] for c in _START_COLUMNS if c in record), None)
    if texts is None:
        return None
    if isinstance(texts, str):
        parsed = parse_cell(texts)
        # "[1]" may be an answer's own text, so a list counts only if it holds answers.
        if isinstance(parsed, dict) or (
            isinstance(parsed, list) and all(isinstance(item, str | dict) for item in parsed)
        ):
            texts = parsed
        elif texts.lstrip().startswith(("{'", '{"')):
            raise ValueError
    if isinstance(starts, str) and starts.lstrip().startswith("["):
        starts = starts.strip("[] ").replace(",", " ").split()
    if isinstance(texts, dict):
        texts, starts = texts["text"], texts.get("answer_start")
    texts = _listed(texts)
    if texts and isinstance(texts[0], dict):
        texts, starts = [a["text"] for a in texts], [a.get("answer_start") for a in texts]
    starts = _listed(starts) or [None] * len(texts)
    if not any(str(text).strip() for text in texts) and any((_offset(s) or 0) > 0 for s in starts):
        raise UnreadableError("has an answer's offset but not its text")
    if not all(isinstance(text, str | int) for text in texts) or SURROGATE.search(str(texts)):
        raise TypeError
    return [
        (str(text), _offset(start))
        for text, start in zip(texts, starts, strict=bool(texts))
        if str(text).strip()
    ]


def _listed(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return (
        [] if value in (None, "") else list(value) if isinstance(value, list | tuple) else [value]
    )


def _offset(value: Any) -> int | None:
    if value is None or str(value).strip() == "":
        return None
    if float(value) != int(float(value)):
        raise ValueError
    return int(float(value))


def _alike(a: str, b: str) -> bool:
    """MRQA's texts are its tokens joined by spaces: `steam - driven`."""
    return normalise(a) == normalise(b) or "".join(a.lower().split()) == "".join(b.lower().split())


def mrqa_answers(record: dict[str, Any], context: str) -> tuple[Any, list[Found]]:
    """MRQA's spans are inclusive, and need match their text only as far as the scorer cares."""
    found = []
    for detected in record.get("detected_answers", []):
        for span in detected["char_spans"]:
            start, last = map(int, span)
            place: Found | None = Found(start, last + 1, "")
            inside = 0 <= start <= last < len(context)
            if not inside or not _alike(context[start : last + 1], detected["text"]):
                place = find_answer(context, detected["text"], start)
                if place:
                    place = place._replace(repair=place.repair or "its span had the wrong end")
                    span[:] = place.start, place.end - 1
            found += [place] if place else []
    answers = tuple(_listed(record.get("answers")))
    if not all(isinstance(answer, str) for answer in answers):
        raise TypeError
    return answers or None, sorted(found)  # the earliest is the one to train on


@dataclass(frozen=True)
class Question:
    id: str
    question: str
    context: str
    answers: tuple[str, ...] | None = None  # any one is right; () is unanswerable, None unlabelled
    span: tuple[int, int] | None = None  # the [start, end) to train on, if one was found
    title: str = ""
    spans: tuple[tuple[int, int], ...] = ()  # every answer's, where found
    joint: bool = False  # its file says that all of the answers are required


@dataclass
class QaFile:
    examples: list[Question]
    findings: Findings
    repaired: Any  # the parsed file, with its repairs made and its unreadable records gone

    def repaired_text(self) -> str:
        rows = [self.repaired] if isinstance(self.repaired, dict) else self.repaired
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read_questions(source: Any) -> QaFile:
    """`source` is a file, a `datasets.Dataset`, or any rows in that layout."""
    findings = findings_for(source)
    whole, entries = open_questions(source if is_file(source) else copy.deepcopy(source), findings)
    keys, broken = Ids(map(_given_id, entries)), []
    examples: dict[str, Question] = {}
    for number, entry in enumerate(entries, start=1):
        given = _given_id(entry)
        key = keys.fresh(given, f"question-{number}")
        try:
            examples[key] = _question(entry, key, findings)
        except UnreadableError as error:
            findings.unreadable.append(Finding(str(error), given or key, entry.line))
            broken.append(entry)
            continue
        keys.used.add(key)
        if given and key != given:
            findings.repaired.append(Finding(f"duplicate id, now {key}", given, entry.line))
        if key != given:  # so that a repaired copy keeps these ids, whatever it leaves out
            entry.record["qid" if "qid" in entry.record else "id"] = key
    gone = {id(entry.record) for entry in broken}
    for siblings in {id(entry.siblings): entry.siblings for entry in broken}.values():
        siblings[:] = [record for record in siblings if id(record) not in gone]
    if not (examples or findings.unreadable):
        raise InputError("holds no questions.", findings.source)
    return QaFile(list(examples.values()), findings, whole)


def _given_id(entry: Entry) -> str:
    record = entry.record if isinstance(entry.record, dict) else {}
    key = record.get("qid", record.get("id"))
    return "" if key is None else str(key).strip()


def _question(entry: Entry, key: str, findings: Findings) -> Question:
    record, context = entry.record, entry.context
    question = record.get("question") if isinstance(record, dict) else None
    if not isinstance(question, str) or not question.strip():
        raise UnreadableError("has no question")
    if not isinstance(context, str):
        raise UnreadableError("has no context")
    if SURROGATE.search(question + context + key):
        raise UnreadableError("holds half of a \\u surrogate pair")
    try:
        read = mrqa_answers if entry.is_mrqa else squad_answers
        answers, found = read(record, context)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise UnreadableError(
            "its answers are not texts with one whole-number offset each"
        ) from None

    flag = str(record.get("is_impossible", "")).strip().lower()
    if flag in ("true", "1", "yes"):
        if answers:
            raise UnreadableError("is marked is_impossible, but has an answer")
        answers = ()
    elif flag in ("false", "0", "no") and not answers:
        answers = None
    if repair := next((place for place in found if place.repair), None):
        reason = f"the answer is now at {repair.start}, as {repair.repair}"
        findings.repaired.append(Finding(reason, key, entry.line))
    if answers and not found:
        reason = f"the answer {answers[0][:60]!r} is not in the context"
        findings.untrainable.append(Finding(reason, key, entry.line))
    elif entry.is_quoref and len(found) < len(answers or ()):
        findings.untrainable.append(Finding("one answer is not in the context", key, entry.line))
    spans, title = tuple(place[:2] for place in found), str(entry.title or "").strip()
    if findings.format == "csv" and "\r\n" in context:  # the file's line ends, not the text's own
        spans = tuple(
            (a - context.count("\r\n", 0, a), b - context.count("\r\n", 0, b)) for a, b in spans
        )
        context = context.replace("\r\n", "\n")
    span = spans[0] if spans else None
    return Question(key, question, context, answers, span, title, spans, entry.is_quoref)


def look_like_alternatives(questions: Sequence[Question]) -> bool:
    """Most questions' alternative answers overlap. The parts of one answer hardly ever do."""
    several = [sorted(question.spans) for question in questions if len(question.spans) > 1]
    return 2 * sum(any(b[0] < a[1] for a, b in pairwise(s)) for s in several) > len(several)


def references(examples: list[Question]) -> dict[str, tuple[str, ...]]:
    return {example.id: example.answers or () for example in examples}


def split_by_article(
    questions: list[Any],
    shares: dict[str, float],
    title: Callable[[Any], str] = attrgetter("title"),
) -> dict[str, list[Any]]:
    """Questions on one article share their passages, so an article is never divided."""
    titles = np.random.default_rng(0).permutation(sorted(set(map(title, questions))))
    cuts = np.round(np.cumsum(list(shares.values()))[:-1] * len(titles)).astype(int)
    groups = dict(zip(shares, map(set, np.split(titles, cuts)), strict=True))
    if not all(groups.values()):
        raise InputError(
            f"Splitting by article needs 5 or more titles, and there are {len(titles)}."
        )
    return {name: [q for q in questions if title(q) in group] for name, group in groups.items()}


def checked_questions(source: Any, labelled: bool = True) -> list[Question]:
    """Read a file for use: warn of its repairs, and refuse it if any question would be lost."""
    if already_read(source, Question):
        return source
    file = read_questions(source)
    file.findings.announce(len(file.examples))
    unlabelled = [example.id for example in file.examples if example.answers is None]
    if labelled and unlabelled:
        raise InputError(
            f"{len(unlabelled):,} of {len(file.examples):,} questions have no answers, the first "
            f"being id {unlabelled[0]}. Put them in a field named answers or answer, which is "
            "empty for an unanswerable question.",
            file.findings.source,
        )
    if labelled and not any(example.answers for example in file.examples):
        raise InputError(
            "no question has an answer. Is it still to be labelled?", file.findings.source
        )
    return file.examples


def read_predictions(path: Path, lists: bool = False) -> dict[str, Any]:
    """The official layout: one JSON object from question id to answer, or to a list of them."""
    layout = 'The second file holds the predictions, and must map each id to a string: {"id": "…"}.'
    layout += " A list of strings will do too." * lists
    try:
        predictions = parse_json("\n".join(text for _, text in read_lines(path)))
    except BadJsonError as error:
        raise InputError(f"is not one JSON object ({error}). {layout}", path, error.line) from None
    if not isinstance(predictions, dict):
        raise InputError(layout, path)
    for key, value in predictions.items():
        if isinstance(value, list) and not lists:
            raise InputError(f"id {key} has a list of answers. Use `score quoref` for those.", path)
        parts = value if isinstance(value, list) else [value]
        if not all(isinstance(part, str) for part in parts):
            raise InputError(f"id {key} has no string. {layout}", path)
        predictions[key] = parts if lists else value
    return predictions
