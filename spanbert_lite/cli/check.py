"""`check`: the faults in a labelled file, and a repaired copy. It never loads torch."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from tyro.conf import Positional

from spanbert_lite.formats.labels import with_one_spelling
from spanbert_lite.report import InputError, counted, say, shown, warn
from spanbert_lite.storage import is_stream, write_text
from spanbert_lite.tasks.choice.data import read_choices
from spanbert_lite.tasks.classify.data import are_numbers, read_texts, require_numbers
from spanbert_lite.tasks.classify.settings import ColumnSettings
from spanbert_lite.tasks.coref.data import read_documents
from spanbert_lite.tasks.doc_relation.data import read_articles
from spanbert_lite.tasks.ner.data import is_nested, read_sentences
from spanbert_lite.tasks.pronoun.data import NEITHER, read_pronouns
from spanbert_lite.tasks.qa.data import read_questions
from spanbert_lite.tasks.recognise import task_of
from spanbert_lite.tasks.relation.data import read_relations
from spanbert_lite.tasks.verify.data import read_claims


@dataclass
class CheckSettings(ColumnSettings):
    """Find and repair faults in a labelled file. Exits with 1 if any record is rejected."""

    file: Positional[Path]
    json: bool = False
    """Print one JSON object instead of a report."""
    fixed: Path | None = None
    """Write a repaired copy here, in the same layout. Tables and some others become JSONL."""
    task: (
        Literal[
            "qa",
            "relation",
            "classify",
            "coref",
            "pronoun",
            "doc-relation",
            "verify",
            "ner",
            "choice",
        ]
        | None
    ) = None
    """What the file is for. None tells from its content."""


def check(settings: CheckSettings) -> None:
    task = settings.task or ("classify" if settings.text_column else task_of(settings.file))
    readers: Any = {"qa": read_questions, "relation": read_relations, "coref": read_documents}
    readers |= {"pronoun": read_pronouns, "doc-relation": read_articles, "verify": read_claims}
    readers |= {"ner": read_sentences, "choice": read_choices}
    readers["classify"] = partial(read_texts, options=vars(settings), tell=True)
    try:
        file: Any = readers[task](settings.file)
    except InputError as error:
        if task != "qa" or settings.task:
            raise
        cure = "If it holds no questions, say what it is for with --task, or give --text-column."
        raise InputError(f"{error} {cure}") from None
    findings = file.findings
    if task == "classify" and file.examples:
        _check_labels(file.examples, settings)
    if task in ("classify", "relation", "verify", "ner", "doc-relation"):
        file.examples = with_one_spelling(file.examples)
    rejected = sorted(findings.unreadable + findings.untrainable, key=lambda f: f.line or 0)
    lists = {"repaired": findings.repaired, "rejected": rejected}
    if settings.fixed and not file.examples:
        warn("has no record that can be read, so no copy was written.", settings.file)
    elif settings.fixed:
        if settings.fixed.exists() and not is_stream(settings.fixed):
            raise InputError("already exists. Name a new file for the copy.", settings.fixed)
        as_jsonl = findings.format == "csv" or task in ("pronoun", "choice")
        if as_jsonl and settings.fixed.suffix.lower() in (".csv", ".tsv", ".xml"):
            raise InputError(
                "a repaired copy of this file is written as JSONL. Name it .jsonl.", settings.fixed
            )
        write_text(settings.fixed, file.repaired_text())
        left_out = counted(len(findings.unreadable), "unreadable record")
        say(f"Wrote {shown(settings.fixed)}, leaving out {left_out}.")
        if findings.untrainable:
            say("Questions whose answer is not in the context are kept, for you to mend by hand.")
    summary = {"format": findings.format, "records": len(file.examples)}
    summary |= _contents(task, file.examples)
    if settings.json:
        entries = {name: [finding.as_json() for finding in found] for name, found in lists.items()}
        print(json.dumps(summary | entries))
    else:
        print(", ".join(f"{name}: {value}" for name, value in summary.items()))
        for name, found in lists.items():
            lines = [f"  {finding.described(findings.source)}" for finding in found]
            print(f"{name}: {len(found)}", *lines, sep="\n")
    if lists["rejected"]:
        raise SystemExit(1)


def _check_labels(examples: list[Any], settings: CheckSettings) -> None:
    if settings.label_column and not any(example.label for example in examples):
        problem = f"has no labels in a column named {settings.label_column!r}. Check its spelling."
        raise InputError(problem, settings.file)
    if are_numbers(examples):
        try:
            require_numbers(examples)
        except InputError as error:  # no fault of the file, if they are classes
            warn(str(error))


def _contents(task: str, examples: list[Any]) -> dict[str, Any]:
    field = {"qa": "answers", "coref": "clusters"}.get(task, "label")
    labels = [getattr(example, field) for example in examples]
    unlabelled = {"unlabelled": labels.count(None)}
    if task == "qa":
        return {"unanswerable": labels.count(()), **unlabelled}
    if task == "coref":
        sizes = [len(cluster) for clusters in labels for cluster in clusters or ()]
        return {
            "mentions": sum(sizes),
            "clusters": len(sizes),
            "singletons": sizes.count(1),
        } | unlabelled
    if task == "ner":
        kinds = Counter(kind for entities in labels for *_, kind in entities or ())
        nested = sum(is_nested(entities or ()) for entities in labels)
        return {"entities": dict(kinds.most_common(50)), "with_nesting": nested, **unlabelled}
    if task == "choice":
        return unlabelled
    if task == "pronoun":
        return {"neither": labels.count(NEITHER), **unlabelled}
    if task == "doc-relation":
        entities = sum(len(example.entities) for example in examples)
        return {"entities": entities, "facts": sum(len(f or ()) for f in labels), **unlabelled}
    if task == "classify" and examples and are_numbers(examples):
        return unlabelled
    if task == "verify" and (bare := [claim for claim in examples if not claim.evidence]):
        warn(f"{bare[0].place} has no evidence ({counted(len(bare), 'claim')} in all).")
    return {"labels": dict(Counter(filter(None, labels)).most_common(50)), **unlabelled}
