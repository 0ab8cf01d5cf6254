"""Pre-train CorefBERT from the tiny model, and test its copying on every held-out document.

    python benchmarks/copying.py RECORD.json [MINUTES]

The intervals resample whole documents, as the mentions of one document are not independent.
"""

import sys
import tempfile

import numpy as np
from common import bootstrap, record

import spanbert_lite as sl
from spanbert_lite.course.catalogue import fetch
from spanbert_lite.pretraining.data import prepare_data
from spanbert_lite.pretraining.measures import frequent_noun_hits, head_hits, hidden_mentions
from spanbert_lite.pretraining.pretrain import PretrainingJob
from spanbert_lite.pretraining.settings import TINY_MODEL, PretrainSettings
from spanbert_lite.training.devices import choose_device, choose_precision


def main(file: str, minutes: str = "10") -> None:
    corpus = [fetch(f"wikipedia-{part}") for part in (1, 2, 3)]
    with tempfile.TemporaryDirectory() as folder:
        keywords = {"corpus": corpus, "output_dir": folder, "objective": "corefbert"}
        run = sl.pretrain(**keywords, minutes=float(minutes))
        trained, untrained = (
            sl.SpanBertForPreTraining.from_pretrained(name, sbo_weight=0, copy_weight=1)
            for name in (folder, TINY_MODEL)
        )
    settings = PretrainSettings.from_keywords(keywords | {"dev_blocks": 10**6})
    tokenizer = sl.load_tokenizer(TINY_MODEL)
    data = prepare_data(corpus, [], tokenizer, settings)
    job = PretrainingJob(untrained, tokenizer, data, settings)

    hits, documents = {"trained": [], "untrained": [], "frequent_noun": []}, []
    for indices, batch in zip(job.dev_indices, job.dev_batches, strict=True):
        hits["trained"] += [*head_hits(trained, batch.inputs, tokenizer)]
        hits["untrained"] += [*head_hits(untrained, batch.inputs, tokenizer)]
        rows = [data.dev[index] for index in indices]
        hits["frequent_noun"] += [*frequent_noun_hits(job.collator, rows, batch.inputs)]
        starts = data.dev.ranges[indices, 0]
        own = np.searchsorted(data.dev.corpus.document_ends, starts, "right")
        documents += [*own.repeat(hidden_mentions(batch.inputs, tokenizer.mask_token_id).sum(1))]
    percent = {name: 100 * np.array(values, float) for name, values in hits.items()}
    result = {
        "seed": 0,
        "precision": choose_precision(choose_device(), "auto")[0],
        "metrics": run.metrics,
        "documents": len(set(documents)),
        "hidden_mentions": len(documents),
        "accuracy": {name: bootstrap(values, documents) for name, values in percent.items()},
        "gain_over": {
            name: bootstrap(percent["trained"] - percent[name], documents)
            for name in ("untrained", "frequent_noun")
        },
    }
    record(file, f"copying.py FILE {minutes}", result, choose_device())


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
