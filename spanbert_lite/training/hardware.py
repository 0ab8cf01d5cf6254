"""Choose the device and the precision, and say why."""

import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState, GradientState, PartialState

from spanbert_lite import __version__
from spanbert_lite.report import InputError, say


def choose_device(device: str = "auto") -> str:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if device == "auto":
        return "cuda" if available["cuda"] else "cpu"
    if not available.get(device.partition(":")[0], device == "cpu"):
        raise InputError(f"PyTorch finds no {device!r} device here. Use the device auto or cpu.")
    return device


def choose_precision(device: str, precision: str = "auto") -> tuple[str, str]:
    """The precision and the reason for it."""
    if precision == "fp16" and device != "cuda":
        raise InputError("--precision fp16 needs a CUDA GPU. Use auto, bf16 or fp32.")
    if precision != "auto":
        return precision, "as asked"
    if device == "cuda":
        # Not is_bf16_supported(): a T4 answers yes, then emulates bf16 slowly.
        if torch.cuda.get_device_capability() >= (8, 0):
            return "bf16", "native on this GPU"
        return "fp16", "with loss scaling, as this GPU has no native bf16"
    if device == "cpu" and cpu_has_bf16():
        return "bf16", "native on this CPU"
    return "fp32", "no native bf16 here"


def cpu_has_bf16() -> bool:
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return any(getattr(torch.cpu, check, lambda: False)() for check in checks)


@contextmanager
def own_accelerator(device: str, precision: str) -> Iterator[Accelerator]:
    """An accelerator for one run. Afterwards, the process's global state is as it was before."""
    for name in ("FSDP", "DEEPSPEED", "MEGATRON_LM"):
        if os.environ.get(f"ACCELERATE_USE_{name}", "").lower() in ("1", "true"):
            raise InputError(
                f"Accelerate is configured for {name}, but this loop keeps a whole model in each "
                "process. Launch with torchrun, or with `accelerate launch --multi_gpu`."
            )
    device = choose_device(device)
    precision, reason = choose_precision(device, precision)
    with ExitStack() as stack:
        # Accelerate fixes its settings once per process, for the user's own Accelerator too.
        for state in (AcceleratorState, PartialState, GradientState):
            stack.enter_context(patch.dict(state._shared_state, clear=True))
        accelerator = Accelerator(
            cpu=device == "cpu",
            mixed_precision="no" if precision == "fp32" else precision,
            kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False)],
        )
        accelerator.gradient_accumulation_steps = 1  # not the environment's: our loop accumulates
        stack.enter_context(torch.random.fork_rng([accelerator.device] if device == "cuda" else []))
        stack.enter_context(torch.inference_mode(False))  # this turns gradients on too
        name = torch.cuda.get_device_name() if device == "cuda" else device.upper()
        name += f" × {accelerator.num_processes} processes" * (accelerator.num_processes > 1)
        say(f"Device: {name}, in {precision} ({reason}).")
        yield accelerator


def provenance(device: str) -> dict[str, Any]:
    """The hardware and versions behind a recorded result."""
    if device == "cuda":
        hardware = torch.cuda.get_device_name()
    else:
        known = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
        cpu = known.get("cpu_name") or platform.machine()
        hardware = f"{cpu}, {torch.get_num_threads()} threads"
    versions = {name: version(name) for name in ("torch", "transformers", "accelerate")}
    versions |= {"python": platform.python_version(), "spanbert-lite": __version__}
    return {"hardware": hardware, "versions": versions}
