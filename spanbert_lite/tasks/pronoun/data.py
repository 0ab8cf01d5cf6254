"""The files of GAP, DPR, WSC, PDP and Winogender, each as records with the same field names.

A pronoun in its text, with the candidates for what it refers to. See docs/formats.md.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from spanbert_lite.formats import records
from spanbert_lite.formats.files import Line
from spanbert_lite.formats.findings import Finding, Findings, UnreadableError
from spanbert_lite.formats.labels import label_rows
from spanbert_lite.formats.records import LabelledFile, Record, one_line
from spanbert_lite.formats.tables import parse_cell
from spanbert_lite.report import InputError
from spanbert_lite.text.spans import other_countings
from spanbert_lite.text.words import places_of

_PRONOUN = re.compile(
    r"\[MASK\]|he|him|his|she|her|hers|it|its|they|them|their|theirs|(him|her|it)self|themselves",
    re.IGNORECASE,
)
_FORMS = {"male": "he him his", "female": "she her", "neutral": "they them their"}


def is_xml(lines: Sequence[Line]) -> bool:
    return records.first_line(lines).lstrip().startswith(("<?xml", "<collection"))


def is_blocks(lines: Sequence[Line]) -> bool:
    """A sentence, then a pronoun alone on its line, then candidates."""
    head = [text.strip() for _, text in lines[:60] if text.strip()]
    return any(_PRONOUN.fullmatch(a) and "," in b for a, b in pairwise(head[1:]))


def read(path: Path, lines: Sequence[Line], findings: Findings) -> list[Record]:
    if is_xml(lines):
        findings.format = "winograd-xml"
        return list(_xml(path, lines))
    if not records.is_json(lines) and is_blocks(lines):
        findings.format = "winograd"
        return list(_blocks(lines, findings))
    columns = [["text", "sentence"], ["pronoun", "sentid"]]
    found = list(records.file_records(path, lines, columns, findings))
    if found and "sentid" in found[0].fields:
        findings.format = "winogender"
        return list(_winogender(found, findings))
    if found and "a_offset" in found[0].fields:
        findings.format = "gap"
    return found


def _blocks(lines: Sequence[Line], findings: Findings) -> Iterator[Record]:
    """The answer, which is the fourth line, may be left out."""
    groups = [list(g) for filled, g in groupby(lines, lambda line: bool(line[1].strip())) if filled]
    for index, group in enumerate(groups):
        cells = [one_line(text) for _, text in group]
        if len(cells) in (3, 4):
            names = ("text", "pronoun", "candidates", "answer")
            yield Record(group[0][0], {"id": index, **dict(zip(names, cells, strict=False))})
        else:
            reason = f"has {len(cells)} lines before a blank one, not a sentence, a pronoun, "
            findings.unreadable.append(
                Finding(reason + "candidates and an answer", None, group[0][0])
            )


def _xml(path: Path, lines: Sequence[Line]) -> Iterator[Record]:
    text = "\n".join(text for _, text in lines)
    if "<!ENTITY" in text:
        raise InputError("declares XML entities, which are not read. Write them out.", path)
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"is not whole XML ({error}). Mend it there.", path) from None
    for schema in root.iter("schema"):
        before, pronoun, after = (
            one_line(schema.findtext(f"text/{t}")) for t in ("txt1", "pron", "txt2")
        )
        before += " " * bool(before)
        names = [one_line(answer.text) for answer in schema.iterfind("answers/answer")]
        letter = one_line(schema.findtext("correctAnswer")).rstrip(".")
        fields = {
            "text": before + pronoun + " " * after[:1].isalnum() + after,
            "pronoun": pronoun,
            "pronoun_start": len(before),
            "candidates": names,
            "answer": dict(zip("ABCDEFGH", names, strict=False)).get(letter, letter),
        }
        yield Record(None, fields)


def _winogender(rows: list[Record], findings: Findings) -> Iterator[Record]:
    """The id is occupation.participant.answer.gender.txt, and the sentence has one such pronoun."""
    for row in rows:
        key, text = str(row.fields.get("sentid")).strip(), str(row.fields.get("sentence"))
        coded = re.fullmatch(r"([^.]+)\.([^.]+)\.([01])\.(\w+)(\.txt)?", key)
        forms = _FORMS.get(coded[4], "").split() if coded else []
        pronoun = next((word for word in re.findall(r"\w+", text) if word.lower() in forms), None)
        if not (coded and pronoun):
            reason = "needs a pronoun, and a sentid of occupation.participant.answer.gender"
            findings.unreadable.append(Finding(reason, key, row.line))
            continue
        names = [name if name == "someone" else f"the {name}" for name in coded.group(1, 2)]
        fields = {"id": key, "text": text, "pronoun": pronoun, "candidates": names}
        yield Record(row.line, fields | {"answer": names[int(coded[3])], "gender": coded[4]})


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
    found, findings = records.source_records(source, read)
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
