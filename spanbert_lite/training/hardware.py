"""Choose the device and the precision, and say why."""

import platform
from importlib.metadata import version
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState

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


def start_accelerator(device: str, precision: str) -> Accelerator:
    device = choose_device(device)
    precision, reason = choose_precision(device, precision)
    # Accelerate fixes these once per process, but a notebook may train in fp32 and then in bf16.
    AcceleratorState._reset_state(reset_partial_state=True)
    accelerator = Accelerator(
        cpu=device == "cpu",
        mixed_precision="no" if precision == "fp32" else precision,
        kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False)],
    )
    name = torch.cuda.get_device_name() if device == "cuda" else device.upper()
    name += f" × {accelerator.num_processes} processes" * (accelerator.num_processes > 1)
    say(f"Device: {name}, in {precision} ({reason}).")
    return accelerator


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
