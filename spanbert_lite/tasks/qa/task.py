"""Extractive QA as a task: windows in, a slice of the context out.

Extractive QA with the span matrix: the answer is the highest cell of any window.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.metrics import squad
from spanbert_lite.pmr.model import UNKNOWN
from spanbert_lite.report import counted, say, warn
from spanbert_lite.studies.baselines import commonest_name
from spanbert_lite.tasks.base import Baseline, Feature, Task
from spanbert_lite.tasks.qa.data import (
    WINDOW,
    QaSettings,
    Question,
    format_predictions,
    look_like_alternatives,
    references,
    score_predictions,
)
from spanbert_lite.tasks.qa.decoding import (
    Candidates,
    answer_count,
    best_in_bands,
    best_spans,
    distinct_spans,
    tagged_spans,
)
from spanbert_lite.tasks.qa.model import QaModel
from spanbert_lite.tasks.qa.predictor import Reader
from spanbert_lite.tasks.settings import ANSWER_LENGTH
from spanbert_lite.tasks.span_matrix import MatrixTask
from spanbert_lite.text.spans import covering_tokens, cut_windows

NO_ANSWER, UNLABELLED = (0, 0), (-1, -1)
DOC_STRIDE = 128
DEFAULT_THRESHOLDS = {"start-end": 1.0, "crf": 0.0, "multi-span": 1.0, "matrix": 0.0}
CANDIDATES = 20  # the best spans, among which an answer's parts are found


class QaTask(Task):
    name = "qa"
    settings: QaSettings
    input_fields = ("question", "context")
    target_fields = ("answers", "spans", "joint")
    shown_metrics = ("exact_match", "f1")

    _last_context: tuple[str | None, Any] = (None, None)

    def pieces_of(self, context: str) -> tuple[np.ndarray, list[tuple[int, int]]]:
        """Ids and offsets. The last are remembered, since questions in a row share a context."""
        if (last := self._last_context)[0] != context:
            last = self._last_context = context, self._encoded(context)
        return last[1]

    def _encoded(self, context: str) -> tuple[np.ndarray, list[tuple[int, int]]]:
        return self.tokenizer.with_offsets(context)

    def learn(self, train: Sequence[Question], dev: Sequence[Question]) -> None:
        self._learn_whether_all_are_required([*train, *dev])
        in_train, in_dev = (sum(not q.answers for q in questions) for questions in (train, dev))
        if self.earlier.get("threshold") is not None:
            self.learned["threshold"] = self.earlier["threshold"]
        if in_train or in_dev:
            say(f"Unanswerable questions: {in_train:,} in training, {in_dev:,} in dev.")
            self.learned.setdefault("threshold", DEFAULT_THRESHOLDS[self.settings.head])
        if "threshold" in self.earlier:
            return
        if in_dev and not in_train:
            warn("only dev has unanswerable questions, so nothing teaches the model to abstain.")
        elif in_train and not in_dev:
            warn("dev has no unanswerable question, so the threshold for abstaining is not tuned.")

    def unpractised(self, train: Sequence[Question], dev: Sequence[Question]) -> list[str]:
        could_abstain = self.earlier.get("threshold") is not None
        return (
            ["an unanswerable question"] if could_abstain and all(e.answers for e in train) else []
        )

    def _learn_whether_all_are_required(self, examples: Sequence[Question]) -> None:
        counts, most = self.settings.head == "multi-span", self.settings.max_answers
        self.learned["several"] = counts and not look_like_alternatives(examples)
        self.learned["several"] = self._all_required(examples)
        is_guessed = self.settings.answers == "auto"
        if is_guessed and self.several:
            say("Answers: all of a question's are required. If any one will do, add --answers any.")
        elif is_guessed and (counts or any(len(e.answers or ()) > 1 for e in examples)):
            report = warn if counts else say
            report("Answers: any one is right, so one is given. For all, add --answers all.")
        if counts and self.several and (more := [e.id for e in examples if len(e.spans) > most]):
            number = counted(len(more), "question")
            say(f"More than --max-answers, which is {most}: {number} (the first is id {more[0]}).")

    def _all_required(self, examples: Sequence[Question]) -> bool:
        if self.settings.answers != "auto":
            return self.settings.answers == "all"
        return self.several or any(example.joint for example in examples)

    @property
    def several(self) -> bool:
        """Whether the model learned from answers whose parts are all required."""
        return self.learned.get("several", False)

    @property
    def longest_answer(self) -> int:
        return self.settings.max_answer_length or ANSWER_LENGTH

    def load_model(self, folder: Path) -> None:
        self.model = QaModel(folder, self.settings.head, self.several, self.settings.max_answers)

    def save_model(self, folder: Path) -> None:
        """The config has the threshold too, so that it outlives transformers' `save_pretrained`."""
        self.model.encoder.config.spanbert_lite = {"threshold": self.learned.get("threshold")}
        super().save_model(folder)

    def needed_lengths(self, examples: Sequence[Question], limit: int) -> dict[str, int]:
        """Any answer fits whole in some window, beside the longest question."""
        question = max(map(len, self.tokenizer.ids([e.question for e in examples])), default=0)
        answer = ANSWER_LENGTH
        for example in examples:
            for start, end in example.spans or filter(None, [example.span]):
                if end - start > answer // 4:  # a character is at most four byte-level tokens
                    s, e = covering_tokens(self.pieces_of(example.context)[1], start, end) or (0, 0)
                    answer = max(answer, e - s + 1)
        stride = self.settings.doc_stride or DOC_STRIDE
        window = question + answer + stride + self.frame.size(2)
        return {"max_seq_length": max(WINDOW, window), "max_answer_length": answer}

    def features(self, example: Question) -> list[Feature]:
        question = self.tokenizer.with_offsets(example.question.strip())[0][: self.longest_query]
        ids, offsets = self.pieces_of(example.context)
        takes_all = self.several and self.settings.head != "start-end"
        wanted = example.spans if takes_all else [example.span] if example.span else []
        if self.settings.head == "matrix":  # it can mark every place where the answer stands
            wanted = example.spans or wanted
        answers = sorted({pieces for span in wanted if (pieces := covering_tokens(offsets, *span))})
        is_whole = not takes_all or len(example.spans) == len(example.answers or ())
        labelled = (bool(answers) and is_whole) or example.answers == ()
        before = len(self.frame.before) + len(question) + len(self.frame.between)
        features = []
        size, shared = self.room(2) - len(question), self.settings.overlap
        step = (self.settings.doc_stride or DOC_STRIDE) if shared is None else size - shared
        if self.reads_all and shared is None:  # the windows overlap by the longest answer
            step = min(step, max(size - self.longest_answer + 1, size // 8))
        for start, end in cut_windows(len(ids), size, step):
            whole = [(s, e) for s, e in answers if start <= s and e < end]  # never a clipped one
            span = [i - start + before for ends in whole for i in ends] or NO_ANSWER
            inputs = {
                "input_ids": self.frame.pair(question, ids[start:end])["input_ids"],
                "context": np.array([before, before + end - start]),
                "span": np.array(span if labelled else UNLABELLED),
            }
            features.append(Feature(inputs, {"qa": int(labelled)}, notes=((start, end), offsets)))
        if answers and not any(feature.inputs["span"].any() for feature in features):
            for feature in features:  # no window holds it whole, which is not "no answer"
                feature.inputs["span"], feature.counts = np.array(UNLABELLED), {"qa": 0}
        return features

    def for_training(self, feature: Feature, rng: np.random.Generator) -> Feature:
        """The multi-span head learns from as many of the answers as it can count."""
        spans, most = feature.inputs["span"].reshape(-1, 2), self.settings.max_answers
        if self.settings.head != "multi-span" or len(spans) <= most:
            return feature
        chosen = rng.choice(spans, most, replace=False).ravel()
        return replace(feature, inputs=feature.inputs | {"span": chosen})

    def check_inputs(self, examples: Sequence[Question]) -> None:
        if self._all_required(examples) and look_like_alternatives(examples):
            warn("answers overlap, as alternatives do. If any one is right, add --answers any.")
        limit = self.longest_query
        questions = self.tokenizer.ids([example.question.strip() for example in examples])
        long = [e.id for e, ids in zip(examples, questions, strict=True) if len(ids) > limit]
        self.report_cut([f"id {key}" for key in long], "max_query_length")
        lost = [e.id for e in examples if e.span and not any(self.features(e)[0].counts.values())]
        if lost:
            warn(
                f"no window holds the whole answer to {counted(len(lost), 'question')} (the first "
                f"is id {lost[0]}). If it is in the context, try a smaller --doc-stride or a "
                "larger --max-seq-length."
            )

    def decode(
        self, example: Question, features: list[Feature], outputs: list[Any], top_k: int = 1
    ) -> Candidates:
        head, parts = self.settings.head, [slice(*f.inputs["context"]) for f in features]
        scores = [
            [start[part], end[part], single[part], null]
            for part, (start, end, single, null, *_) in zip(parts, outputs, strict=True)
        ]
        given = example.context, features[0].notes[1], [f.notes[0] for f in features], scores
        found = best_spans(
            *given,
            max_length=self.longest_answer,
            top_k=max(top_k, CANDIDATES * self.settings.max_answers * self.several),
            one_window_per_start=head != "crf",
        )
        if not self.several or head == "start-end":
            return found
        if head == "crf":
            paths = [output[4][part] for part, output in zip(parts, outputs, strict=True)]
            return replace(
                found, parts=distinct_spans(example.context, tagged_spans(*given, paths))
            )
        count = answer_count([output[4] for output in outputs])
        return replace(found, parts=distinct_spans(example.context, found.spans, count))

    def _lists(
        self, examples: Sequence[Question], found: Sequence[Candidates]
    ) -> dict[str, list[str]]:
        answered = self._texts(examples, found, self.learned.get("threshold"))
        return {
            e.id: [e.context[a:b] for a, b in best.answer] if answered[e.id] else []
            for e, best in zip(examples, found, strict=True)
        }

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

    def _answers(
        self, examples: Sequence[Question], found: Sequence[Candidates]
    ) -> Mapping[str, Any]:
        if self._all_required(examples):
            return self._lists(examples, found)
        return self._texts(examples, found, self.learned.get("threshold"))

    def official(self, examples: Sequence[Question], predictions: Sequence[Candidates]) -> str:
        return format_predictions(self._answers(examples, predictions))

    def score(
        self, examples: Sequence[Question], predictions: Sequence[Candidates]
    ) -> dict[str, float]:
        threshold = self.learned.get("threshold")
        if threshold is None and not all(example.answers for example in examples):
            warn("this model has no threshold, so it never abstains. Give it one with --threshold.")
        answers = self._answers(examples, predictions)
        scores = score_predictions(examples, answers, self._all_required(examples))
        return scores if threshold is None else {**scores, "threshold": threshold}

    def baseline(self, train: Sequence[Question], examples: Sequence[Question]) -> Baseline:
        """The better of two rules. The second wins when many questions have no answer."""
        names = {example.id: commonest_name(example.context) for example in examples}
        rules: dict[str, dict[str, Any]] = {
            "the most common name in the passage": names,
            "giving no answer": dict.fromkeys(names, ""),
        }
        baselines, all_required = [], self._all_required(examples)
        for rule, answers in rules.items():
            if all_required:
                answers = {key: [text] if text else [] for key, text in answers.items()}
            baselines.append(Baseline(rule, score_predictions(examples, answers, all_required)))
        return max(baselines, key=lambda baseline: baseline.scores["f1"])

    def predictor(self, batch_size: int) -> Reader:
        return Reader(self, batch_size)


class MatrixQaTask(MatrixTask, QaTask):
    def _encoded(self, context: str) -> tuple[np.ndarray, list[tuple[int, int]]]:
        return self.tokenizer.context_tokens(context)

    @property
    def _judges(self) -> bool:
        """Cell (0, 0) is trained only on data with unanswerable questions."""
        return self.learned.get("judges_relevance", False)

    def learn(self, train: Any, dev: Any) -> None:
        super().learn(train, dev)
        has_unanswerable = any(example.answers == () for example in train)
        self.learned["judges_relevance"] = (
            self.earlier.get("judges_relevance", False) or has_unanswerable
        )

    def features(self, example: Question) -> list[Feature]:
        features = []
        for window in super().features(example):
            answers = window.inputs.pop("span")
            relevant = np.sign(answers[:1]) if self._judges else np.array([UNKNOWN])
            row = window.inputs | {"answers": answers, "relevant": relevant}
            features.append(self.feature(row, window.notes))
        return features

    def for_training(self, feature: Feature, rng: np.random.Generator) -> Feature:
        return feature

    def decode(
        self, example: Question, features: list[Feature], outputs: list[Any], top_k: int = 1
    ) -> Candidates:
        pairs = zip(features, outputs, strict=True)
        found = best_in_bands(
            example.context,
            self.widened(*self.pieces_of(example.context)),
            [feature.notes[0] for feature in features],
            [band[slice(*feature.inputs["context"])] for feature, (band, _) in pairs],
            null=-max(float(relevance) for _, relevance in outputs) if self._judges else 0.0,
            top_k=max(top_k, CANDIDATES * self.several),
        )
        if not self.several:
            return found
        above_zero = [span for span in found.spans if span[2] > 0]
        return replace(found, parts=distinct_spans(example.context, above_zero))
