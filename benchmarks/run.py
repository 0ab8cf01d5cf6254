"""Time our pre-training step and collator against their peers, taking turns.

Ours computes MLM and SBO. The peer, transformers.BertForMaskedLM with its collator, computes MLM
alone. All have the same encoder, rows, dropout rate, precision, clipping and fused AdamW. Each has
a process of its own, so that it has its own allocator and its own peak memory.
"""

import json
import multiprocessing
import os
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import torch
import tyro
from sides import SIDES, Case, collator_of, serve, tokenizer_and_rows

from spanbert_lite.training.devices import provenance
from spanbert_lite.training.estimate import matmul_rate

CASES = {
    "tiny": Case("tiny", 32, 128, steps=3),
    "tiny-tuned-malloc": Case("tiny", 32, 128, steps=3, tuned_malloc=True),
    "base": Case("base", 2, 512, steps=1),
    "gpu-base": Case("base", 32, 512, steps=10, device="cuda", precision="bf16"),
    "gpu-base-compiled": Case("base", 32, 512, 10, "cuda", "bf16", compile=True),
}
# glibc then keeps freed memory, instead of returning it and faulting it in again.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**36)}


@dataclass
class Settings:
    cases: list[str] = field(default_factory=lambda: ["collating", *list(CASES)[:3]])
    """Also gpu-base and gpu-base-compiled."""
    rounds: int = 9
    """Turns for each side, after two to warm up."""
    record: Path | None = None
    """Also write the result to this JSON file."""


def spread(ours: list[float], theirs: list[float]) -> dict[str, Any]:
    """The median and range of the ratio within a round."""
    ratios = np.divide(ours, theirs).round(2).tolist()
    return {"median": round(median(ratios), 2), "range": [min(ratios), max(ratios)]}


def time_steps(case: Case, rounds: int) -> dict[str, Any]:
    context, pipes = multiprocessing.get_context("spawn"), {}
    with mock.patch.dict(os.environ, TUNED_MALLOC if case.tuned_malloc else {}):
        for side in SIDES:
            pipes[side], theirs = context.Pipe()
            context.Process(target=serve, args=(side, case, theirs), daemon=True).start()
            theirs.close()  # so that its death ends our wait
    speeds: dict[str, list[float]] = {side: [] for side in SIDES}
    peaks, rates = {}, []
    for turn in range(2 + rounds):
        for side, pipe in pipes.items():
            pipe.send(True)
            speed, peaks[side] = pipe.recv()
            if turn >= 2:
                speeds[side].append(speed)
        rate = matmul_rate(torch.device(case.device), case.precision)
        if turn >= 2:
            rates.append(rate)
    for pipe in pipes.values():
        pipe.send(False)
    for process in context.active_children():
        process.join()
    result = {"case": asdict(case), "matmul_gflops": round(median(rates) / 1e9)}
    for side, own in speeds.items():
        result[side] = {
            "tokens_per_second": round(median(own)),
            "peak_mb_above_weights": round(peaks[side] / 1e6, 0),
            "share_of_matmul_rate": spread([s * case.flops_per_token(side) for s in own], rates),
        }
        if side != "ours":
            result[side]["our_ratio"] = spread(speeds["ours"], own)
    return result


def time_collating(rounds: int) -> dict[str, Any]:
    tokenizer, rows = tokenizer_and_rows(32, 128)
    bare = [{"input_ids": row["input_ids"]} for row in rows]
    ours, peer = (collator_of(side, tokenizer) for side in SIDES[:2])
    calls = {
        "ours": lambda: ours(rows),
        "ours_as_in_pretrain": lambda: ours(
            rows, [np.random.default_rng([1, i]) for i in range(32)]
        ),
        "peer": lambda: peer(rows),
        "peer_given_ids_alone": lambda: peer(bare),
    }
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    speeds: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(2 + rounds):
        for name, call in calls.items():
            started = time.perf_counter()
            for _ in range(50):
                call()
            if turn >= 2:
                speeds[name].append(50 * 32 * 128 / (time.perf_counter() - started))
    torch.set_num_threads(threads)
    return {
        name: {"tokens_per_second": round(median(own)), "over_peer": spread(own, speeds["peer"])}
        for name, own in speeds.items()
    }


def main(settings: Settings) -> None:
    if unknown := set(settings.cases) - {"collating", *CASES}:
        sys.exit(f"There is no case {min(unknown)!r}. They are collating, {', '.join(CASES)}.")
    on_gpu = any(name.startswith("gpu") for name in settings.cases)
    if on_gpu and not torch.cuda.is_available():
        sys.exit("The gpu cases need a CUDA device.")
    result = {
        "format_version": 1,
        "command": " ".join(["python benchmarks/run.py", *sys.argv[1:]]).split(" --record")[0],
        "seed": 0,
        **provenance("cuda" if on_gpu else "cpu"),
    }
    for name in settings.cases:
        rounds = settings.rounds
        result[name] = time_steps(CASES[name], rounds) if name in CASES else time_collating(rounds)
        print(name)
        for key, value in result[name].items():
            print(f"  {key}: {json.dumps(value)}", flush=True)
    if settings.record:
        settings.record.write_text(json.dumps(result, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
