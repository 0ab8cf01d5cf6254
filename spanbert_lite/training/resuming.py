"""`--resume`: decide whether a stored run is the requested one, and find where it goes on."""

import json
from pathlib import Path
from typing import Any, TypeVar

from spanbert_lite.models.folder import MANIFEST, list_checkpoints, read_manifest
from spanbert_lite.report import InputError, is_main_process, say, shown
from spanbert_lite.settings import flag
from spanbert_lite.training.checkpoints import (
    back_up,
    copy_run,
    remove_abandoned,
    remove_checkpoints,
)
from spanbert_lite.training.devices import require_agreement, wait_for_everyone
from spanbert_lite.training.loop import Job
from spanbert_lite.training.settings import TrainingSettings

S = TypeVar("S", bound=TrainingSettings)


def settings_for(settings_class: type[S], keywords: dict[str, Any]) -> S:
    """The settings of a run. A resumed run keeps the defaults that it began with."""
    settings = settings_class.from_keywords(keywords)
    manifest = manifest_to_resume(settings)
    stored = manifest.get("settings", {})
    if not stored or keywords.get("preset") not in (None, stored.get("preset")):
        return settings
    # A setting that became a recipe's default only after the run began keeps its stored value too.
    defaults = {name: stored[name] for name in settings.defaults if name in stored}
    try:
        as_begun = settings_class.from_keywords(keywords, defaults | stored.get("defaults", {}))
    except InputError:  # those defaults do not go with these flags, so this is another run
        return settings
    if settings.overwrite and not has_same_flags(manifest, as_begun):
        return settings  # it will start again
    return as_begun


def has_same_flags(manifest: dict[str, Any], settings: TrainingSettings) -> bool:
    """A setting that is None is not compared. It has yet to be chosen from the model or data."""
    known = {name: value for name, value in settings.identity().items() if value is not None}
    return not changes_between(manifest.get("identity", {}), known)


def changes_between(stored: dict[str, Any], current: dict[str, Any]) -> list[str]:
    """The differences between two identities, in words. A key that was not stored is unchanged."""
    changes = []
    for name, value in json.loads(json.dumps(current, default=str)).items():
        if stored.get(name, value) == value:
            continue
        if name.startswith("#"):  # a digest, whose value would tell the user nothing
            changes.append(f"the {name[1:]} changed")
        else:
            before = "not given" if stored[name] is None else stored[name]
            changes.append(f"{flag(name)} was {before} and is now {value}")
    return changes


def manifest_to_resume(settings: TrainingSettings) -> dict[str, Any]:
    """The manifest of the stored run that --resume would go on with, or an empty dict."""
    for folder in (settings.output_dir, settings.backup):
        if folder and (stored := _stored_run(folder, settings)):
            return read_manifest(stored)
    return {}


def find_start(job: Job) -> Path | None:
    """The checkpoint to resume, the output folder if the run is finished, or None for a new run.

    If the backup has come further than the output folder, it is copied back first.
    """
    settings = job.settings
    folder, backup = settings.output_dir, settings.backup
    start = _same_run(folder, job)
    spare = backup and _same_run(backup, job)
    both_unfinished = start not in (None, folder) and spare not in (None, backup)
    if spare and (start is None or (both_unfinished and spare.name > start.name)):
        wait_for_everyone()  # every process has looked at the folder
        if is_main_process():
            say(f"Copying the backup from {shown(backup)}.")
            remove_checkpoints(folder)
            copy_run(backup, folder)
        wait_for_everyone()  # the copy is whole
        start = _same_run(folder, job)

    facts = {f"the {name[1:]}": value for name, value in job.identity.items() if name[0] == "#"}
    facts["the model's size"] = sum(p.numel() for p in job.model.parameters())
    facts["the checkpoint that they find"] = start and start.relative_to(folder)
    require_agreement(facts)

    if is_main_process():  # only now may it delete files, because the others were reading them
        if start:
            remove_abandoned(folder)
        else:
            remove_checkpoints(folder)
        if backup:  # the backup keeps its checkpoint until there is a newer one
            remove_abandoned(backup)
    if start == folder and spare != backup:
        back_up(settings)
    return start


def _stored_run(folder: Path, settings: TrainingSettings) -> Path | None:
    """What --resume finds in `folder`: its last checkpoint, or the folder if it is finished."""
    if not settings.resume:
        return None
    if checkpoints := list_checkpoints(folder):
        return checkpoints[-1]
    return folder if (folder / MANIFEST).exists() and not settings.overwrite else None


def _same_run(folder: Path, job: Job) -> Path | None:
    """The stored run, if it has this job's identity. Only --overwrite may replace another one."""
    stored = _stored_run(folder, job.settings)
    if stored is None:
        return None
    identity = read_manifest(stored).get("identity")
    changes = (
        changes_between(identity, job.identity) if identity else ["it was saved by other code"]
    )
    if not changes:
        return stored
    if not job.settings.overwrite:
        raise InputError(
            f"cannot be resumed: {'; '.join(changes)}. Undo that, or choose another "
            "--output-dir, or add --overwrite to start again.",
            folder,
        )
    say(f"Starting again: since the run in {shown(folder)}, {'; '.join(changes)}.")
    return None
