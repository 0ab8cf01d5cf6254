"""Run one command, and keep its scores and curves as a recorded result.

    python benchmarks/record_run.py data/results/NAME.json COMMAND FLAGS...

COMMAND is pretrain, finetune or evaluate. A name from data/catalogue.json, or a path inside the
data folder, may stand in for a file. A trained model is not kept.
"""

import io
import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from spanbert_lite import Run
from spanbert_lite.cli.main import main
from spanbert_lite.course.catalogue import catalogue, fetch
from spanbert_lite.storage import data_folder
from spanbert_lite.training.devices import choose_device, choose_precision, provenance


def resolved(word: str) -> str:
    if word in catalogue():
        return str(fetch(word))
    return str(data_folder() / word) if (data_folder() / word).is_file() else word


def record(target: Path, words: list[str]) -> None:
    def option(name: str, default: str) -> str:
        return words[words.index(name) + 1] if name in words else default

    trains = words[0] != "evaluate"
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as printed:
        output = ["--output-dir", folder] if trains else []
        main([*map(resolved, words), *output])
        curves = {"history": Run.open(folder).history} if trains else {}
    print(printed.getvalue(), end="")
    device = choose_device(option("--device", "auto"))
    result = {
        "format_version": 1,
        "command": " ".join(["python benchmarks/record_run.py FILE", *words]),
        "seed": int(option("--seed", "0")),
        **provenance(device),
        "precision": choose_precision(device, option("--precision", "auto"))[0],
        "metrics": json.loads(printed.getvalue()),
        **curves,
    }
    rounded = json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 4))
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items()]
    target.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    record(Path(sys.argv[1]), sys.argv[2:])
