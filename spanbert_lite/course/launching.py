"""Run the `spanbert-lite` command from a notebook, in one process or in several."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import spanbert_lite as sl
from spanbert_lite.report import InputError, say
from spanbert_lite.settings import flag


def _run_module(words: Iterable[Any], **variables: str) -> subprocess.CompletedProcess[str]:
    """Run `python -m WORDS…` with some more environment variables, and capture its output."""
    return subprocess.run(
        [sys.executable, "-m", *map(str, words)],
        env=os.environ | {"PYTHONIOENCODING": "utf-8"} | variables,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def _without_folders(words: Iterable[Any]) -> str:
    return " ".join(Path(w).name if Path(str(w)).is_absolute() else str(w) for w in words)


def command(*words: Any) -> None:
    """Run `spanbert-lite WORDS…` and show its output. Raise if it printed only an error."""
    say(f"$ spanbert-lite {_without_folders(words)}")
    done = _run_module(["spanbert_lite", *words])
    if done.returncode and not done.stdout:
        raise InputError(done.stderr.strip().removeprefix("Error: "))
    say((done.stdout + done.stderr).rstrip())


def torchrun(processes: int, **keywords: Any) -> Any:
    """Run `sl.pretrain(**keywords)` in several processes. Return the `Run`, or None if it fails."""
    words = ["--nproc-per-node", processes, "-m", "spanbert_lite", "pretrain"]
    for name, value in keywords.items():
        if value is True:
            words.append(flag(name))
        elif isinstance(value, list):
            words += [flag(name), *value]
        elif value is not False:
            words += [flag(name), value]
    say(f"$ torchrun {_without_folders(words)}")

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))  # with port 0, the system chooses a free port
        address = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    variables = {"OMP_NUM_THREADS": "1", "USE_LIBUV": "0"}
    if loopback := {"linux": "lo", "darwin": "lo0"}.get(sys.platform):
        variables["GLOO_SOCKET_IFNAME"] = loopback
    done = _run_module(["torch.distributed.run", *address, *words], **variables)
    lines = [line for line in done.stderr.splitlines() if line.strip()]
    if done.returncode:
        reasons = [line for line in lines if "Error" in line] or lines[-5:]
        say("\n".join(["The processes failed, so this part is left out:", *reasons[:5]]))
        return None
    say("\n".join(line for line in lines if line.startswith(("Device", "step"))))
    return sl.Run.open(keywords["output_dir"])
