"""Pre-train once, and keep the figures and curves as a recorded result.

    python benchmarks/record_run.py data/results/NAME.json FLAGS_OF_PRETRAIN...

Names from data/catalogue.json may stand in for corpus paths. The model is not kept.
"""

import json
import sys
import tempfile
from pathlib import Path

from spanbert_lite import Run
from spanbert_lite.cli.main import main
from spanbert_lite.formats.catalogue import catalogue, fetch
from spanbert_lite.training.hardware import choose_device, choose_precision, provenance
from spanbert_lite.training.runs import read_manifest


def record(target: Path, flags: list[str]) -> None:
    resolved = [str(fetch(flag)) if flag in catalogue() else flag for flag in flags]
    with tempfile.TemporaryDirectory() as folder:
        main(["pretrain", *resolved, "--output-dir", folder])
        run, settings = Run.open(folder), read_manifest(Path(folder))["settings"]
    device = choose_device(settings["device"])
    result = {
        "format_version": 1,
        "command": " ".join(["python benchmarks/record_run.py FILE", *flags]),
        "seed": settings["seed"],
        **provenance(device),
        "precision": choose_precision(device, settings["precision"])[0],
        "metrics": run.metrics,
        "history": run.history,
    }
    rounded = json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 4))
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items()]
    target.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    record(Path(sys.argv[1]), sys.argv[2:])
