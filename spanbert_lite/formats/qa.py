"""Questions with their contexts and answers, read and repaired. See docs/formats.md."""

import copy
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.formats.files import SURROGATE, read_lines
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.json_text import BadJsonError, parse_json
from spanbert_lite.formats.qa_answers import mrqa_answers, squad_answers
from spanbert_lite.formats.qa_layouts import Entry, open_questions
from spanbert_lite.formats.records import Ids, already_read, findings_for, is_file
from spanbert_lite.report import InputError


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
