"""What the benchmarks share: recording a result, a bootstrap interval, and timing a command."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spanbert_lite.storage import write_json
from spanbert_lite.training.devices import provenance


def record(file: str | None, command: str, scores: dict[str, Any], device: str = "cpu") -> None:
    """Print a result with its command, hardware and versions. Also write it to any `file`."""
    header = {"format_version": 1, "command": f"python benchmarks/{command}"}
    result = header | provenance(device) | scores
    if file:
        write_json(Path(file), result)
    print(json.dumps(result, default=str))


def bootstrap(values: ArrayLike, documents: ArrayLike) -> dict[str, Any]:
    """A mean and its 95% confidence interval, from 10,000 resamplings of the values' documents."""
    own = np.unique(documents, return_inverse=True)[1]
    sums, counts = np.bincount(own, values), np.bincount(own)
    drawn = np.random.default_rng(0).integers(len(sums), size=(10_000, len(sums)))
    means = sums[drawn].sum(1) / counts[drawn].sum(1)
    return {"mean": float(np.mean(values)), "interval": np.percentile(means, [2.5, 97.5]).tolist()}


def measure_command(*words: str | Path, **variables: str) -> dict[str, float]:
    """The time and peak private memory of one command, in a process of its own. Linux only."""
    started, peak = time.perf_counter(), 0
    process = subprocess.Popen(
        [sys.executable, "-m", "spanbert_lite", *words],
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
    )
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8")
        peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{words[0]} failed.")
    return {"seconds": round(time.perf_counter() - started, 1), "peak_private_mb": peak // 1024}
