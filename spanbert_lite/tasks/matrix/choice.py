"""Multiple choice with the span matrix: a query for each option, and cell (0, 0) decides."""

from typing import Any

from spanbert_lite.pmr.model import reading
from spanbert_lite.tasks.choice.data import ChoiceExample
from spanbert_lite.tasks.choice.task import ChoiceTask, Option
from spanbert_lite.tasks.cls import ranked
from spanbert_lite.tasks.matrix.task import MatrixTask, judged
from spanbert_lite.tasks.task import Feature


class MatrixChoiceTask(MatrixTask, ChoiceTask):
    def features(self, example: ChoiceExample) -> list[Feature]:
        queries, room = self.queries(example)
        ids, offsets = self.tokenizer.context_tokens(example.context)
        rights = [
            None if example.label is None else example.is_right(k) for k in range(len(queries))
        ]
        return [
            self.feature(
                reading(self.frame, query, ids[window], relevant=right),
                notes=(0, ids[window], offsets[window], example.context),
            )
            for window, _ in self.windows(len(ids), 0, room)
            for query, right in zip(queries, rights, strict=True)
        ]

    def decode(self, example: ChoiceExample, features: list[Feature], outputs: list[Any]) -> Option:
        logits, best = judged(outputs, len(example.options))
        band = outputs[best][0][features[best].inputs["context"][0] :]
        why = self.rationale(band, [features[best].notes])
        return Option(*ranked(example.options, logits), int(logits.argmax()), why)
