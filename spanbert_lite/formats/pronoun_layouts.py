"""The files of GAP, DPR, WSC, PDP and Winogender, each as records with the same field names."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from xml.etree import ElementTree

from spanbert_lite.formats import records
from spanbert_lite.formats.files import Line
from spanbert_lite.formats.findings import Finding, Findings
from spanbert_lite.formats.records import Record, one_line
from spanbert_lite.report import InputError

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
