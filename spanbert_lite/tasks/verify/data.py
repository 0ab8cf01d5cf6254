"""FEVER's other files: its wiki-pages, its escapes, and its prediction layout.

Claims with their evidence: FEVER, KGAT, CLIMATE-FEVER and a user's own. See docs/formats.md.
"""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from spanbert_lite.formats import records
from spanbert_lite.formats.files import Line, list_files, parse_json_lines, read_lines
from spanbert_lite.formats.findings import Findings, UnreadableError
from spanbert_lite.formats.labels import report_extra, spelled_like
from spanbert_lite.formats.records import LabelledFile, Record, one_line
from spanbert_lite.formats.tables import parse_cell
from spanbert_lite.metrics.fever import NOT_ENOUGH_INFO, Sentence, Verdict, normalise_label
from spanbert_lite.report import InputError, counted, say

_ESCAPES = {"LRB": "(", "RRB": ")", "LSB": "[", "RSB": "]", "LCB": "{", "RCB": "}", "COLON": ":"}


def readable(text: str) -> str:
    return re.sub(f"-({'|'.join(_ESCAPES)})-", lambda match: _ESCAPES[match[1]], text)


def page_title(page: str) -> str:
    return readable(page).replace("_", " ")


def page_sentences(pages: Path, wanted: Set[Sentence]) -> dict[Sentence, str]:
    """Each page is {id, lines}, and each line is a number, a tab, a sentence, and perhaps links."""
    found, titles = {}, {page for page, _ in wanted}
    for path in list_files([pages]):
        for _, page in parse_json_lines(path, read_lines(path)):
            if (title := str(page.get("id"))) in titles:
                for number, text in re.findall(
                    r"(?m)^(\d{1,9})\t([^\t\n]*)", str(page.get("lines"))
                ):
                    if (title, int(number)) in wanted:
                        found[title, int(number)] = readable(text)
    return found


def read_verdicts(source: Path, ids: Sequence[str]) -> list[Verdict]:
    """One for each id. If either file has no usable ids, they are paired line by line."""
    findings, verdicts, keys = records.findings_for(source), list[Verdict](), []
    for record in records.json_records(*records.file_lines(source), findings):
        fields: Any = record.fields
        try:
            evidence = [
                (str(page), int(line)) for page, line in fields.get("predicted_evidence", [])
            ]
            verdicts.append(
                (normalise_label(records.one_line(fields["predicted_label"])), evidence)
            )
            keys.append(records.one_line(fields.get("id")))
        except (KeyError, TypeError, ValueError, OverflowError, UnreadableError):
            problem = "needs a predicted_label, and predicted_evidence as [page, line] pairs."
            raise InputError(problem, source, record.line) from None
    findings.refuse_unreadable("Mend or remove it.")
    by_id = dict(zip(keys, verdicts, strict=True))
    if len(by_id) == len(keys) and by_id.keys() >= set(ids):
        report_extra(by_id, ids, "prediction", source)
        return [by_id[key] for key in ids]
    if len(keys) == len(ids) and (not any(keys) or any(re.search(r"#\d+$", key) for key in ids)):
        return verdicts
    missing = next((f", and none for id {key}" for key in ids if key not in by_id), "")
    sizes = f"has {counted(len(keys), 'prediction')} for {counted(len(ids), 'claim')}"
    raise InputError(f"{sizes}{missing}. Each claim needs exactly one.", source)


class Evidence(NamedTuple):
    page: str
    line: int
    text: str | None  # FEVER's own files only point at it


@dataclass(frozen=True)
class Claim:
    id: str
    text: str
    evidence: tuple[Evidence, ...]  # what the model is given
    label: str | None = None
    groups: tuple[tuple[Sentence, ...], ...] | None = None  # each is enough to settle the claim
    is_gold: bool = False  # the evidence was taken from those groups
    place: str = field(default="", repr=False, compare=False)


def read_claims(source: Any) -> LabelledFile:
    found, findings = records.source_records(source, _in_file)
    present = dict.fromkeys(name for record in found for name in record.fields)
    if "claim" in present and not present.keys() & {"evidence", "evidences", "predicted_evidence"}:
        problem = (
            f"has no field named evidence, only {', '.join(present)}. Put the sentences there."
        )
        raise InputError(problem, findings.source)
    for record in found:
        if "claim_id" in record.fields:
            record.fields.setdefault("id", record.fields["claim_id"])
    return records.collect(found, partial(_claim, findings), findings)


def checked_claims(source: Any, labelled: bool = True) -> list[Claim]:
    if records.already_read(source, Claim):
        return source
    return records.with_labels(read_claims(source), labelled, "Put it in a field named label.")


