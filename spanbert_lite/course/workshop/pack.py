"""Pack a workshop into one folder, from which a machine with no network can be set up."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from spanbert_lite import __version__
from spanbert_lite.course.catalogue import checksum, fetch
from spanbert_lite.course.workshop.stock import Item, chosen
from spanbert_lite.formats.files import list_files
from spanbert_lite.models.hub import download_model, if_usable
from spanbert_lite.report import InputError, say, shown
from spanbert_lite.storage import bundled, make_writable, read_versioned, scratch_folder, write_text

FORMAT_VERSION = 1
MANIFEST = "workshop.json"
_MANYLINUX = [f"manylinux_2_{minor}_x86_64" for minor in range(28, 4, -1)]
PLATFORMS = {  # uv's name, for resolving, and the wheel tags that pip may then take
    "windows": ("x86_64-pc-windows-msvc", ["win_amd64"]),
    "macos": ("aarch64-apple-darwin", ["macosx_14_0_arm64"]),
    "linux": ("x86_64-manylinux_2_28", [*_MANYLINUX, "manylinux2014_x86_64"]),
}
README = """\
spanbert-lite {version}: a course on span-based language models

This folder is for: {systems}.
You need 4 GB of free disk, and no network. Windows needs the Visual C++ Redistributable, and Debian
and Ubuntu need python3-venv. Open a terminal in this folder, and run:

    python3 start.py          (on Windows: py start.py)

That installs the course on your own disk, checks your machine, and opens the lessons. You can then
pass the stick on. To stop, choose File > Shut Down. Next time, run the file whose name starts with
open-lessons, in the folder spanbert-lite-workshop in your home.

If your machine will not do, use colab.research.google.com. Upload a lesson, put the spanbert_lite
file from wheels/ in its Files pane, and run the lesson from the top.

The course is under the MIT licence. Each wheel holds its own. The data and models are other
people's work, and stay under their terms:

{credits}
"""


def pack(folder: Path, platforms: list[str], pythons: list[str], torch_links: str) -> None:
    """Running it again keeps what is there, and adds what is missing."""
    project = bundled()
    if not (project / "constraints.txt").is_file():
        raise InputError("--pack builds the project's wheel, so it must run from a clone.")
    if not find_spec("uv"):
        raise InputError("--pack needs uv, to choose wheels for other systems: pip install uv")
    if folder.is_dir() and any(folder.iterdir()) and not (folder / MANIFEST).exists():
        raise InputError("holds other files. Name a new or empty folder.", folder)
    make_writable(folder, "Name a folder of your own.")
    before = (
        read_versioned(folder / MANIFEST, FORMAT_VERSION) if (folder / MANIFEST).exists() else {}
    )
    pins = before.get("pins", {}) if before.get("version") == __version__ else {}
    manifest = {"format_version": FORMAT_VERSION, "version": __version__}
    if not before:  # this claims the folder. With no files listed yet, start.py refuses it
        write_text(folder / MANIFEST, json.dumps(manifest))

    shared = [item for item in chosen(["laptop"]) if item.may_be_shared]
    try:
        for item in shared:
            _add(item, item.place(folder / "data"))
        (folder / "lessons").mkdir(exist_ok=True)
        for lesson in bundled("notebooks").glob("*.ipynb"):
            shutil.copyfile(lesson, folder / "lessons" / lesson.name)
        shutil.copyfile(Path(__file__).with_name("start.py"), folder / "start.py")
        shutil.copyfile(project / "LICENSE", folder / "LICENSE.txt")
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}).", folder) from None
    pins |= {
        f"{platform}-{python}": _wheels(folder, platform, python, torch_links)
        for platform in platforms
        for python in pythons
    }
    # Last, as only this replaces a file that an earlier manifest lists.
    _tool(
        "uv", "build", "--wheel", "--no-create-gitignore", "--out-dir", folder / "wheels", project
    )
    credits = [
        f"- {item.name}: {item.credit}; {item.licence}. {item.description}." for item in shared
    ]
    readme = README.format(
        version=__version__,
        systems=", ".join(name.replace("-", " with Python ") for name in pins),
        credits="\n".join(credits),
    )
    write_text(folder / "README.txt", readme)
    files = list_files([folder / "data", folder / "wheels"])  # less hidden ones, such as Finder's
    sums = {path.relative_to(folder).as_posix(): checksum(path) for path in sorted(files)}
    write_text(folder / MANIFEST, json.dumps(manifest | {"pins": pins, "files": sums}, indent=1))
    size = sum(path.stat().st_size for path in files) / 1e9
    say(f"Packed {size:.1f} GB in {shown(folder)}, for {', '.join(pins)}.")


def _add(item: Item, target: Path) -> None:
    if item.is_model:
        if not if_usable(target, item.weights):
            download_model(item.hub_name, target, item.weights)
    elif not target.exists():
        with scratch_folder(target.parent) as scratch:
            shutil.copyfile(fetch(item.name), scratch / target.name).replace(target)


def _wheels(folder: Path, platform: str, python: str, torch_links: str) -> list[str]:
    """pip alone would choose the dependencies of this system, not of the target."""
    say(f"Getting wheels for {platform}, Python {python}.")
    target, tags = PLATFORMS[platform]
    links = ["--find-links", torch_links] * (platform == "linux" and bool(torch_links))
    listing = _tool(
        *("uv", "pip", "compile", bundled("pyproject.toml"), "--extra", "lab", *links),
        *("-c", bundled("constraints.txt"), "--only-binary", ":all:", "--no-header"),
        *("--no-annotate", "--python-platform", target, "--python-version", python),
    )
    pins = listing.split()
    _tool(
        *("pip", "download", "--no-deps", "--only-binary", ":all:", *links, *pins),
        *("--python-version", python, "--dest", folder / "wheels"),
        *(f"--platform={tag}" for tag in tags),
    )
    return pins


def _tool(*words: object) -> str:
    done = subprocess.run(
        [sys.executable, "-m", *map(str, words)],
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},  # the oldest that torch supports
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        reason = "\n".join(done.stderr.strip().splitlines()[-6:])
        raise InputError(f"{words[0]} failed. What was packed is kept, for another try.\n{reason}")
    return done.stdout
