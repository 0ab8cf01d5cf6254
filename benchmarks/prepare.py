"""The time and private memory of `spanbert-lite prepare`, at 5 and 50 million words. Linux only.

    python benchmarks/prepare.py TEXT_FILE [RECORD.json]

The text is repeated to each size, in one file, and tokenised into an empty cache.
"""

import json
import sys
import tempfile
from itertools import cycle
from pathlib import Path

from process import measure_command

from spanbert_lite.formats.corpus import read_corpus
from spanbert_lite.storage import write_json
from spanbert_lite.training.devices import provenance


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
        return measure_command("prepare", "--corpus", text, SPANBERT_LITE_CACHE=folder)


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
