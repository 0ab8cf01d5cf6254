"""`--dry-run`: the size and cost of a run, from a few single examples."""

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

EFFICIENCY = (0.6, 0.15)  # the share of a device's matrix-multiply rate that training may reach


def dry_run(job: Job, accelerator: Accelerator) -> dict[str, Any]:
    """Print and return the estimates. Nothing is trained, and nothing is written."""
    settings = job.settings
    job.model.to(accelerator.device)
    chosen = np.argsort(job.lengths)
    set_dropout(job.model, True)

    weights = list(job.model.parameters())
    parameters = sum(p.numel() for p in weights)
    trained = sum(p.numel() for p in weights if p.requires_grad)
    state = 4 * parameters + 12 * trained  # + gradients and AdamW's moments
    at_once = min(settings.inputs_at_once(accelerator.num_processes), len(chosen))
    one, two = (_kept_bytes(job, job.batch(0, chosen[[-1] * n]), accelerator) for n in (1, 2))
    activations = at_once * (two - one)  # the difference leaves out the weights

    schedule, middle = Schedule(settings, job.lengths), job.batch(0, chosen[[len(chosen) // 2]])
    step_tokens = int(job.lengths.sum()) / schedule.steps_per_epoch
    step_flops = step_tokens * _flops(job, middle, accelerator) / middle.tokens
    rate = matmul_rate(accelerator.device, accelerator.mixed_precision) * accelerator.num_processes
    fast, slow = (step_flops / (rate * share) for share in EFFICIENCY)  # seconds for an update
    steps = [min(schedule.steps, math.ceil(min(schedule.seconds / s, 1e15))) for s in (slow, fast)]
    seconds = [min(schedule.seconds, schedule.steps * s) for s in (fast, slow)]
    figures: dict[str, Any] = {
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
    say(f"Tokens: about {_between(figures['tokens'], ',')}.")
    say(
        f"Memory, estimated: {(state + activations) / 1e9:.2f} GB for each process "
        f"({state / 1e9:.2f} for weights and AdamW, {activations / 1e9:.2f} for {at_once} inputs "
        "at once), and 1 or 2 more for PyTorch and its working space."
    )
    unit, size = next((u, s) for u, s in _UNITS.items() if seconds[1] >= 2 * s or s == 1)
    span = _between(
        [value / size for value in seconds], ",.0f" if seconds[0] >= 10 * size else ",.1f"
    )
    say(f"Time on this hardware, estimated: {span} {unit}, without evaluations.")
    return figures


_UNITS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}


def _between(pair: list[Any], style: str) -> str:
    return " to ".join(dict.fromkeys(format(value, style) for value in pair))


def _loss(job: Job, batch: Batch, accelerator: Accelerator) -> torch.Tensor:
    with accelerator.autocast():
        return job.model(**batch.on(accelerator.device), counts=batch.counts)["loss"]


def _kept_bytes(job: Job, batch: Batch, accelerator: Accelerator) -> int:
    """What a forward pass keeps for the backward pass."""
    kept = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        _loss(job, batch, accelerator).backward()
    return sum(kept.values())


def _flops(job: Job, batch: Batch, accelerator: Accelerator) -> int:
    in_place = {torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1]}  # not built in
    counter = FlopCounterMode(display=False, custom_mapping=in_place)
    with sdpa_kernel(SDPBackend.MATH), counter:
        _loss(job, batch, accelerator).backward()
    return counter.get_total_flops()


def training_flops(layers: int, H: int, T: int, V: int, scored: float) -> float:
    """Operations for each token in a BERT's matrix products, forward and backward.

    `scored` is how often a token meets the vocabulary: 0.15 for MLM, and 0.3 with SBO. The heads'
    own small layers are left out.
    """
    return 6 * (layers * (12 * H * H + 2 * T * H) + scored * H * V)


def matmul_rate(device: str | torch.device, precision: str = "fp32") -> float:
    """Operations a second in one large product: the best of three."""
    n = 2048 if torch.device(device).type == "cpu" else 8192
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision)
    matrix, seconds = torch.randn(n, n, device=device, dtype=dtype), []
    product = torch.zeros_like(matrix)
    for _ in range(3):
        started = time.perf_counter()
        torch.mm(matrix, matrix, out=product)[0, 0].item()  # reading it waits for a GPU
        seconds.append(time.perf_counter() - started)
    return 2 * n**3 / min(seconds)
