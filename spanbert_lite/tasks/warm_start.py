"""Training a fine-tuned run further: what the new run takes over from it, unless told otherwise."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from spanbert_lite.formats.records import is_file
from spanbert_lite.models.folder import read_manifest
from spanbert_lite.report import InputError, say, warn
from spanbert_lite.settings import flag
from spanbert_lite.tasks.classify.data import COLUMN_SETTINGS, TextReader
from spanbert_lite.tasks.registry import task_settings
from spanbert_lite.tasks.settings import FinetuneSettings
from spanbert_lite.training.resuming import manifest_to_resume, settings_for

# A head that was trained under one value of these has something to unlearn under another.
_MEANINGS = ("candidate_score", "matrix_loss", "max_answers", "target")
# Not `--answers any`: a reader trained on SQuAD is the usual start for Quoref.
_KEPT = [("target", "class"), ("target", "number"), ("answers", "all")]


def learned_before(folder: Path, task: str, head: str) -> dict[str, Any]:
    """What the run in `folder` learned of this task. For `multi`, that of each task by name."""
    manifest = read_manifest(folder)
    own, learned = manifest.get("task", ""), manifest.get("learned", {})
    if manifest.get("heads") != [head]:
        learned.pop("threshold", None)  # each head's scores have their own scale
    if own == task:
        return learned
    return {own: learned} if task == "multi" else learned.get(task, {}) if own == "multi" else {}


def settings_before(folder: Path, task: str) -> dict[str, Any]:
    manifest = read_manifest(folder)
    return manifest["settings"] if manifest.get("task") == task else {}


def warm_start_settings(task: str, keywords: dict[str, Any]) -> FinetuneSettings:
    """The settings of a fine-tuning run. If --model is a run of this task, it fills in some."""
    settings_class = task_settings(task)
    settings = settings_for(settings_class, _with_earlier_head(task, settings_class, keywords))
    return _with_earlier_reading(settings, task, Path(settings.model).expanduser())


def _with_earlier_head(task: str, kind: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords, with the head of the run that they train further, unless they name one."""
    model, preset = keywords.get("model"), kind.PRESETS.get(str(keywords.get("preset")), {})
    if "head" in keywords | preset or not isinstance(model, str | PathLike):
        return keywords
    head = settings_before(Path(model).expanduser(), task).get("head", kind.head)
    if head == kind.head:
        return keywords
    begun = manifest_to_resume(kind.from_keywords(keywords | {"head": head}))
    return keywords | {"head": begun.get("settings", {}).get("head", head)}


def _with_earlier_reading(settings: Any, task: str, folder: Path) -> Any:
    """Take over how the earlier run read its files, where `settings` would leave it to a guess."""
    before, now = settings_before(folder, task), vars(settings)
    if not before:
        return settings
    taken = {
        name: value for name, value in _KEPT if (before.get(name), now.get(name)) == (value, "auto")
    }
    columns = {name: before[name] for name in COLUMN_SETTINGS if before.get(name)}
    if columns and not any(map(now.get, COLUMN_SETTINGS)) and _has(settings.train_file, columns):
        taken |= columns
    now = now | taken
    if taken:
        say(f"As in the earlier run: {', '.join(f'{flag(n)} {v}' for n, v in taken.items())}.")
    for name in _MEANINGS if before["head"] == settings.head else ():
        if before.get(name, "auto") not in ("auto", now.get(name)):
            warn(f"was trained with {flag(name)} {before[name]}, and now has {now[name]}.", folder)
    return replace(settings, **taken)


def _has(source: Any, columns: dict[str, str]) -> bool:
    try:
        return is_file(source) and any(e.label for e in TextReader(source, **columns).examples)
    except InputError:
        return False