def with_sentences(claims: list[Claim], pages: Path | None) -> list[Claim]:
    """Look up the evidence that is only pointed at, in FEVER's wiki-pages."""
    pointers = [(claim, e) for claim in claims for e in claim.evidence if e.text is None]
    if not pointers:
        return claims
    if pages is None:
        raise InputError(
            f"{pointers[0][0].place} names its evidence by page and line, without the sentence. "
            "Give FEVER's wiki-pages folder as --pages, or put the sentences in the file."
        )
    found = page_sentences(pages, {e[:2] for _, e in pointers})
    if lost := [(claim, e) for claim, e in pointers if e[:2] not in found]:
        claim, (page, line, _) = lost[0]
        problem = f"lacks line {line} of the page {page}, which is evidence for {claim.place}"
        raise InputError(f"{problem} ({counted(len(lost), 'sentence')} in all).", pages)
    if bare := [claim for claim in claims if claim.is_gold and not claim.evidence]:
        raise InputError(
            f"{bare[0].place} has no evidence, and the other claims have their gold evidence. That "
            f"gives the label {NOT_ENOUGH_INFO} away. Add a retriever's predicted_evidence to "
            "every claim, or leave out the claims with that label."
        )
    if any(claim.is_gold for claim in claims):
        say("The model is given the gold evidence, so its score leaves out the work of finding it.")
    return [
        replace(c, evidence=tuple(e._replace(text=found.get(e[:2], e.text)) for e in c.evidence))
        for c in claims
    ]


def _in_file(path: Path, lines: Sequence[Line], findings: Findings) -> Iterable[Record]:
    return records.file_records(path, lines, [["claim"]], findings)


def _claim(findings: Findings, record: Record, key: str, place: str) -> Claim:
    fields = record.fields
    text = fields.get("claim")
    if not (isinstance(text, str) and text.strip()):
        raise UnreadableError("has no claim")
    label = _label(fields.get("label", fields.get("claim_label"))) or None
    given: Any = fields.get("evidence", fields.get("evidences"))
    if isinstance(given, str):
        parsed = parse_cell(given)
        is_list = isinstance(parsed, list) and not any(isinstance(x, int | float) for x in parsed)
        given = parsed if is_list else given.splitlines()
    given, retrieved = given or [], fields.get("predicted_evidence")
    groups, is_gold, layout = None, False, ""
    try:
        if given and all(_is_group(item) for item in given):
            layout, is_gold = "fever", retrieved is None
            groups = tuple(
                tuple((str(p), int(n)) for *_, p, n in g if p is not None) for g in given
            )
            given = list(dict.fromkeys(sentence for group in groups for sentence in group))
        given = given if retrieved is None or (given and not layout) else retrieved
        if not isinstance(given, list | tuple):
            raise TypeError
        evidence = [_evidence(item, k) for k, item in enumerate(given)]
        if "claim_label" in fields and "evidences" in fields:  # CLIMATE-FEVER labels each sentence
            said = [_label(item.get("evidence_label")) for item in given]
            counts = [label] if label != "DISPUTED" else ["SUPPORTS", "REFUTES"]
            groups = tuple((e[:2],) for e, own in zip(evidence, said, strict=True) if own in counts)
            layout = "climate-fever"
        elif not layout and any(isinstance(item, list) and len(item) > 2 for item in given):
            layout = "kgat"
    except (TypeError, ValueError, KeyError, AttributeError, OverflowError):
        raise UnreadableError(
            "its evidence is not a list of sentences, {title, text} or [page, line, sentence]"
        ) from None
    findings.format = layout or findings.format
    evidence = [e for e in evidence if e.text is None or e.text.strip()]
    return Claim(key, text.strip(), tuple(evidence), label, groups, is_gold, place)


def _is_group(item: Any) -> bool:
    return isinstance(item, list) and all(isinstance(x, list) and len(x) == 4 for x in item)


def _evidence(item: Any, index: int) -> Evidence:
    if isinstance(item, str):
        return Evidence("", index, item)
    if isinstance(item, Mapping):
        text = item.get("evidence", item.get("text", item.get("sentence")))
        page = one_line(item.get("article", item.get("title")))
        numbered = re.search(r":(\d+)$", str(item.get("evidence_id")))
        return Evidence(page, int(numbered[1]) if numbered else index, text.strip())
    page, line, *rest = item
    return Evidence(str(page), int(line), readable(rest[0]) if rest else None)


def _label(given: Any) -> str:
    """FEVER's own labels decide which evidence counts, so they get their usual spelling here."""
    usual = ("SUPPORTS", "REFUTES", NOT_ENOUGH_INFO, "DISPUTED")
    label = normalise_label(one_line(given))
    [spelled] = spelled_like([label], usual)
    return spelled
