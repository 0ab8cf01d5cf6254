"""Lesson 08 with its folded solutions, on more seeds: python benchmarks/learner_shortcut.py FILE

It runs the lesson's own cells as far as the comparison of its two models, at laptop size.
"""

import os
import sys
import tempfile
from typing import Any

from common import record

from spanbert_lite.storage import bundled, read_json

SEEDS = range(101, 106)


def results_with(seed: int) -> dict[str, list[float]]:
    namespace: dict[str, Any] = {"SIZE": "laptop"}
    for cell in read_json(bundled("notebooks", "08_why_spans_work.ipynb"))["cells"]:
        if cell["cell_type"] == "code" and not cell["metadata"].get("tags"):
            exec("".join(cell["source"]).replace("SEED = 0", f"SEED = {seed}"), namespace)
            if "results" in namespace:
                return namespace["results"]
    raise LookupError("The lesson no longer has a variable named results.")


def main(file: str) -> None:
    with tempfile.TemporaryDirectory() as no_answers:
        os.environ["SPANBERT_LITE_RUNS"] = no_answers
        runs = {seed: results_with(seed) for seed in SEEDS}
    measures = ["name_filled", "task_at_from", "task_at_cls"]
    record(file, "learner_shortcut.py FILE", {"measures": measures, "runs": runs})


if __name__ == "__main__":
    main(*sys.argv[1:])
