"""Install spaCy's English model into this environment, for the tests. PyPI does not have it.

It comes from conda-forge if micromamba is at hand, and otherwise through spaCy's own download.
If that fails, the tests of the real tagger skip.
"""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

NAME = "en_core_web_sm"


def install() -> None:
    if not shutil.which("micromamba"):
        subprocess.run([sys.executable, "-m", "spacy", "download", NAME], check=True, timeout=300)
        return
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, "tagger")
        command = ["micromamba", "create", "-q", "-y", "--no-deps", "-c", "conda-forge"]
        subprocess.run([*command, "-p", prefix, f"spacy-model-{NAME}=3.8"], check=True, timeout=300)
        package = next(path for path in prefix.rglob(NAME) if path.is_dir())
        for part in package.parent.glob(f"{NAME}*"):
            shutil.copytree(part, Path(sysconfig.get_path("purelib"), part.name))


if __name__ == "__main__" and find_spec(NAME) is None:
    try:
        install()
    except subprocess.SubprocessError as error:
        print(f"{NAME} could not be installed: {error}")
