"""Checkpoints: a model folder, with the optimiser's state and the run's progress beside it."""

import shutil
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim import Optimizer

from spanbert_lite.report import InputError, shown
from spanbert_lite.storage import (
    abandoned_folders,
    atomic_folder,
    explaining_failure,
    read_versioned,
    remove_folder,
    write_json,
)
from spanbert_lite.training.job import Job
from spanbert_lite.training.progress import Progress

FORMAT_VERSION = 1
KEPT = 2
MANIFEST = "spanbert_lite.json"


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    """safetensors makes a file that only its owner can read. Give it the usual permissions."""
    path.touch()
    mode = path.stat().st_mode
    save_file(tensors, path, {"format": "pt"})
    with suppress(OSError):  # some network drives have none to set
        path.chmod(mode)


def step_folders(output_dir: Path) -> list[Path]:
    """Oldest first. Another tool may name its checkpoints as we do."""
    return sorted((output_dir / "checkpoints").glob("step-" + "[0-9]" * 9))


def list_checkpoints(output_dir: Path) -> list[Path]:
    """Ours, oldest first. A folder gets such a name only once it is whole."""
    return [folder for folder in step_folders(output_dir) if (folder / MANIFEST).exists()]


def save_checkpoint(
    output_dir: Path, job: Job, optimizer: Optimizer, accelerator: Accelerator, progress: Progress
) -> None:
    if not accelerator.is_main_process:
        return
    moments = {
        f"{index}.{name}": tensor
        for index, state in optimizer.state_dict()["state"].items()
        for name, tensor in state.items()
    }
    state = {
        "format_version": FORMAT_VERSION,
        "progress": asdict(progress),
        "loss_scaler": accelerator.scaler and accelerator.scaler.state_dict(),
    }
    target = output_dir / "checkpoints" / f"step-{progress.step:09d}"
    advice = "Earlier checkpoints are whole: free some space, then add --resume."
    with explaining_failure(target, advice), atomic_folder(target) as folder:
        job.save(folder, checkpoint=True)
        save_tensors(moments, folder / "optimizer.safetensors")
        write_json(folder / "checkpoint.json", state)
    # While the loss is blown up, the oldest checkpoint may be the last good one, so it stays.
    for old in list_checkpoints(output_dir)[int(progress.has_blown_up()) : -KEPT]:
        remove_folder(old)


def load_checkpoint(
    folder: Path, job: Job, optimizer: Optimizer, accelerator: Accelerator
) -> Progress:
    state = read_versioned(folder / "checkpoint.json", FORMAT_VERSION)
    moments: dict[int, dict[str, Any]] = defaultdict(dict)
    try:
        job.restore(folder)
        for key, tensor in load_file(folder / "optimizer.safetensors").items():
            index, name = key.split(".")
            moments[int(index)][name] = tensor.clone()  # let go of the file, so it can be pruned
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"is damaged ({error}). Delete it and any backup, to resume from the one before.",
            folder,
        ) from None
    optimizer.load_state_dict({**optimizer.state_dict(), "state": dict(moments)})
    if accelerator.scaler and state["loss_scaler"]:
        accelerator.scaler.load_state_dict(state["loss_scaler"])
    return Progress(**state["progress"])


def recovery_advice(output_dir: Path) -> str:
    """Name the last good checkpoint. A loss is often huge for a while before it is infinite."""
    for folder in reversed(list_checkpoints(output_dir)):
        progress = Progress(
            **read_versioned(folder / "checkpoint.json", FORMAT_VERSION)["progress"]
        )
        if not progress.has_blown_up():
            return (
                f"The last good checkpoint is {shown(folder)}: give it as --model, with a new "
                "--output-dir, to go on from there."
            )
    return "No checkpoint dates from before the trouble, so start again with --overwrite."


def remove_abandoned(output_dir: Path) -> None:
    """What a process was writing when it was killed."""
    for folder in abandoned_folders(output_dir) + abandoned_folders(output_dir / "checkpoints"):
        shutil.rmtree(folder)


def remove_checkpoints(output_dir: Path) -> None:
    """Ours only: the folder stays if it holds anything else."""
    parent = output_dir / "checkpoints"
    for folder in list_checkpoints(output_dir):
        remove_folder(folder)
    remove_abandoned(output_dir)
    if parent.is_dir() and not any(parent.iterdir()):
        parent.rmdir()
