"""The time and private memory of `spanbert-lite prepare`, at 5 and 50 million words. Linux only.

    python benchmarks/prepare.py TEXT_FILE [RECORD.json]

The text is repeated to each size, in one file, and tokenised into an empty cache.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from spanbert_lite.formats.corpus import read_corpus
from spanbert_lite.storage import write_json
from spanbert_lite.training.hardware import provenance


def write_corpus(source: Path, target: Path, words: int) -> None:
    with target.open("w", encoding="utf-8") as file:
        for paragraph in cycle(read_corpus([source])):
            file.write("\n" * paragraph.starts_document + paragraph.text + "\n")
            if (words := words - len(paragraph.text.split())) <= 0:
                return


def measure(source: Path, words: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder) / "text.txt"
        write_corpus(source, text, words)
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            [sys.executable, "-m", "spanbert_lite", "prepare", "--corpus", text],
            env=os.environ | {"SPANBERT_LITE_CACHE": folder},
            stdout=subprocess.DEVNULL,
        )
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8")
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.05)
    if process.returncode:
        sys.exit("prepare failed.")
    return {"seconds": round(time.perf_counter() - started, 1), "peak_private_mb": peak // 1024}


def main(source: str, record: str | None = None) -> None:
    sizes = (1_000, 5_000_000, 50_000_000)  # the first shows what starting up costs
    result = {
        "format_version": 1,
        "command": f"python benchmarks/prepare.py {Path(source).name}",
        **provenance("cpu"),
        "by_words": {words: measure(Path(source), words) for words in sizes},
    }
    print(json.dumps(result, indent=1))
    if record:
        write_json(Path(record), result)


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else sys.exit(__doc__)
