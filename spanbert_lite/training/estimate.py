"""`--dry-run`: estimate a run's size, memory and time, by running a few single examples."""

import math
import time
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from spanbert_lite.report import say
from spanbert_lite.training.loop import Batch, Job, set_dropout
from spanbert_lite.training.schedule import Schedule

UTILISATION = (0.6, 0.15)  # the best and worst share of the device's FLOP/s that training reaches
_UNITS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}


def dry_run(job: Job, accelerator: Accelerator) -> dict[str, Any]:
    """Print and return the estimates. Nothing is trained, and nothing is written."""
    settings = job.settings
    job.model.to(accelerator.device)
    by_length = np.argsort(job.lengths)
    set_dropout(job.model, True)

    # Memory. A weight takes 4 bytes. Its gradient and AdamW's two moments take 12 more.
    weights = list(job.model.parameters())
    parameters = sum(p.numel() for p in weights)
    trained = sum(p.numel() for p in weights if p.requires_grad)
    state = 4 * parameters + 12 * trained
    at_once = min(settings.inputs_at_once(accelerator.num_processes), len(by_length))
    longest = by_length[-1:]
    one, two = (_kept_bytes(job, job.batch(0, longest.repeat(n)), accelerator) for n in (1, 2))
    activations = at_once * (two - one)  # the difference leaves out the weights

    # Time. Count the floating-point operations (FLOPs) for an example of median length.
    schedule = Schedule(settings, job.lengths)
    median = job.batch(0, by_length[[len(by_length) // 2]])
    step_tokens = int(job.lengths.sum()) / schedule.steps_per_epoch
    step_flops = step_tokens * _flops(job, median, accelerator) / median.tokens
    speed = matmul_rate(accelerator.device, accelerator.mixed_precision) * accelerator.num_processes
    fast, slow = (step_flops / (speed * share) for share in UTILISATION)  # seconds for an update
    steps = [min(schedule.steps, math.ceil(min(schedule.seconds / s, 1e15))) for s in (slow, fast)]
    seconds = [min(schedule.seconds, schedule.steps * s) for s in (fast, slow)]
    estimates: dict[str, Any] = {
        "parameters": parameters,
        "steps": steps,
        "tokens": [round(count * step_tokens) for count in steps],
        "memory_bytes": state + activations,
        "seconds": [round(value, 1) for value in seconds],
    }
    say("A dry run: nothing is trained, and nothing is saved.")
    say(f"Parameters: {parameters:,}, of which {trained:,} are trained.")
    epochs = [count / schedule.steps_per_epoch for count in steps]
    say(f"Updates: {_between(steps, ',')}, which is {_between(epochs, ',.1f')} epochs.")
    say(f"Tokens: about {_between(estimates['tokens'], ',')}.")
    say(
        f"Memory, estimated: {(state + activations) / 1e9:.2f} GB for each process "
        f"({state / 1e9:.2f} for weights and AdamW, {activations / 1e9:.2f} for {at_once} inputs "
        "at once), and 1 or 2 more for PyTorch and its working space."
    )
    unit, size = next((u, s) for u, s in _UNITS.items() if seconds[1] >= 2 * s or s == 1)
    style = ",.0f" if seconds[0] >= 10 * size else ",.1f"
    duration = _between([value / size for value in seconds], style)
    say(f"Time on this hardware, estimated: {duration} {unit}, without evaluations.")
    return estimates


def _between(pair: list[Any], style: str) -> str:
    """Write a range as "3 to 5", or as one number if both ends look the same."""
    return " to ".join(dict.fromkeys(format(value, style) for value in pair))


def _forward_and_backward(job: Job, batch: Batch, accelerator: Accelerator) -> None:
    with accelerator.autocast():
        loss = job.model(**batch.on(accelerator.device), counts=batch.counts)["loss"]
    loss.backward()


def _kept_bytes(job: Job, batch: Batch, accelerator: Accelerator) -> int:
    """The size of the tensors that a forward pass keeps for the backward pass."""
    kept = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        _forward_and_backward(job, batch, accelerator)
    return sum(kept.values())


def _flops(job: Job, batch: Batch, accelerator: Accelerator) -> int:
    in_place = {torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1]}  # not built in
    counter = FlopCounterMode(display=False, custom_mapping=in_place)
    with sdpa_kernel(SDPBackend.MATH), counter:
        _forward_and_backward(job, batch, accelerator)
    return counter.get_total_flops()


def training_flops(layers: int, H: int, T: int, V: int, scored: float) -> float:
    """The FLOPs for each token in a BERT's matrix products, forward and backward.

    `scored` is the number of predictions over the vocabulary for each token: 0.15 for MLM, and 0.3
    with SBO. The heads' own small layers are left out.
    """
    return 6 * (layers * (12 * H * H + 2 * T * H) + scored * H * V)


def matmul_rate(device: str | torch.device, precision: str = "fp32") -> float:
    """The device's FLOPs per second in one large matrix product, as the best of three tries."""
    n = 2048 if torch.device(device).type == "cpu" else 8192
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision)
    matrix, seconds = torch.randn(n, n, device=device, dtype=dtype), []
    product = torch.zeros_like(matrix)
    for _ in range(3):
        started = time.perf_counter()
        torch.mm(matrix, matrix, out=product)[0, 0].item()  # reading it waits for a GPU
        seconds.append(time.perf_counter() - started)
    return 2 * n**3 / min(seconds)
