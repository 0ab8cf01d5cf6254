"""`spanbert-lite doctor`: is this machine ready for the lessons? It uses no network."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement

from spanbert_lite import __version__
from spanbert_lite.course.catalogue import is_offline
from spanbert_lite.course.workshop.torch_build import INDEX, nvidia_gpu, suitable_build
from spanbert_lite.report import InputError, counted, shown
from spanbert_lite.storage import cache_folder, from_stick, make_writable, workspace

Finding = tuple[Literal["ok", "note", "FAIL"], str]  # a note does not stop the lessons
FREE_GB, MEMORY_GB = 2, 7  # for the lessons' runs; and what an 8 GB laptop reports
# In a process of its own, since a broken PyTorch may crash or hang instead of raising.
_TRAINING_STEP = """
import torch
from transformers import BertForMaskedLM
import spanbert_lite.course.lesson
from spanbert_lite.models.encoders import bert_config
from spanbert_lite.training.estimate import matmul_rate
from spanbert_lite.training.devices import choose_device
device = choose_device()
ids = torch.ones(2, 16, dtype=torch.long, device=device)
loss = BertForMaskedLM(bert_config(1, 64, 100)).to(device)(ids, labels=ids).loss
loss.backward()
assert loss.isfinite(), "the loss is not finite"
print(round(matmul_rate("cpu") / 1e9), torch.cuda.get_device_name() if device == "cuda" else "")
"""


@dataclass
class DoctorSettings:
    """Check that this machine can run the lessons, and say how to mend it if not."""


def packages() -> Iterator[Finding]:
    needed = [Requirement(line) for line in requires("spanbert-lite") or []]
    wrong = []
    for need in (need for need in needed if need.marker is None):
        try:
            if not need.specifier.contains(version(need.name), prereleases=True):
                wrong.append(need)
        except PackageNotFoundError:
            wrong.append(need)
    if wrong:
        names = " ".join(f'"{need}"' for need in wrong)
        yield "FAIL", f"Some packages are missing or too old. Run: pip install {names}"
    else:
        yield (
            "ok",
            f"spanbert-lite {__version__} and its packages, on Python {platform.python_version()}",
        )


def _other_build() -> str:
    index = f"{INDEX}/{suitable_build(nvidia_gpu())}"
    release = version("torch").partition("+")[0]
    return f"Run: pip install --force-reinstall torch=={release} --index-url {index}"


def training() -> Iterator[Finding]:
    try:
        command = [sys.executable, "-c", _TRAINING_STEP]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=50)
    except subprocess.TimeoutExpired:
        yield "FAIL", "PyTorch took over 50 s to start. The first time can be slow: run this again."
        return
    if done.returncode:
        reason = (
            done.stderr.strip().rpartition("\n")[2] or f"it crashed with code {done.returncode}"
        )
        advice = "Run: pip install --force-reinstall torch transformers"
        if re.search("DLL|WinError", reason):
            advice = (
                "Install the Visual C++ Redistributable: aka.ms/vs/17/release/vc_redist.x64.exe"
            )
        elif "no kernel image" in done.stderr:
            advice = _other_build()
        yield "FAIL", f"PyTorch cannot train here ({reason}). {advice}"
        return
    gflops, _, gpu = done.stdout.strip().rpartition("\n")[2].partition(" ")
    yield "ok", f"A training step runs on {gpu or 'the CPU'}"
    if gpu:
        yield (
            "note",
            "Lessons take their larger gpu size if they can download its model.",
        )
    elif nvidia_gpu():
        yield "note", f"This machine has an NVIDIA GPU that PyTorch does not use. {_other_build()}"
    elif int(gflops) < 100:
        yield (
            "note",
            f"This CPU is slow ({gflops} GFLOPs). Lessons may take 3 times as long as stated.",
        )


def jupyter() -> Iterator[Finding]:
    try:
        versions = f"JupyterLab {version('jupyterlab')} and ipywidgets {version('ipywidgets')}"
    except PackageNotFoundError:
        yield (
            "FAIL",
            "JupyterLab or its widgets are missing. Run: pip install jupyterlab ipywidgets",
        )
        return
    from jupyter_client.kernelspec import get_kernel_spec

    program = Path(get_kernel_spec("python3").argv[0])  # a bare name means this environment's
    if program.is_absolute() and program.parent.resolve() != Path(sys.executable).parent.resolve():
        yield (
            "FAIL",
            f"Jupyter's Python 3 kernel is {shown(program)}, not this environment. "
            "Run: python -m ipykernel install --sys-prefix",
        )
    else:
        yield "ok", versions
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        yield "note", "JupyterLab will not start as root. Open the lessons as an ordinary user."


def room() -> Iterator[Finding]:
    import psutil

    make_writable(cache_folder(), "Set SPANBERT_LITE_CACHE to a folder of your own.")
    free, memory = shutil.disk_usage(workspace()).free / 1e9, psutil.virtual_memory().total / 1e9
    if free < FREE_GB:
        cure = "Free some, or set SPANBERT_LITE_RUNS to a folder on another disk."
        yield "FAIL", f"Only {free:.1f} GB of disk is free, and the lessons need {FREE_GB}. {cure}"
    else:
        yield "ok", f"{free:.0f} GB free for runs in {shown(workspace())}"
    if memory < MEMORY_GB:
        yield "note", f"Only {memory:.0f} GB of memory. Keep one lesson running at a time."
    else:
        yield "ok", f"{memory:.0f} GB of memory"


def materials() -> Iterator[Finding]:
    from spanbert_lite.course.workshop.stock import chosen

    cure = "run: spanbert-lite data --download laptop"
    if from_stick("lessons"):
        cure = "run start.py from the workshop's stick again."
    items = chosen(["laptop"])
    missing = [item for item in items if not item.is_here()]
    damaged = [file for item in items if item not in missing and (file := item.damaged_file())]
    for file in damaged:
        whole = "it" if file.suffix == ".gz" else "its folder"
        yield "FAIL", f"{shown(file)} is damaged. Delete {whole}, then {cure}"
    if missing:
        size = sum(item.megabytes for item in missing)
        lack = f"The lessons still have {counted(len(missing), 'download')} to make ({size:.0f} MB)"
        if from_stick("lessons"):
            yield "FAIL", f"{lack}. To mend that, {cure}"
        elif is_offline():
            yield "note", f"{lack}, and use stand-ins. Unset SPANBERT_LITE_OFFLINE, and {cure}"
        else:
            yield "note", f"{lack}. Before a class, {cure}"
    elif not damaged:
        yield "ok", "The lessons' data and models are here, so they need no network"


CHECKS: list[Callable[[], Iterator[Finding]]] = [packages, training, jupyter, room, materials]


def doctor(_: DoctorSettings) -> None:
    failures = []
    for check in CHECKS:
        try:
            findings = list(check())
        except InputError as error:
            findings = [("FAIL", str(error))]
        except Exception as error:  # a broken install can raise anything
            problem = f"{type(error).__name__}: {error}"
            findings = [("FAIL", f"Cannot check {check.__name__} ({problem}). Install again.")]
        for level, message in findings:
            print(f"{level:<5} {message}", flush=True)
            failures += [message] * (level == "FAIL")
    if failures:
        scripts = Path(sys.executable).parent
        if "Run: " in str(failures) and Path(shutil.which("pip") or "").parent != scripts:
            print(f"This environment is not activated. Its commands are in {shown(scripts)}.")
        raise InputError(
            f"{counted(len(failures), 'problem')} to mend before the lessons will run."
        )
    print("This machine is ready.")
