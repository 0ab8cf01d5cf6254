"""Run the lessons with the package versions that Colab has.

Each lesson runs in an empty folder, with only the project's wheel beside it. Its setup cell must
install that wheel, and must not change any installed package. Then every widget's controls are
moved. The environment takes about 7 GB, because PyPI's torch includes CUDA. uv caches it.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
import tyro
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from spanbert_lite.storage import cache_folder

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))
from tests.course.notebooks import moving_every_control, tagged  # noqa: E402


@dataclass
class Settings:
    lessons: list[str] = field(default_factory=list)
    """The numbers of the lessons to run, such as 03. Default: all of them."""
    size: str = "smoke"
    python: str = "3.13"
    """Colab's version of Python, or the path of an interpreter with that version."""


def uv(*words: object) -> str:
    command = [sys.executable, "-m", "uv", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def installed(python: Path) -> set[str]:
    return set(uv("pip", "freeze", "-q", "--python", python).splitlines())


def run_lesson(path: Path, wheel: Path, python: Path, size: str) -> str:
    """Return what went wrong, or an empty string if the lesson passed."""
    before, notebook = installed(python), nbformat.read(path, as_version=4)
    tagged(notebook, "parameters")[0].source = f"SIZE = {size!r}"
    notebook.cells.append(moving_every_control())
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as runs:
        shutil.copy(wheel, folder)
        os.environ["SPANBERT_LITE_RUNS"] = runs
        try:
            NotebookClient(notebook, kernel_name="colab").execute(cwd=folder)
        except CellExecutionError as error:
            return str(error)
        finally:
            after = installed(python)
            added = {line.split("==")[0].split()[0] for line in after - before}
            if added:  # uninstall them, so that the next lesson's setup cell is tested too
                uv("pip", "uninstall", "-q", "--python", python, *added)
    if changed := before - after:
        return f"its setup cell changed {', '.join(sorted(changed))}"
    return "" if "spanbert-lite" in added else "its setup cell did not install the wheel"


def main(settings: Settings) -> None:
    home = cache_folder() / "colab"
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    uv("venv", "--clear", "--python", settings.python, home)
    uv("pip", "install", "--python", python, "-r", ROOT / "scripts/colab.txt")
    (kernel := home / "kernels" / "colab").mkdir(parents=True)
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "Colab's versions", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec), encoding="utf-8")
    os.environ["JUPYTER_PATH"] = str(home)
    os.environ.pop("PYTHONPATH", None)
    uv("build", "-q", "--wheel", "--out-dir", home / "dist", ROOT)
    [wheel] = (home / "dist").glob("*.whl")

    paths = sorted((ROOT / "notebooks").glob("*.ipynb"))
    paths = [path for path in paths if path.name[:2] in settings.lessons or not settings.lessons]
    if not paths:
        sys.exit("There is no such lesson.")
    failed = False
    for path in paths:
        started = time.perf_counter()
        problem = run_lesson(path, wheel, python, settings.size)
        seconds = time.perf_counter() - started
        print(f"{path.name}: {problem or 'passed'} ({seconds:.0f} s)", flush=True)
        failed = failed or bool(problem)
    if failed:
        sys.exit("A lesson failed.")


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
