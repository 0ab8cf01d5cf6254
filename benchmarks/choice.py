"""Can the heads for multiple choice beat word overlap? python benchmarks/choice.py FILE

First each head has to fit 32 DREAM questions, which a bug in its inputs or its loss would prevent.
Then it starts from the encoder of a model that was trained on natural language inference. It learns
from the shortest dialogues, which are cheap, and is scored on test questions of every length.
The settings were fixed in advance, and each run keeps its last weights.
"""

import sys
import tempfile
from typing import Any

from common import bootstrap, record
from pmr import read, some

import spanbert_lite as sl
from spanbert_lite.pretraining.settings import TINY_MODEL
from spanbert_lite.tasks.choice.data import most_shared_words
from spanbert_lite.tasks.load import load_task
from spanbert_lite.tasks.predict import infer

NLI = "cross-encoder/nli-MiniLM2-L6-H768"
FITTED, TRAINING, TEST = 32, 400, 400
BATCH_SIZES = {"cls": 4, "matrix": 12}  # four questions. The matrix head counts their options


def measured(head: str, train: list[Any], test: list[Any], **flags: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        flags |= {"head": head, "batch_size": BATCH_SIZES[head], "evaluations": 1}
        sl.finetune("choice", train_file=train, output_dir=folder, **flags)
        found = infer(load_task(folder, "cpu", "fp32"), test, 8).predictions
    right = [100.0 * e.is_right(option.index) for e, option in zip(test, found, strict=True)]
    overlap = [100.0 * e.is_right(most_shared_words(e)) for e in test]
    dialogues = [e.context for e in test]
    scores = {
        "accuracy": bootstrap(right, dialogues),
        "most_shared_words": sum(overlap) / len(test),
        "lead": bootstrap([a - b for a, b in zip(right, overlap, strict=True)], dialogues),
    }
    print(head, flags["model"], scores, flush=True)
    return scores


def main(file: str) -> None:
    pool = sorted(read("choice", "dream/train-slice.json.gz"), key=lambda e: len(e.context))
    train, test = pool[:TRAINING], some(read("choice", "dream/test.json.gz"), TEST)
    few, scores = some(train, FITTED), {}
    dev = {"dev_file": pool[TRAINING : TRAINING + 4]}  # with one evaluation, it chooses nothing
    for head in BATCH_SIZES:
        scores[head] = {
            "fitted": measured(head, few, few, model=TINY_MODEL, epochs=40, **dev),
            "nli": measured(head, train, test, model=NLI, epochs=1, learning_rate=5e-5, **dev),
        }
    questions = {"fitted": FITTED, "train": len(train), "test": len(test)}
    record(file, "choice.py FILE", {"seed": 0, "questions": questions} | scores)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
