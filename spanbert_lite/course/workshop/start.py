"""Install spanbert-lite from this folder, with no network, and open the lessons."""

# This is copied to the top of a packed workshop, and runs before anything is installed. So it uses
# only the standard library, and Python 3.7 must get as far as being told so.
from __future__ import annotations

import argparse
import hashlib
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

SYSTEMS = {"Windows AMD64": "windows", "Darwin arm64": "macos", "Linux x86_64": "linux"}


def run(*words: str | Path, cure: str) -> None:
    if subprocess.run([str(word) for word in words]).returncode:
        sys.exit(f"Error: {cure}")


def is_whole(path: Path, sha256: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


def refuse(name: str) -> NoReturn:
    sys.exit(f"Error: {name} is missing or damaged. Copy the workshop's folder again.")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        refuse(path.name)


def pins_for_this_machine(pack: Path) -> tuple[list[str], dict[str, str]]:
    manifest = read_json(pack / "workshop.json")
    if "files" not in manifest:
        sys.exit("Error: packing this folder did not finish. Run the packing command again.")
    system = f"{platform.system()} {platform.machine()}"
    if sys.maxsize < 2**32 or int(platform.mac_ver()[0].split(".")[0] or 14) < 14:
        sys.exit("Error: PyTorch needs a 64-bit Python, and on a Mac, macOS 14 or later.")
    here = f"{SYSTEMS.get(system, system)}-{sys.version_info[0]}.{sys.version_info[1]}"
    if here not in manifest["pins"]:
        sys.exit(
            f"Error: this is {here}, and the folder has wheels for {', '.join(manifest['pins'])}. "
            "Run start.py with one of those Pythons, or see README.txt for Colab."
        )
    return [*manifest["pins"][here], f"spanbert-lite=={manifest['version']}"], manifest["files"]


def write_opener(home: Path) -> Path:
    """A file to double-click next time."""
    if os.name == "nt":
        opener = home / "open-lessons.bat"
        text = (
            '@cd /d "%~dp0"\nenvironment\\Scripts\\python -m spanbert_lite lab --folder lessons\n'
        )
    else:
        opener = home / ("open-lessons.command" if sys.platform == "darwin" else "open-lessons.sh")
        text = f"#!/bin/sh\ncd {shlex.quote(str(home))} &&\n"
        text += 'exec environment/bin/python -m spanbert_lite lab --folder lessons "$@"\n'
    opener.write_text(text, encoding="utf-8")
    opener.chmod(0o755)
    return opener


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder", type=Path, default="~/spanbert-lite-workshop", help="default: %(default)s"
    )
    parser.add_argument("--no-open", action="store_true", help="only install and check")
    options, pack = parser.parse_args(), Path(__file__).resolve().parent
    pins, files = pins_for_this_machine(pack)

    print("Checking the files.", flush=True)
    for name, sha256 in files.items():
        if not is_whole(pack / name, sha256):
            refuse(name)
    lessons = sorted((pack / "lessons").glob("[!.]*.ipynb")) or refuse("lessons")
    for lesson in lessons:  # they have no hashes, so that an instructor can edit them
        read_json(lesson)

    print("Installing. This takes a few minutes.", flush=True)
    home = options.folder.expanduser().resolve()
    home.mkdir(parents=True, exist_ok=True)
    os.chdir(home)  # or the stick would stay busy
    environment = home / "environment"
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    again = f"Close JupyterLab, delete {environment}, and try again."
    no_venv = f"Python cannot make an environment. Debian and Ubuntu need python3-venv. {again}"
    run(sys.executable, "-m", "venv", environment, cure=no_venv)
    pip = ["-m", "pip", "--isolated", "install", "-q", "--disable-pip-version-check", "--no-index"]
    pip += ["--no-deps", "--find-links", str(pack / "wheels")]
    no_pip = (
        f"The install failed. Is the disk full? If a path was too long, give a --folder. {again}"
    )
    run(python, *pip, *pins, cure=no_pip)
    run(python, *pip, "--force-reinstall", pins[-1], cure=no_pip)  # it may be newer than its number

    # The package looks for a data folder at the top of its environment.
    for name in (name for name in files if name.startswith("data/")):
        target = environment / "spanbert-lite-data" / name[len("data/") :]
        if not is_whole(target, files[name]):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(pack / name, target.with_suffix(".partial")).replace(target)

    clean = environment / "spanbert-lite-lessons"  # `lab` takes fresh copies from here
    for folder in (clean, home / "lessons"):
        folder.mkdir(exist_ok=True)
    for lesson in lessons:
        shutil.copyfile(lesson, clean / lesson.name)
        if not (home / "lessons" / lesson.name).exists():
            shutil.copyfile(lesson, home / "lessons" / lesson.name)

    opener = write_opener(home)
    run(python, "-m", "spanbert_lite", "doctor", cure="Mend what is marked above, then try again.")
    print(f"\nReady. You can pass the stick on. Next time, run:\n\n  {opener}\n", flush=True)
    if options.no_open:
        return
    try:
        subprocess.run([str(python), "-m", "spanbert_lite", "lab", "--folder", "lessons"])
    except KeyboardInterrupt:
        print("Stopped.")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"Error: {error}")
