"""Run the program itself from a notebook."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from spanbert_lite.report import InputError, say
from spanbert_lite.settings import flag
from spanbert_lite.training.run import Run


def command(*words: Any) -> None:
    """Run `spanbert-lite WORDS…`, and show what it prints. It raises only if that is an error."""
    say(f"$ spanbert-lite {_brief(words)}")
    done = subprocess.run(
        [sys.executable, "-m", "spanbert_lite", *map(str, words)],
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode and not done.stdout:
        raise InputError(done.stderr.strip().removeprefix("Error: "))
    say((done.stdout + done.stderr).rstrip())


def _brief(words: Iterable[Any]) -> str:
    return " ".join(Path(w).name if Path(str(w)).is_absolute() else str(w) for w in words)


def torchrun(processes: int, **keywords: Any) -> Run | None:
    """`sl.pretrain(**keywords)` in several processes on this machine. None if they fail."""
    words: list[Any] = []
    for name, value in keywords.items():
        if value is not False:
            values = [] if value is True else value if isinstance(value, list) else [value]
            words += [flag(name), *values]
    launcher = ["--nproc-per-node", str(processes), "-m", "spanbert_lite", "pretrain"]
    say(f"$ torchrun {_brief(launcher + words)}")

    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        place = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    variables = {"OMP_NUM_THREADS": "1", "USE_LIBUV": "0", "PYTHONIOENCODING": "utf-8"}
    if loopback := {"linux": "lo", "darwin": "lo0"}.get(sys.platform):
        variables["GLOO_SOCKET_IFNAME"] = loopback
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *place, *launcher, *map(str, words)],
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    lines = [line for line in done.stderr.splitlines() if line.strip()]
    if done.returncode:
        reasons = [line for line in lines if "Error" in line] or lines[-5:]
        say("\n".join(["The processes failed, so this part is left out:", *reasons[:5]]))
        return None
    say("\n".join(line for line in lines if line.startswith(("Device", "step"))))
    return Run.open(keywords["output_dir"])
