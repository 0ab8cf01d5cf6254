"""`--backup-dir`: a second copy of a run, for when its own disk may vanish, as Colab's does."""

import shutil
from pathlib import Path

from spanbert_lite.report import is_main_process, say, shown, warn
from spanbert_lite.storage import atomic_folder, remove_folder
from spanbert_lite.training.checkpoints import list_checkpoints, remove_checkpoints
from spanbert_lite.training.runs import RUN_FILES, read_manifest, replacing_run
from spanbert_lite.training.settings import TrainingSettings

BACKUP_SECONDS = 5 * 60  # a remote disk is slow, so not every checkpoint goes there


def back_up(settings: TrainingSettings) -> None:
    """A failure only warns: the run is whole on its own disk."""
    if settings.backup is not None and is_main_process():
        try:
            copy_run(settings.output_dir, settings.backup)
        except OSError as error:
            warn(f"no new backup could be written ({error.strerror}).", settings.backup)


def bring_back(backup: Path, folder: Path) -> None:
    if is_main_process():
        say(f"Copying the backup from {shown(backup)}.")
        remove_checkpoints(folder)
        copy_run(backup, folder)


def copy_run(source: Path, target: Path) -> None:
    """Its last checkpoint or, with none, the finished run. What that replaces goes only after."""
    if checkpoints := list_checkpoints(source):
        copy = target / "checkpoints" / checkpoints[-1].name
        with atomic_folder(copy) as folder:
            for file in checkpoints[-1].iterdir():
                shutil.copyfile(file, folder / file.name)
            if copy.exists():  # an earlier run's
                remove_folder(copy)
        # Drive uploads a file some time after it is written, so the one before this stays too.
        identity = read_manifest(copy)["identity"]
        earlier = [
            folder
            for folder in list_checkpoints(target)
            if folder < copy and read_manifest(folder)["identity"] == identity
        ]
        for old in set(list_checkpoints(target)) - {copy, *earlier[-1:]}:
            remove_folder(old)
    else:
        with replacing_run(target) as folder:
            for name in (name for name in RUN_FILES if (source / name).exists()):
                shutil.copyfile(source / name, folder / name)
