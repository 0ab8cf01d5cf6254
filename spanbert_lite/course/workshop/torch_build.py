"""Choose the build of PyTorch that suits this machine. Run as a script, this file installs it.

The Makefile runs it before anything is installed, so it imports only the standard library.
"""

import os
import shutil
import subprocess
import sys

INDEX = "https://download.pytorch.org/whl"
PYPI_BUILDS = {"linux": "cu130", "win32": "cpu", "darwin": "cpu"}


def nvidia_gpu() -> tuple[float, int] | None:
    """Return the first NVIDIA GPU's compute capability, and its driver's major version."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True).stdout
    try:
        capability, driver = answer.splitlines()[0].split(",")
        return float(capability), int(driver.partition(".")[0])
    except (IndexError, ValueError):  # nvidia-smi is installed, but it found no GPU
        return None


def suitable_build(gpu: tuple[float, int] | None) -> str:
    """Name the build. CUDA 13 needs driver 580 or later, and cannot run on a V100 or GTX 10xx."""
    if gpu is None:
        return "cpu"
    capability, driver = gpu
    is_too_old = capability < 7.5 or (driver < 580 and capability < 10)
    return "cu126" if is_too_old else "cu130"


def main() -> None:
    build = suitable_build(nvidia_gpu())
    is_offline = os.environ.get("SPANBERT_LITE_OFFLINE", "") not in ("", "0")
    if build == PYPI_BUILDS.get(sys.platform) or is_offline:
        return
    install = [sys.executable, "-m", "pip", "install", "-c", "constraints.txt", "torch"]
    if subprocess.run([*install, "--index-url", f"{INDEX}/{build}", "--retries", "0"]).returncode:
        print(f"PyTorch's {build} build could not be installed, so the one from PyPI is used.")


if __name__ == "__main__":
    main()
