"""What the processes of one run say to each other, apart from gradients."""

import time
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import distributed

from spanbert_lite.report import InputError
from spanbert_lite.storage import scratch_folder


def total(accelerator: Accelerator, numbers: dict[str, Any]) -> dict[str, Any]:
    """Add up each number over all processes, between their CPUs, so that no GPU is waited for."""
    values = [float(number) for number in numbers.values()]
    if accelerator.num_processes > 1:
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, group=_host_group())
        values = tensor.tolist()
    return dict(zip(numbers, values, strict=True))


@cache
def _host_group() -> Any:
    return distributed.new_group(backend="gloo")


@cache
def _patient_group() -> Any:
    """All processes, for waits that outlast the usual timeout: a machine may still be tokenising.

    Making the group is itself a meeting, so the first wait must come before any long work.
    """
    return distributed.new_group(backend="gloo", timeout=timedelta(days=7))


def _from_everyone(value: Any) -> list[Any]:
    if not (distributed.is_available() and distributed.is_initialized()):
        return [value]
    values = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value, group=_patient_group())
    return values


def wait_for_everyone() -> None:
    _from_everyone(None)


def require_shared(folder: Path) -> None:
    """Only the first process writes checkpoints, but all will have to read them."""
    with scratch_folder(folder) as mine:
        first = folder / _from_everyone(mine.name)[0]
        deadline = time.monotonic() + 3  # a network disk may lag
        while not first.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        require_agreement({"what they see in --output-dir": first.exists()})


def require_agreement(facts: dict[str, Any]) -> None:
    """Wait for every process, and refuse to go on if one sees other facts than the first."""
    everyone = _from_everyone(facts)
    for rank, theirs in enumerate(everyone):
        if names := [name for name, value in everyone[0].items() if theirs.get(name) != value]:
            raise InputError(
                f"Processes 0 and {rank} differ in {' and '.join(names)}. Every machine needs the "
                "same flags and data, and an --output-dir on a file system that they share."
            )
