"""Multiple-choice questions: DREAM, RACE, MCTest, and plain rows. See docs/formats.md."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from spanbert_lite.formats import records
from spanbert_lite.formats.files import Line, list_files
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.records import LabelledFile, Record, one_line
from spanbert_lite.report import InputError

_PASSAGE, _OPTIONS = ("context", "article", "passage"), ("options", "choices", "choice")
_OPTION_COLUMN = re.compile(r"(?:option|choice)_?([a-z]|\d+)")


@dataclass(frozen=True)
class Choice:
    id: str
    question: str
    context: str
    options: tuple[str, ...]
    label: int | None = None  # the right option's index
    place: str = field(default="", repr=False, compare=False)

    def is_right(self, index: int) -> bool:
        """By its text, as a question may list one option twice."""
        return self.label is not None and self.options[index] == self.options[self.label]


def read_choices(source: Any) -> LabelledFile:
    findings = records.findings_for(source)
    if not records.is_file(source):
        found = _from_json(enumerate(source, start=1), findings)
    elif Path(source).expanduser().is_dir():  # RACE has a file for each passage
        files = map(records.file_lines, list_files([source]))
        found = _from_json((v for f in files for v in records.json_values(*f, findings)), findings)
    elif is_mctest((file := records.file_lines(source))[1]):
        findings.format, found = "mctest", _mctest(*file, findings)
    elif records.is_json(file[1]):
        findings.format, found = "jsonl", _from_json(records.json_values(*file, findings), findings)
    else:
        found = records.file_records(*file, [_PASSAGE, ["question"]], findings)
    rows = list(found)
    _refuse_labels_from_one(rows, findings)
    return records.collect(rows, partial(_choice, _answer_style(rows)), findings)


def _answer_style(rows: Sequence[Record]) -> str:
    """An option may itself be a letter, as vitamins are. So the whole file decides what C means."""
    given = [(row.fields.get("answer"), _options(row.fields)) for row in rows]
    answers = [(str(answer).strip(), options) for answer, options in given if answer]
    are_texts = all(answer in options for answer, options in answers)
    are_letters = all(answer in [*LETTERS[: len(options)]] for answer, options in answers)
    if any("choice" in row.fields for row in rows):  # DREAM gives texts
        return "texts"
    if are_texts and are_letters:
        return "unclear"
    return "texts" if are_texts else "letters"


def _refuse_labels_from_one(rows: Sequence[Record], findings: Findings) -> None:
    labels = [(str(row.fields.get("label")), len(_options(row.fields))) for row in rows]
    if all(label != "0" for label, _ in labels) and any(label == str(n) for label, n in labels):
        problem = "has labels that count from 1. Count them from 0, or give letters."
        raise InputError(problem, findings.source)


def checked_choices(source: Any, labelled: bool = True) -> list[Choice]:
    if records.already_read(source, Choice):
        return source
    cure = "Give the right option, or its letter, as answer. MCTest needs its .ans file beside it."
    return records.with_labels(read_choices(source), labelled, cure)


def _from_json(values: Iterable[tuple[int | None, Any]], findings: Findings) -> Iterator[Record]:
    for number, (line, value) in enumerate(values, start=1):
        try:
            rows = _rows(value, findings)
        except UnreadableError as error:
            findings.unreadable.append(Finding(f"record {number} {error}", line=line))
        else:
            yield from records.as_records(((line, row) for row in rows), findings)


def _rows(value: Any, findings: Findings) -> list[Any]:
    """A passage's questions, each as a row of its own."""
    if isinstance(value, list):
        findings.format = "dream"
        if not (len(value) == 3 and _is_list(value[0], str) and _is_list(value[1], dict)):
            raise UnreadableError("is not [turns, questions, id]")
        shared, questions, key = {"context": "\n".join(value[0])}, value[1], value[2]
    elif isinstance(value, dict) and "questions" in value:
        findings.format = "race"
        asked = value["questions"]
        if not isinstance(asked, list):
            raise UnreadableError("has questions that are not a list")
        lists = [asked, value.get("options"), value.get("answers", [None] * len(asked))]
        if not all(isinstance(each, list) and len(each) == len(asked) for each in lists):
            raise UnreadableError("needs as many options and answers as questions")
        names = ("question", "options", "answer")
        questions = [dict(zip(names, each, strict=True)) for each in zip(*lists, strict=True)]
        shared, key = {"context": value.get("article", "")}, value.get("id")
    else:
        return [value]
    return [shared | q | {"id": key and f"{key}-{k}"} for k, q in enumerate(questions)]


