"""Before the first update: claim the folder, meet the other processes, and find where to begin."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import Accelerator

from spanbert_lite.report import InputError, is_main_process, say, shown
from spanbert_lite.training.backups import back_up, bring_back
from spanbert_lite.training.checkpoints import (
    MANIFEST,
    list_checkpoints,
    remove_abandoned,
    remove_checkpoints,
)
from spanbert_lite.training.devices import (
    checkpoint_gradients,
    explaining_memory,
    own_accelerator,
    require_agreement,
    require_shared,
    training_cure,
)
from spanbert_lite.training.estimate import dry_run
from spanbert_lite.training.folders import claim, locked
from spanbert_lite.training.job import Job
from spanbert_lite.training.kernels import speed_up
from spanbert_lite.training.runs import Run, read_manifest
from spanbert_lite.training.settings import TrainingSettings, flag

Settings = TypeVar("Settings", bound=TrainingSettings)


def settings_for(kind: type[Settings], keywords: dict[str, Any]) -> Settings:
    """A run that is resumed keeps the defaults that it began with, even if they have changed."""
    settings = kind.from_keywords(keywords)
    manifest = manifest_to_resume(settings)
    stored = manifest.get("settings", {})
    if not stored or keywords.get("preset") not in (None, stored.get("preset")):
        return settings
    newer = {name: stored[name] for name in vars(settings)["defaults"] if name in stored}
    try:
        as_begun = kind.from_keywords(keywords, defaults=newer | stored.get("defaults", {}))
    except InputError:  # those defaults do not go with these flags, so this is another run
        return settings
    if settings.overwrite and not has_same_flags(manifest, as_begun):
        return settings  # it will start again
    return as_begun


def has_same_flags(manifest: dict[str, Any], settings: TrainingSettings) -> bool:
    """A setting that is None has yet to be chosen, from the model or the data."""
    known = {name: value for name, value in settings.identity().items() if value is not None}
    return not changes_between(manifest.get("identity", {}), known)


def manifest_to_resume(settings: TrainingSettings) -> dict[str, Any]:
    if settings.resume:
        for folder in filter(None, (settings.output_dir, settings.backup)):
            if checkpoints := list_checkpoints(folder):
                return read_manifest(checkpoints[-1])
            if (folder / MANIFEST).exists() and not settings.overwrite:
                return read_manifest(folder)
    return {}


@contextmanager
def begin(settings: TrainingSettings) -> Iterator[Accelerator]:
    """The checks that need neither the model nor the data. The whole run goes inside."""
    with ExitStack() as stack:
        if not settings.dry_run:
            if is_main_process():
                stack.enter_context(locked(settings.output_dir))
            claim(settings.output_dir, "--output-dir", settings)
            if settings.backup:
                claim(settings.backup, "--backup-dir", settings)
        accelerator = stack.enter_context(own_accelerator(settings.device, settings.precision))
        flags = settings.identity() | {
            name: getattr(settings, name) for name in ("evaluations", "save_steps", "dry_run")
        }
        flags["precision"] = accelerator.mixed_precision
        require_agreement({flag(name): value for name, value in flags.items()})
        if not settings.dry_run:
            require_shared(settings.output_dir)
        torch.manual_seed(settings.seed)
        yield accelerator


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
        else f"{flag(name)} was {_given(stored[name])} and is now {value}"
        for name, value in json.loads(json.dumps(current, default=str)).items()
        if stored.get(name, value) != value
    ]


def _given(value: Any) -> Any:
    return "not given" if value is None else value
