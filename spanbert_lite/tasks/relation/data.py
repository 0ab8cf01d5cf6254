"""Sentences with two marked entities: TACRED, SemEval-2010 Task 8, and tables. docs/formats.md"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

from spanbert_lite.formats import records
from spanbert_lite.formats.files import Line
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.records import LabelledFile, Record, one_line
from spanbert_lite.report import InputError

Span = tuple[int, int]  # [start, end) in characters

NEGATIVE_LABELS = (
    *("norelation", "other", "na", "none", "norel", "notrelated", "unrelated", "nota"),
    *("null", "nil", "o", "false"),
)
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_TEXT_COLUMNS = ("sentence", "text")
_TAG = re.compile(r"</?e[12]>")
SEMEVAL_LINE = re.compile(r'\s*(\d+)\t"(.*)"\s*')


@dataclass(frozen=True)
class Relation:
    id: str
    text: str
    subject: Span
    object: Span
    subject_type: str = ""
    object_type: str = ""
    label: str | None = None
    place: str = field(default="", repr=False, compare=False)  # where it is, for messages

    def __post_init__(self) -> None:
        for role, (start, end) in [("subject", self.subject), ("object", self.object)]:
            if not 0 <= start <= end <= len(self.text):
                raise UnreadableError(f"the {role} is outside its {len(self.text)} characters")
            if not self.text[start:end].strip():
                raise UnreadableError(f"the {role} is empty")
        if self.subject[0] < self.object[1] and self.object[0] < self.subject[1]:
            raise UnreadableError("the subject and the object overlap")


def negative_label(labels: Collection[str], named: str | None = None) -> str | None:
    """The label that means no relation. If `named` is empty, the user says that there is none."""
    if named is not None:
        return named or None
    spelled = {re.sub(r"[\W_]", "", label.casefold()): label for label in sorted(labels)}
    return next((spelled[name] for name in NEGATIVE_LABELS if name in spelled), None)


def require_known_negative(labels: Iterable[str], named: str | None) -> None:
    """If it were counted as a relation, a model that finds nothing would score well."""
    counts = Counter(labels)
    (commonest, most), *others = counts.most_common(2)
    if named is None and not negative_label(counts) and others and most >= 2 * others[0][1]:
        raise InputError(
            f"The commonest label, {commonest!r}, may mean no relation. If so, add "
            f'--negative-label "{commonest}". If all are relations, add --negative-label "".'
        )


def read_relations(source: Any) -> LabelledFile:
    found, findings = records.source_records(source, _in_file)
    if any("subj_start" in record.fields for record in found):
        findings.format = "tacred"
    return records.collect(found, _relation, findings)


def checked_relations(source: Any, labelled: bool = True) -> list[Relation]:
    if records.already_read(source, Relation):
        return source
    cure = "Put it in a field named relation or label."
    return records.with_labels(read_relations(source), labelled, cure)


def _in_file(path: Path, lines: Sequence[Line], findings: Findings) -> Iterable[Record]:
    if SEMEVAL_LINE.fullmatch(records.first_line(lines)):
        findings.format = "semeval"
        return _semeval(lines, findings)
    return records.file_records(path, lines, [_TEXT_COLUMNS], findings)


def _semeval(lines: Sequence[Line], findings: Findings) -> Iterator[Record]:
    """A numbered sentence, then its relation and a comment. The test file has sentences alone."""
    groups: list[list[Line]] = []
    for number, text in lines:
        if re.match(r"\s*\d+\t", text) or (_TAG.search(text) and "Comment" not in text[:9]):
            groups.append([(number, text)])
        elif text.strip():
            groups[-1].append((number, text))
    for (number, head), *rest in groups:
        labels = [text for _, text in rest if not text.lstrip().startswith("Comment")]
        match = SEMEVAL_LINE.fullmatch(head)
        if match and len(labels) <= 1:
            fields = {"id": match[1], "sentence": match[2], "relation": "".join(labels)}
            yield Record(number, fields, "\n".join([head, *(text for _, text in rest), ""]))
        else:
            reason = "is not a number, a tab and a quoted sentence, followed by one relation"
            findings.unreadable.append(Finding(reason, line=number))


def _relation(record: Record, key: str, place: str) -> Relation:
    fields = record.fields
    text, subject, object_ = _from_tokens(fields) if "subj_start" in fields else _from_tags(fields)
    types = (one_line(fields.get(name)) for name in ("subj_type", "obj_type"))
    label = one_line(fields.get("relation", fields.get("label"))) or None
    return Relation(key, text, subject, object_, next(types), next(types), label, place)


def _from_tokens(fields: dict[str, Any]) -> tuple[str, Span, Span]:
    tokens = fields.get("token", fields.get("tokens"))
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise UnreadableError("has no list of strings named token")
    words = [_BRACKETS.get(token.upper()) or str(token) for token in tokens]

    def span(role: str) -> Span:
        first, last = (_index(fields, f"{role}_{end}") for end in ("start", "end"))
        if not 0 <= first <= last < len(words):
            raise UnreadableError(
                f"{role}_start {first} to {role}_end {last} is not a span of its {len(words)} "
                "tokens (both count from 0, and the end is inclusive)"
            )
        return sum(len(word) + 1 for word in words[:first]), len(" ".join(words[: last + 1]))

    return " ".join(words), span("subj"), span("obj")


def _index(fields: dict[str, Any], name: str) -> int:
    value = fields.get(name)
    if not isinstance(value, Real | str) or (number := records.whole_number(value)) is None:
        raise UnreadableError(f"has no whole number named {name}")
    return number


def _from_tags(fields: dict[str, Any]) -> tuple[str, Span, Span]:
    tagged = next((fields[name] for name in _TEXT_COLUMNS if name in fields), None)
    if not isinstance(tagged, str):
        raise UnreadableError("has neither a sentence nor TACRED's token and subj_start")
    tags = _TAG.findall(tagged)
    if tags not in (["<e1>", "</e1>", "<e2>", "</e2>"], ["<e2>", "</e2>", "<e1>", "</e1>"]):
        raise UnreadableError("needs one <e1>subject</e1> and, apart from it, one <e2>object</e2>")
    parts = _TAG.split(tagged)
    at = {tag: len("".join(parts[: k + 1])) for k, tag in enumerate(tags)}
    return "".join(parts), (at["<e1>"], at["</e1>"]), (at["<e2>"], at["</e2>"])
