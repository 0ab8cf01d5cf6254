"""CorefBERT's ablation on the tiny model: Quoref for a gain, and SST-2 for any harm.

    python benchmarks/corefbert_ablation.py RUNS_FOLDER RECORD.json

Quoref's dev set is split by article, 70% to train on and 30% to score. Several copies of this
command may share the folder.
"""

import sys
from pathlib import Path

import spanbert_lite as sl
from spanbert_lite.course.materials import teaching_quoref
from spanbert_lite.formats.catalogue import fetch
from spanbert_lite.formats.texts import checked_texts
from spanbert_lite.storage import write_json

TOKENS = 500_000


def main(folder: str, record: str) -> None:
    fetch("quoref-dev")  # no stand-in
    train, tune, report = teaching_quoref()
    reviews = [checked_texts(fetch(f"sst2-{split}")) for split in ("train", "dev")]
    corpus = [fetch(f"wikipedia-{part}") for part in (1, 2, 3)]
    shared = {"plan": "corefbert-ablation", "corpus": corpus, "max_tokens": TOKENS}
    qa, sentiment = (
        sl.compare(**shared, output_dir=folder, task=task, train_file=a, dev_file=b).result
        for task, a, b in [
            ("qa", train, tune + report),
            ("classify", reviews[0][:8000], reviews[1]),
        ]
    )
    qa["measures"].append(sentiment["measures"][-1])
    for row, runs in qa["runs"].items():
        for run, other in zip(runs, sentiment["runs"][row], strict=True):
            run |= other
    write_json(Path(record), {"command": "python benchmarks/corefbert_ablation.py DIR FILE", **qa})
    print(sl.Comparison(qa))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
