"""CorefBERT's ablation on real text: python benchmarks/corefbert_ablation.py DIR FILE

The tiny model continues on Wikipedia with whole-word MLM, with mention masking, or with mention
masking and copying. Each run is then fine-tuned on Re-DocRED, where the tiny model is far above the
trivial baseline. Most facts there join entities that are named in different sentences.

`compare` scores the documents that also choose the threshold. That is optimistic by the same small
amount in each row. Several copies of this command may share the folder.
"""

import sys
from pathlib import Path

import spanbert_lite as sl
from spanbert_lite.course.catalogue import fetch
from spanbert_lite.course.materials import teaching_facts
from spanbert_lite.metrics import docred
from spanbert_lite.storage import write_json
from spanbert_lite.studies.baselines import facts_by_type

TOKENS, SCORED_DOCUMENTS = 500_000, 200
PLAN = {
    "pretrain": {"objective": "corefbert", "evaluations": 1, "dev_blocks": 128},
    "finetune": {"epochs": 4, "evaluations": 1, "dev_examples": 4},
    "rows": {
        "whole-word": {"mention_share": 0, "against": "start"},
        "mentions": {"copy_weight": 0, "against": "whole-word"},
        "plus-copy": {"against": "mentions"},
    },
}


def main(folder: str, record: str) -> None:
    fetch("redocred-dev"), fetch("redocred-test")  # no stand-in
    train, _, test = teaching_facts()
    test = test[:SCORED_DOCUMENTS]
    data = {"task": "doc-relation", "train_file": train, "dev_file": test}
    corpus = fetch("wikipedia-1")
    result = sl.compare(plan=PLAN, corpus=corpus, max_tokens=TOKENS, output_dir=folder, **data)
    gold, guessed = (
        {(number, fact) for number, facts in enumerate(of_each) for fact in facts}
        for of_each in ([article.label for article in test], facts_by_type(train, test))
    )
    baseline = {"entity_types_f1": docred.score(gold, guessed, lambda fact: False)["f1"]}
    command = {"command": "python benchmarks/corefbert_ablation.py DIR FILE"}
    write_json(Path(record), command | result.result | baseline)
    print(result, baseline)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