def _is_list(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def is_mctest(lines: Sequence[Line]) -> bool:
    return bool(re.match(r"([^\t]*\t){3}(one|multiple): ", records.first_line(lines)))


def _mctest(path: Path, lines: Sequence[Line], findings: Findings) -> Iterator[Record]:
    """An id, notes, a story, then four questions with four options. Answers lie beside it."""
    stories = [(number, text.split("\t")) for number, text in lines if text.strip()]
    keys: list[list[str]] = [[]] * len(stories)
    beside = path.with_name(re.sub(r"\.tsv.*|$", ".ans", path.name, count=1))
    if beside.is_file():
        keys = [text.split() for _, text in records.file_lines(beside)[1] if text.strip()]
        if len(keys) != len(stories):
            raise InputError(f"has {len(keys):,} lines for {len(stories):,} stories.", beside)
    for (line, cells), letters in zip(stories, keys, strict=True):
        if len(cells) < 23 or any(cells[23:]) or len(letters) not in (0, 4):
            reason = f"has {len(cells)} cells and {len(letters)} answers, not 23 and 4"
            findings.unreadable.append(Finding(reason, line=line))
            continue
        story = cells[2].replace("\\newline", "\n").replace("\\tab", " ")
        for k in range(4):
            question, *options = cells[3 + 5 * k : 8 + 5 * k]
            row = {"id": f"{cells[0]}-{k}", "context": story, "options": options}
            row["question"] = re.sub("^(one|multiple): ", "", question)
            yield Record(line, row | ({"label": letters[k]} if letters else {}))


def _options(fields: dict[str, Any]) -> tuple[str, ...]:
    """Empty if they are not a list of texts."""
    listed = next((fields[name] for name in _OPTIONS if name in fields), None)
    try:
        if listed is None:  # a table has option_a, option_b, …, and may leave the last ones empty
            marks = {name: found[1] for name in fields if (found := _OPTION_COLUMN.fullmatch(name))}
            listed = [fields[name] for name in sorted(marks, key=lambda name: marks[name].zfill(3))]
            while listed and not one_line(listed[-1]):
                listed.pop()
        return tuple(map(one_line, listed)) if isinstance(listed, list | tuple) else ()
    except UnreadableError:
        return ()


def _choice(style: str, record: Record, key: str, place: str) -> Choice:
    fields, options = record.fields, _options(record.fields)
    context = next((fields[name] for name in _PASSAGE if name in fields), None)
    for name, text in {"context": context, "question": fields.get("question")}.items():
        if not (isinstance(text, str) and text.strip()):
            raise UnreadableError(f"has no {name}")
    if not 2 <= len(options) <= len(LETTERS) or not all(options):
        raise UnreadableError("needs from 2 to 26 options, none of them empty")
    label = _right_option(fields, options, style)
    return Choice(key, fields["question"].strip(), str(context).strip(), options, label, place)


def _right_option(fields: dict[str, Any], options: tuple[str, ...], style: str) -> int | None:
    """An `answer` is an option's text or its letter. A `label` is its letter, or its index."""
    answer, label = (one_line(fields.get(name)) for name in ("answer", "label"))
    letters = list(LETTERS[: len(options)])
    if style == "unclear" and answer in options and options.index(answer) != letters.index(answer):
        raise UnreadableError(
            f"has the answer {answer!r}, which is one option's text and another's letter. "
            "Give the letter in a field named label"
        )
    if answer in options and (style == "texts" or answer not in letters):
        return options.index(answer)
    if (answer or label).upper() in letters:
        return letters.index((answer or label).upper())
    if not answer and label in map(str, range(len(options))):
        return int(label)
    if answer or label:
        raise UnreadableError(
            f"has the answer {answer or label!r:.40}, which is no option or letter"
        )
    return None
