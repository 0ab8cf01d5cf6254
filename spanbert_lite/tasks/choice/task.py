"""An encoder that reads each option with the passage, and scores it from [CLS].

Multiple choice as a task. Its ordinary head scores each option from [CLS].

Multiple choice with the span matrix: a query for each option, and cell (0, 0) decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import AutoModelForMultipleChoice

from spanbert_lite.heads.start_end import IMPOSSIBLE
from spanbert_lite.models.encoders import load_hf_model, read_config, segment_inputs
from spanbert_lite.pmr.model import reading
from spanbert_lite.report import InputError
from spanbert_lite.tasks.base import Baseline, Feature, Task
from spanbert_lite.tasks.choice.data import (
    ChoiceExample,
    ChoiceSettings,
    format_predictions,
    most_shared_words,
    score_predictions,
)
from spanbert_lite.tasks.classification import Label, ranked
from spanbert_lite.tasks.examples import folded
from spanbert_lite.tasks.models import HfTaskModel
from spanbert_lite.tasks.predict import Predictor, one_string, strings
from spanbert_lite.tasks.span_matrix import MatrixTask, Rationale, judged
from spanbert_lite.text.tokenizer import pad_rows


class ChoiceModel(HfTaskModel):
    def __init__(self, folder: Path):
        super().__init__()
        config = read_config(folder)
        self.hf_model, missing = load_hf_model(AutoModelForMultipleChoice, folder, config)
        self.had_head = not any("classifier" in key for key in missing)

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, N, T): a row for each option, and rows of padding
        attention_mask: Tensor,  # (B, N, T)
        token_type_ids: Tensor,  # (B, N, T)
        target: Tensor,  # (B, 1): the right option, or -1
    ) -> dict[str, Any]:
        present = attention_mask.any(-1)  # (B, N). All of these go through as one long question
        ids, mask, types = (x[present][None] for x in (input_ids, attention_mask, token_type_ids))
        flat = self.hf_model(ids, attention_mask=mask, **segment_inputs(self.encoder, types)).logits
        logits = torch.full_like(present, IMPOSSIBLE, dtype=torch.float32)
        logits = logits.index_put((present,), flat[0].float())  # (B, N)
        loss = cross_entropy(logits, target[:, 0], ignore_index=-1, reduction="sum")
        return {"choice": loss, "outputs": (logits,)}


@dataclass(frozen=True)
class Option(Label):
    """`label` is the chosen option's text."""

    index: int
    rationale: Rationale | None = None  # from the matrix head


class ChoiceTask(Task):
    name = "choice"
    settings: ChoiceSettings
    input_fields = ("question", "context", "options")
    per_token = ("input_ids", "token_type_ids")
    model: Any

    @classmethod
    def content_of(cls, example: ChoiceExample) -> tuple[Any, ...]:
        return example.question, example.context, sorted(example.options, key=folded)

    @staticmethod
    def official_metric(train: Sequence[ChoiceExample], settings: Any) -> str:
        return "accuracy"

    def learn(self, train: Sequence[ChoiceExample], dev: Sequence[ChoiceExample]) -> None:
        """The options are the labels, and each question brings its own."""

    def load_model(self, folder: Path) -> None:
        self.model = ChoiceModel(folder)

    def _queries(self, example: ChoiceExample) -> tuple[np.ndarray, list[np.ndarray]]:
        question, *options = self.tokenizer.ids(
            [example.question, *(f" A: {o}" for o in example.options)]
        )
        return question, options

    def queries(self, example: ChoiceExample) -> tuple[list[np.ndarray], int]:
        """`question A: option` for each option, and the pieces that are left for the passage."""
        question, options = self._queries(example)
        longest = self.longest_query
        options = [ids[: max(longest // 2, longest - len(question))] for ids in options]
        queries = [np.r_[question[: longest - len(ids)], ids] for ids in options]
        return queries, self.room(2) - max(map(len, queries))

    def features(self, example: ChoiceExample) -> list[Feature]:
        queries, room = self.queries(example)
        passage, features = self.tokenizer.context_tokens(example.context)[0], []
        fills = {"input_ids": self.hf_tokenizer.pad_token_id, "token_type_ids": 0}
        for window, _ in self.windows(len(passage), 0, room):
            rows = [self.frame.pair(query, passage[window]) for query in queries]
            inputs = {
                name: pad_rows([row[name] for row in rows], pad) for name, pad in fills.items()
            }
            inputs["target"] = np.array([-1 if example.label is None else example.label])
            features.append(Feature(inputs, {"choice": int(example.label is not None)}))
        return features

    def check_inputs(self, examples: Sequence[ChoiceExample]) -> None:
        long_queries, long_passages = [], []
        for example in examples:
            question, options = self._queries(example)
            query = len(question) + max(map(len, options))
            passage = len(self.tokenizer.context_tokens(example.context)[0])
            if query > self.longest_query:
                long_queries.append(example.place)
            elif query + passage > self.room(2) and not self.reads_all:
                long_passages.append(example.place)
        self.report_cut(long_queries, "max_query_length")
        self.report_cut(long_passages)

    def decode(self, example: ChoiceExample, features: list[Feature], outputs: list[Any]) -> Option:
        logits = np.mean([output[0][: len(example.options)] for output in outputs], axis=0)
        return Option(*ranked(example.options, logits), int(logits.argmax()))

    def official(self, examples: Sequence[ChoiceExample], predictions: Sequence[Option]) -> str:
        return format_predictions(examples, [option.index for option in predictions])

    def score(
        self, examples: Sequence[ChoiceExample], predictions: Sequence[Option]
    ) -> dict[str, float]:
        return score_predictions(examples, [option.index for option in predictions])

    def baseline(
        self, train: Sequence[ChoiceExample], examples: Sequence[ChoiceExample]
    ) -> Baseline:
        scores = score_predictions(examples, [most_shared_words(example) for example in examples])
        return Baseline("the option that shares the most words with the passage", scores)

    def predictor(self, batch_size: int) -> "Chooser":
        return Chooser(self, batch_size)


class Chooser(Predictor):
    def __call__(self, question: str, context: str, options: Sequence[str]) -> Option:
        return self.many([(question, context, options)])[0]

    def example(self, place: str, question: str, context: str, options: Any) -> ChoiceExample:
        given = one_string("question", question), one_string("context", context)
        listed = tuple(strings("option", options))
        if len(listed) < 2 or not all(map(str.strip, (*given, *listed))):
            raise InputError("Give a question, a context and two or more options, none empty.")
        return ChoiceExample(place, *given, listed, place=place)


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
