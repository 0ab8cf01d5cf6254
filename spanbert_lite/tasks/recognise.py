"""Tell from its content which task a labelled file is for."""

import re
from pathlib import Path

from spanbert_lite.formats import records
from spanbert_lite.tasks.choice import data as choices
from spanbert_lite.tasks.classify.data import TEXT_COLUMNS, glue_layout
from spanbert_lite.tasks.coref import data as conll
from spanbert_lite.tasks.ner import data as entity_layouts
from spanbert_lite.tasks.pronoun import data as pronoun_layouts
from spanbert_lite.tasks.relation.data import SEMEVAL_LINE

_ENTITY_FIELDS = [{"tokens", "tags"}, {"words", "tags"}, {"text", "entities"}]
_OPTIONS = re.compile(r"options|choices?|(option|choice)_?[a1]")


def task_of(source: str | Path) -> str:
    lines = records.file_lines(source)[1]
    if any(conll.BEGIN.fullmatch(text) for _, text in lines[:20]):
        return "coref"
    if SEMEVAL_LINE.fullmatch(records.first_line(lines)):
        return "relation"
    if glue_layout(lines):
        return "classify"
    if pronoun_layouts.is_xml(lines) or pronoun_layouts.is_blocks(lines):
        return "pronoun"
    if choices.is_mctest(lines):
        return "choice"
    if entity_layouts.looks_tagged(lines):
        return "ner"
    whole = "\n".join(text for _, text in lines)
    if records.is_json(lines):
        found = re.findall(r'(?<!\\)"([\w #]{1,30})"\s*:', whole)
        return _task_with(found, whole) or "qa"
    # Only the header names columns. It is the first line that tells a task, after any titles.
    rows = (re.split(r"[,;\t|]", text) for _, text in lines[:20])
    return next(filter(None, (_task_with(cells, whole) for cells in rows)), "qa")


def _task_with(fields: list[str], whole: str) -> str | None:
    names = {name.strip(' "').lower().replace(" ", "_") for name in set(fields)}
    if names & {"entity_label", "ner_tags"} or any(names >= pair for pair in _ENTITY_FIELDS):
        return "ner"
    if names & {"question", "questions"} and any(map(_OPTIONS.fullmatch, names)):
        return "choice"
    if names & {"context", "paragraphs", "qas"}:
        return "qa"
    if "sentid" in names or ("pronoun" in names and names & {"candidates", "a"}):
        return "pronoun"
    if "vertexset" in names:
        return "doc-relation"
    if "claim" in names and (names & {"evidence", "evidences"} or not names & {*TEXT_COLUMNS}):
        return "verify"
    if "subj_start" in names or (names & {"sentence", "text"} and "<e1>" in whole):
        return "relation"
    if "sentences" in names:
        return "coref"
    return "classify" if names & (TEXT_COLUMNS.keys() - {"question"} | {"label"}) else None
