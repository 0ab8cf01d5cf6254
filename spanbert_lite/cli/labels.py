"""`check` and `score`, which work on files alone and never load torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from spanbert_lite.formats.qa import checked_questions, read_predictions, read_questions, references
from spanbert_lite.metrics import squad
from spanbert_lite.report import InputError, counted, say, shown, warn
from spanbert_lite.storage import claim_file, write_text


@dataclass
class CheckSettings:
    """Find and repair faults in a labelled file. Exits with 1 if any record is rejected."""

    file: Positional[Path]
    json: bool = False
    """Print one JSON object instead of a report."""
    fixed: Path | None = None
    """Write a repaired copy here, in the same layout. A table is written as JSONL."""


def check(settings: CheckSettings) -> None:
    file = read_questions(settings.file)
    findings = file.findings
    rejected = sorted(findings.unreadable + findings.untrainable, key=lambda f: f.line or 0)
    lists = {"repaired": findings.repaired, "rejected": rejected}
    if settings.fixed:
        claim_file(settings.fixed, inputs=[settings.file])
        if settings.fixed.exists():
            raise InputError("already exists. Name a new file for the copy.", settings.fixed)
        if findings.format == "csv" and settings.fixed.suffix.lower() in (".csv", ".tsv"):
            raise InputError(
                "a repaired table is written as JSONL. Name it .jsonl.", settings.fixed
            )
        write_text(settings.fixed, file.repaired_text())
        left_out = counted(len(findings.unreadable), "unreadable record")
        say(f"Wrote {shown(settings.fixed)}, leaving out {left_out}.")
        if findings.untrainable:
            say("Questions whose answer is not in the context are kept, for you to mend by hand.")
    summary = {
        "format": findings.format,
        "records": len(file.examples),
        "unanswerable": sum(example.answers == () for example in file.examples),
        "unlabelled": sum(example.answers is None for example in file.examples),
    }
    if settings.json:
        entries = {name: [finding.as_json() for finding in found] for name, found in lists.items()}
        print(json.dumps(summary | entries))
    else:
        print(", ".join(f"{name}: {value}" for name, value in summary.items()))
        for name, found in lists.items():
            print(f"{name}: {len(found)}", *(f"  {finding}" for finding in found), sep="\n")
    if lists["rejected"]:
        raise SystemExit(1)


@dataclass
class ScoreSettings:
    """Score a prediction file by the benchmark's official rules."""

    metric: Positional[Literal["squad", "mrqa"]]
    gold: Positional[Path]
    predictions: Positional[Path]


def score(settings: ScoreSettings) -> None:
    predictions = read_predictions(settings.predictions)
    gold = references(checked_questions(settings.gold))
    missing = [key for key in gold if key not in predictions]
    if len(missing) == len(gold):
        raise InputError(f"has none of the ids in {shown(settings.gold)}.", settings.predictions)
    if missing:
        number = counted(len(missing), "question")
        warn(f"lacks {number}, scored as 0 (the first is id {missing[0]}).", settings.predictions)
    raw = squad.raw_exact_match(gold, predictions)
    print(json.dumps({**squad.score(gold, predictions), "raw_exact_match": raw}))
