"""The time and private memory of `spanbert-lite prepare`, at 5 and 50 million words. Linux only.

    python benchmarks/prepare.py TEXT_FILE [RECORD.json]

The text is repeated to each size, in one file, and tokenised into an empty cache.
"""

import sys
import tempfile
from itertools import cycle
from pathlib import Path

from common import measure_command, record

from spanbert_lite.formats.corpus import read_corpus


def write_corpus(source: Path, target: Path, words: int) -> None:
    with target.open("w", encoding="utf-8") as file:
        for paragraph in cycle(read_corpus([source])):
            if paragraph.starts_document:
                file.write("\n")
            file.write(paragraph.text + "\n")
            words -= len(paragraph.text.split())
            if words <= 0:
                return


def measure(source: Path, words: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder) / "text.txt"
        write_corpus(source, text, words)
        return measure_command("prepare", "--corpus", text, SPANBERT_LITE_CACHE=folder)


def main(source: str, file: str | None = None) -> None:
    sizes = (1_000, 5_000_000, 50_000_000)  # the first shows what starting up costs
    by_words = {words: measure(Path(source), words) for words in sizes}
    record(file, f"prepare.py {Path(source).name}", {"by_words": by_words})


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else sys.exit(__doc__)
