"""The time and peak private memory of one command, in a process of its own. Linux only."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path


def measure_command(*words: str | Path, **variables: str) -> dict[str, float]:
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
