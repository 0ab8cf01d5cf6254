"""Before the first update: claim the folder, meet the other processes, and find where to begin."""

import json
from pathlib import Path
from typing import Any, TypeVar

from accelerate import Accelerator

from spanbert_lite.report import InputError, is_main_process, say, shown
from spanbert_lite.storage import make_writable
from spanbert_lite.training.backups import back_up, bring_back
from spanbert_lite.training.checkpoints import (
    list_checkpoints,
    remove_abandoned,
    remove_checkpoints,
)
from spanbert_lite.training.estimate import dry_run
from spanbert_lite.training.hardware import start_accelerator
from spanbert_lite.training.job import Job
from spanbert_lite.training.kernels import speed_up
from spanbert_lite.training.memory import checkpoint_gradients, explaining_memory, training_cure
from spanbert_lite.training.processes import require_agreement, require_shared
from spanbert_lite.training.runs import MANIFEST, RUN_FILES, Run, read_manifest
from spanbert_lite.training.settings import TrainingSettings, flag

Settings = TypeVar("Settings", bound=TrainingSettings)


def settings_for(kind: type[Settings], keywords: dict[str, Any]) -> Settings:
    """A run that is resumed keeps the defaults that it began with, even if they have changed."""
    settings = kind.from_keywords(keywords)
    manifest = _manifest_to_resume(settings)
    stored = manifest.get("settings", {})
    if not stored or keywords.get("preset") not in (None, stored.get("preset")):
        return settings
    try:
        as_begun = kind.from_keywords(keywords, defaults=stored.get("defaults", {}))
    except InputError:  # those defaults do not go with these flags, so this is another run
        return settings
    known = {name: value for name, value in as_begun.identity().items() if value is not None}
    if settings.overwrite and changes_between(manifest.get("identity", {}), known):
        return settings  # it will start again
    return as_begun


def _manifest_to_resume(settings: TrainingSettings) -> dict[str, Any]:
    if settings.resume:
        for folder in filter(None, (settings.output_dir, settings.backup)):
            if checkpoints := list_checkpoints(folder):
                return read_manifest(checkpoints[-1])
            if (folder / MANIFEST).exists() and not settings.overwrite:
                return read_manifest(folder)
    return {}


def begin(settings: TrainingSettings) -> Accelerator:
    """The checks that need neither the model nor the data."""
    if not settings.dry_run:
        claim(settings.output_dir, "--output-dir", settings)
        if settings.backup:
            claim(settings.backup, "--backup-dir", settings)
    accelerator = start_accelerator(settings.device, settings.precision)
    flags = settings.identity() | {
        name: getattr(settings, name) for name in ("evaluations", "save_steps", "dry_run")
    }
    flags["precision"] = accelerator.mixed_precision
    places = ("model", "tokenizer")  # each machine may keep these in its own folder
    require_agreement({flag(name): value for name, value in flags.items() if name not in places})
    if not settings.dry_run:
        require_shared(settings.output_dir)
    return accelerator


def starting_point(
    job: Job, settings: TrainingSettings, accelerator: Accelerator
) -> Path | Run | None:
    """A checkpoint to resume, None to start afresh, or a result if there is nothing to train."""
    speed_up(job.model)
    if settings.gradient_checkpointing:
        checkpoint_gradients(job.model.encoder)
    if settings.dry_run:
        with explaining_memory(training_cure(settings, inputs_at_once=1)):
            return dry_run(job, settings, accelerator)
    start = _find_start(settings.output_dir, settings, job.identity)
    spare = settings.backup and _find_start(settings.backup, settings, job.identity)
    is_later = isinstance(start, Path) and isinstance(spare, Path) and spare.name > start.name
    if settings.backup and spare and (not start or is_later):
        require_agreement({})  # every process has looked
        bring_back(settings.backup, settings.output_dir)
        require_agreement({})  # the copy is whole
        start = _find_start(settings.output_dir, settings, job.identity)
    facts = {f"the {name[1:]}": value for name, value in job.identity.items() if name[0] == "#"}
    facts["the model's size"] = sum(p.numel() for p in job.model.parameters())
    facts["the checkpoint that they find"] = start.name if isinstance(start, Path) else bool(start)
    require_agreement(facts)
    if is_main_process():  # only now, as the others were reading
        (remove_abandoned if start else remove_checkpoints)(settings.output_dir)
        if settings.backup:  # its checkpoint stays until there is a newer one
            remove_abandoned(settings.backup)
    if isinstance(start, Run):
        if not isinstance(spare, Run):
            back_up(settings)
        say(f"{shown(settings.output_dir)} is already finished.")
    return start


def claim(folder: Path, flag: str, settings: TrainingSettings) -> None:
    """Before any long work, make sure that the run can be written and will destroy nothing."""
    make_writable(folder, f"Choose another {flag}.")
    unfinished, finished = list_checkpoints(folder), (folder / MANIFEST).exists()
    if not (unfinished or finished):
        if taken := [name for name in RUN_FILES if (folder / name).exists()]:
            raise InputError(
                f"is not a run, and has files that a run would replace: {', '.join(taken)}. "
                f"Choose another {flag}.",
                folder,
            )
    elif not (settings.resume or settings.overwrite):
        raise InputError(
            "holds an unfinished run. Add --resume to go on with it, or --overwrite to start again."
            if unfinished
            else f"holds a finished run. Choose another {flag}, or add --overwrite.",
            folder,
        )


def _find_start(
    folder: Path, settings: TrainingSettings, identity: dict[str, Any]
) -> Path | Run | None:
    checkpoints = list_checkpoints(folder)
    finished = not checkpoints and (folder / MANIFEST).exists() and not settings.overwrite
    if settings.resume and (checkpoints or finished):
        stored = read_manifest(folder if finished else checkpoints[-1]).get("identity", {})
        changes = changes_between(stored, identity)
        if not stored:
            changes = ["it was saved by other code"]
        if not changes and finished:
            return Run.open(folder)
        if not changes:
            return checkpoints[-1]
        if not settings.overwrite:
            raise InputError(
                f"cannot be resumed: {'; '.join(changes)}. Undo that, or choose another "
                "--output-dir, or add --overwrite to start again.",
                folder,
            )
        say(f"Starting again: since the run in {shown(folder)}, {'; '.join(changes)}.")
    return None


def changes_between(stored: dict[str, Any], current: dict[str, Any]) -> list[str]:
    """In words. What was not stored, being newer than the run, is taken to be unchanged."""
    return [
        f"the {name[1:]} changed"
        if name.startswith("#")  # a digest
        else f"{flag(name)} was {stored[name]} and is now {value}"
        for name, value in json.loads(json.dumps(current, default=str)).items()
        if stored.get(name, value) != value
    ]
