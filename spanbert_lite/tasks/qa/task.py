"""Extractive QA as a task: windows in, a slice of the context out."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.formats.qa import Question, checked_questions, references
from spanbert_lite.metrics import squad
from spanbert_lite.report import counted, say, warn
from spanbert_lite.tasks.qa.decoding import Candidates, best_spans
from spanbert_lite.tasks.qa.model import QaModel
from spanbert_lite.tasks.qa.reader import Reader
from spanbert_lite.tasks.task import Feature, Task
from spanbert_lite.text.tokenizer import Frame, TextEncoder
from spanbert_lite.text.windows import covering_pieces, cut_windows

NO_ANSWER, UNLABELLED = (0, 0), (-1, -1)
DOC_STRIDE = 128
DEFAULT_THRESHOLDS = {"start-end": 1.0, "crf": 0.0}


class QaTask(Task):
    name = "qa"
    shown_metrics = ("exact_match", "f1")
    model: QaModel

    def __init__(self, tokenizer: Any, options: dict[str, Any], learned: dict[str, Any]):
        super().__init__(tokenizer, options, learned)
        self.encoder, self.frame = TextEncoder(tokenizer), Frame(tokenizer)
        self.pieces_of = lru_cache(maxsize=4)(self.encoder.with_offsets)  # questions share contexts

    @staticmethod
    def read(source: Any, labelled: bool, options: Mapping[str, Any]) -> list[Question]:
        return checked_questions(source, labelled)

    def learn(self, train: Sequence[Question], dev: Sequence[Question]) -> None:
        in_train, in_dev = (sum(not q.answers for q in questions) for questions in (train, dev))
        if in_train or in_dev:
            say(f"Unanswerable questions: {in_train:,} in training, {in_dev:,} in dev.")
            self.learned["threshold"] = DEFAULT_THRESHOLDS[self.options["head"]]
        if bool(in_train) != bool(in_dev):
            warn(
                "only one of the two files has unanswerable questions, so abstaining will be poor."
            )
        seen = {(q.question, q.context) for q in train}
        if copies := sum((q.question, q.context) in seen for q in dev):
            warn(
                f"{copies:,} dev questions are also training questions, which flatters the scores."
            )

    def load_model(self, folder: Path) -> bool:
        self.model = QaModel(folder, self.options["head"])
        return self.model.had_head

    def save_model(self, folder: Path) -> None:
        self.model.save(folder)

    @property
    def _room(self) -> int:
        return self.options["max_seq_length"] - self.frame.size(2)

    @property
    def _longest_question(self) -> int:
        return min(self.options["max_query_length"], self._room // 2)

    def features(self, example: Question) -> list[Feature]:
        question = self.encoder.with_offsets(example.question.strip())[0][: self._longest_question]
        ids, offsets = self.pieces_of(example.context)
        answer = covering_pieces(offsets, *example.span) if example.span else None
        labelled = answer is not None or example.answers == ()
        before = len(self.frame.before) + len(question) + len(self.frame.between)
        features = []
        size, overlap = self._room - len(question), self.options.get("overlap")
        step = (self.options["doc_stride"] or DOC_STRIDE) if overlap is None else size - overlap
        for start, end in cut_windows(len(ids), size, step):
            span = NO_ANSWER if labelled else UNLABELLED
            if answer and start <= answer[0] and answer[1] < end:  # never a clipped answer
                span = (answer[0] - start + before, answer[1] - start + before)
            inputs = {
                "input_ids": self.frame.pair(question, ids[start:end])["input_ids"],
                "context": np.array([before, before + end - start]),
                "span": np.array(span),
            }
            features.append(Feature(inputs, {"qa": int(labelled)}, notes=((start, end), offsets)))
        if answer and not any(feature.inputs["span"].any() for feature in features):
            for feature in features:  # no window holds it whole, which is not "no answer"
                feature.inputs["span"], feature.counts = np.array(UNLABELLED), {"qa": 0}
        return features

    def report(self, examples: Sequence[Question]) -> None:
        limit = self._longest_question
        questions = self.encoder.ids([example.question.strip() for example in examples])
        long = [e.id for e, ids in zip(examples, questions, strict=True) if len(ids) > limit]
        if long:
            number = counted(len(long), "question")
            warn(f"shortened {number} to {limit} pieces (the first is id {long[0]}).")
        lost = [e.id for e in examples if e.span and not self.features(e)[0].counts["qa"]]
        if lost:
            warn(
                f"no window holds the whole answer to {counted(len(lost), 'question')} (the first "
                f"is id {lost[0]}). Try a smaller --doc-stride or a larger --max-seq-length."
            )

    def decode(
        self, example: Question, features: list[Feature], outputs: list[Any], top_k: int = 1
    ) -> Candidates:
        scores = [
            [*(row[slice(*feature.inputs["context"])] for row in rows), null]
            for feature, (*rows, null) in zip(features, outputs, strict=True)
        ]
        return best_spans(
            example.context,
            offsets=features[0].notes[1],
            windows=[feature.notes[0] for feature in features],
            scores=scores,
            max_length=self.options["max_answer_length"],
            top_k=top_k,
            one_window_per_start=self.options["head"] == "start-end",
        )

    def _texts(
        self, examples: Sequence[Question], found: Sequence[Candidates], threshold: float | None
    ) -> dict[str, str]:
        return {
            example.id: example.context[slice(*best.spans[0][:2])]
            if best.spans and (threshold is None or best.null_margin <= threshold)
            else ""
            for example, best in zip(examples, found, strict=True)
        }

    def calibrate(self, examples: Sequence[Question], predictions: Sequence[Candidates]) -> None:
        if all(example.answers for example in examples):
            return
        margins = {e.id: best.null_margin for e, best in zip(examples, predictions, strict=True)}
        answers = self._texts(examples, predictions, threshold=None)
        _, threshold = squad.best_threshold(references(list(examples)), answers, margins)
        # Halfway to the next question, so that rounding cannot tip the one that set it.
        low = min(*margins.values(), 1e9) - 1 if threshold is None else threshold
        high = min(
            (margin for margin in margins.values() if low < margin < np.inf), default=low + 1
        )
        self.learned["threshold"] = (low + high) / 2

    def official(self, examples: Sequence[Question], predictions: Sequence[Candidates]) -> str:
        texts = self._texts(examples, predictions, self.learned.get("threshold"))
        return json.dumps(texts, ensure_ascii=False, indent=1) + "\n"

    def score(
        self, examples: Sequence[Question], predictions: Sequence[Candidates]
    ) -> dict[str, float]:
        threshold, gold = self.learned.get("threshold"), references(list(examples))
        if threshold is None and not all(gold.values()):
            warn("this model has no threshold, so it never abstains. Give it one with --threshold.")
        texts = self._texts(examples, predictions, threshold)
        figures = {
            **squad.score(gold, texts),
            "raw_exact_match": squad.raw_exact_match(gold, texts),
        }
        return figures if threshold is None else {**figures, "threshold": threshold}

    def predictor(self, batch_size: int) -> Reader:
        return Reader(self, batch_size)
