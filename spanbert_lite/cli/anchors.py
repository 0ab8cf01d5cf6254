"""`spanbert-lite anchors`: see what PMR would learn from, before training. It never loads torch."""

import json
from dataclasses import dataclass
from pathlib import Path

from spanbert_lite.cli.outputs import claim_output, write_output
from spanbert_lite.formats.files import list_files
from spanbert_lite.pretraining.pmr.settings import DEFAULT_EXAMPLES, AnchorSettings, Queries


@dataclass(kw_only=True)
class AnchorsSettings(AnchorSettings):
    """Turn links into PMR's examples, and count what is dropped. pretrain reuses the parsing."""

    corpus: list[Path]
    """MediaWiki XML dumps, or WikiExtractor output with links; gzip and bzip2 are fine."""
    output: Path | None = None
    """Write the examples here, as JSONL that `evaluate` and `finetune qa` can read."""
    overwrite: bool = False
    """Replace an --output file even if anchors did not write it."""
    queries: Queries = DEFAULT_EXAMPLES["queries"]
    """How to ask for a link. auto is hinted below a million links, and otherwise definition."""
    negatives: float = DEFAULT_EXAMPLES["negatives"]
    """Contexts without the answer, for each with it."""
    context_sentences: int = DEFAULT_EXAMPLES["context_sentences"]
    """The sentences on each side of a link's own."""


def anchors(settings: AnchorsSettings) -> None:
    from spanbert_lite.pretraining.pmr.anchors import Anchors, report

    if settings.output:
        inputs = list_files([*settings.corpus, *settings.definitions])
        claim_output(settings.output, "anchors", inputs, settings.overwrite)
    examples = Anchors(settings.corpus, settings)
    for _ in examples:
        pass
    report(examples.summary)
    if settings.output:
        rows = (example.as_question(str(number)) for number, example in enumerate(examples))
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        write_output(settings.output, "anchors", lines)
    print(json.dumps(examples.summary))
