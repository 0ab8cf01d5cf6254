"""A pronoun in its text, with the candidates for what it refers to. See docs/formats.md."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from spanbert_lite.formats import pronoun_layouts, records
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.label_lists import label_rows
from spanbert_lite.formats.offsets import other_countings
from spanbert_lite.formats.phrases import places_of
from spanbert_lite.formats.records import LabelledFile, Record, one_line
from spanbert_lite.formats.tables import parse_cell
from spanbert_lite.report import InputError

NEITHER = -1
_GENDERS = dict.fromkeys(["he", "him", "his", "male", "m"], "masculine")
_GENDERS |= dict.fromkeys(["she", "her", "hers", "female", "f"], "feminine")


@dataclass(frozen=True)
class Pronoun:
    id: str
    text: str
    span: tuple[int, int]  # the pronoun's [start, end)
    candidates: tuple[str, ...]
    label: int | None = None  # the right candidate's index, or NEITHER
    gender: str = ""  # only where the data gives it
    is_gap: bool = False
    place: str = field(default="", repr=False, compare=False)


def read_pronouns(source: Any) -> LabelledFile:
    found, findings = records.source_records(source, pronoun_layouts.read)
    return records.collect(found, partial(_pronoun, findings), findings)


def checked_pronouns(source: Any, labelled: bool = True) -> list[Pronoun]:
    if records.already_read(source, Pronoun):
        return source
    cure = "Put the right candidate in a field named answer."
    return records.with_labels(read_pronouns(source), labelled, cure)


def occurrences(text: str, phrase: str) -> list[tuple[int, int]]:
    """Of whole words, in any case. A marker such as [MASK] may touch a letter."""
    if phrase[0].isalnum():
        return places_of(text, phrase, any_case=True)
    return [match.span() for match in re.finditer(re.escape(phrase), text, re.IGNORECASE)]


def find_pronoun(text: str, pronoun: str, candidates: Sequence[str]) -> tuple[tuple[int, int], str]:
    """Its place, and any doubt. Of several, the first that follows every candidate is taken."""
    if not (found := occurrences(text, pronoun)):
        raise UnreadableError(f"the pronoun {pronoun!r} is not a word of its text")
    named = max((end for name in candidates for _, end in occurrences(text, name)[:1]), default=0)
    span = next((span for span in found if span[0] >= named), found[0])
    doubt = f"{pronoun!r} occurs {len(found)} times; took the one at character {span[0]}"
    return span, doubt * (len(found) > 1)


def _pronoun(findings: Findings, record: Record, key: str, place: str) -> Pronoun:
    fields = record.fields
    text, pronoun = fields.get("text", fields.get("sentence")), one_line(fields.get("pronoun"))
    if not (isinstance(text, str) and text.strip() and pronoun):
        raise UnreadableError("needs a text and a pronoun")
    is_gap = "a" in fields and "b" in fields and "candidates" not in fields
    candidates = _candidates([fields["a"], fields["b"]] if is_gap else fields.get("candidates"))
    label = _gap_label(fields) if is_gap else _label(one_line(fields.get("answer")), candidates)

    written = one_line(fields.get("pronoun_offset", fields.get("pronoun_start")))
    if (offset := records.whole_number(written)) is None and written:
        raise UnreadableError(f"the pronoun's offset is {written!r}, not a whole number")
    span, doubt = find_pronoun(text, pronoun, candidates)
    if offset is not None:
        places = occurrences(text, pronoun)
        readings = [offset, *(ours.get(offset) for _, ours in other_countings(text))]
        exact = [place for start in readings for place in places if place[0] == start]
        span = exact[0] if exact else min(places, key=lambda place: abs(place[0] - offset))
        doubt = f"{pronoun!r} is at {span[0]}, not {offset}" * (span[0] != offset)
    if doubt:
        findings.repaired.append(Finding(doubt, key, record.line))
        fields["pronoun_offset" if "pronoun_offset" in fields else "pronoun_start"] = span[0]
    gender = one_line(pronoun if is_gap else fields.get("gender")).lower()
    gender = _GENDERS.get(gender, "" if is_gap else gender)
    return Pronoun(key, text, span, candidates, label, gender, is_gap, place)


def _candidates(given: Any) -> tuple[str, ...]:
    if isinstance(given, str):
        given = parse_cell(given) or given.split("|" if "|" in given else ",")
    names = tuple(map(one_line, given)) if isinstance(given, list | tuple) else ()
    if len(names) < 2 or not all(names):
        raise UnreadableError("needs two or more candidates, none of them empty")
    return names


def _label(answer: str, candidates: Sequence[str]) -> int | None:
    names = [name.casefold() for name in candidates]
    if answer.casefold() in names:
        return names.index(answer.casefold())
    if answer.casefold() in ("", "neither"):
        return NEITHER if answer else None
    raise UnreadableError(f"the answer {answer!r} is not one of its candidates")


def read_gap_predictions(source: Path) -> dict[str, tuple[bool, bool]]:
    """The official layout: an id, A-coref and B-coref, between tabs."""
    found = {}
    for number, cells in label_rows(source):
        try:
            if cells[0] in found:
                raise UnreadableError(f"gives id {cells[0]} a second time")
            if len(cells) != 3:
                raise UnreadableError("is not an id, then TRUE or FALSE for A and for B, with tabs")
            if cells[1].lower() != "a-coref":
                found[cells[0]] = _truth(cells[1]), _truth(cells[2])
        except UnreadableError as error:
            raise InputError(f"{error}.", source, number) from None
    return found


def _truth(value: Any) -> bool:
    word = one_line(value).lower()
    if word not in ("true", "false", "1", "0"):
        raise UnreadableError(f"has {word!r} where TRUE or FALSE should be")
    return word in ("true", "1")


def _gap_label(fields: dict[str, Any]) -> int | None:
    given = [fields.get("a_coref"), fields.get("b_coref")]
    if not any(map(one_line, given)):
        return None
    a, b = map(_truth, given)
    if a and b:
        raise UnreadableError("has both A and B as right, and a pronoun has one answer")
    return 0 if a else 1 if b else NEITHER
