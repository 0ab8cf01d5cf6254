"""Classifying texts and pairs of texts as a task. It covers GLUE."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from spanbert_lite.formats.labels import GLUE_HEADER, label_list
from spanbert_lite.metrics.labels import GLUE_METRICS, score_classes, score_numbers
from spanbert_lite.report import InputError, counted, say, warn
from spanbert_lite.studies.baselines import commonest_label, commonest_rule
from spanbert_lite.tasks.arguments import strings, with_labels
from spanbert_lite.tasks.classify.data import (
    Text,
    are_numbers,
    checked_texts,
    require_clear_target,
    require_numbers,
)
from spanbert_lite.tasks.cls import ClsTask, Label
from spanbert_lite.tasks.inference import infer
from spanbert_lite.tasks.task import Baseline, Feature


def _is_regression(train: Sequence[Text], options: Mapping[str, Any]) -> bool:
    target = options.get("target", "auto")
    return target == "number" or (target == "auto" and are_numbers(train))


class ClassifyTask(ClsTask):
    name = "classify"
    input_fields = ("text", "pair")

    @staticmethod
    def read(source: Any, labelled: bool, options: Mapping[str, Any]) -> list[Text]:
        return checked_texts(source, labelled, options)

    @staticmethod
    def official_metric(train: Sequence[Text], options: Mapping[str, Any]) -> str:
        if _is_regression(train, options):
            return "pearson_and_spearman"
        return GLUE_METRICS.get(train[0].benchmark, "accuracy")

    def learn(self, train: Sequence[Text], dev: Sequence[Text]) -> None:
        if unread := train[0].unread:
            raise InputError(
                f"{train[0].place} has text in the column {unread[0]!r} too, which would not be "
                f"read. Add --pair-column {unread[0]} to read it, or --text-column to name the "
                "only column to read."
            )
        if self.options.get("target", "auto") == "auto":
            require_clear_target(train)
        self.learned["pairs"] = train[0].pair is not None
        if _is_regression(train, self.options):
            require_numbers(train)
            numbers = [float(str(example.label)) for example in train]
            self.learned["labels"] = ["number"]
            self.learned["scale"] = [float(np.mean(numbers)), float(np.std(numbers)) or 1.0]
            say("Labels: numbers. For classes, add --target class.")
        else:
            self.learn_labels(sorted({str(example.label) for example in train}), train)
            say(f"Labels: {len(self.labels):,} classes.")
            if "-1" in self.labels:
                warn("'-1' is learned as a class. If it means no label, remove those examples.")

    def features(self, example: Text) -> list[Feature]:
        is_single = example.pair is None
        room = self.options["max_seq_length"] - self.frame.size(1 if is_single else 2)
        a, b = self.encoder.ids([example.text, example.pair or ""])
        cut = len(a) + len(b) > room and not self.reads_all
        features = []
        for first, second in self.windows(len(a), len(b), room):
            inputs = (
                self.frame.single(a[first]) if is_single else self.frame.pair(a[first], b[second])
            )
            features.append(self.labelled(inputs, example.label, cut))
        return features

    def _is_unreadable(self, example: Text) -> bool:
        """Whether the model would see nothing but [UNK] and punctuation."""
        text = f"{example.text} {example.pair or ''}"
        if text.isascii():
            return False
        ids, offsets = self.encoder.with_offsets(text)
        is_known = ids != self.tokenizer.unk_token_id
        known = "".join(text[a:b] for a, b in compress(offsets, is_known))
        return not is_known.all() and not any(map(str.isalnum, known))

    def report(self, examples: Sequence[Text]) -> None:
        if places := [example.place for example in examples if self._is_unreadable(example)]:
            problem = f"{places[0]} has no word that this model's vocabulary can spell"
            problem += f" ({len(places):,} of {counted(len(examples), 'text')})."
            if 2 * len(places) > len(examples):
                raise InputError(f"{problem} Choose a model for the text's language.")
            warn(f"{problem} For such a text, every label is equally likely.")
        if len(self.labels) == 1:
            require_numbers(examples)
        pairs = self.learned.get("pairs")  # not known of a model from elsewhere
        for example in examples if pairs is not None else []:
            if (example.pair is not None) != pairs:
                given, wanted = ("one text", "pairs") if pairs else ("a pair", "single texts")
                raise InputError(f"{example.place} is {given}, but the model is for {wanted}.")
        super().report(examples)

    def decode(self, example: Text, features: list[Feature], outputs: list[Any]) -> Any:
        if len(self.labels) > 1 and self._is_unreadable(example):
            outputs = [[np.zeros(len(self.labels))]]
        return super().decode(example, features, outputs)

    def official(self, examples: Sequence[Text], predictions: Sequence[Any]) -> str:
        labels = [repr(p) if len(self.labels) == 1 else p.label for p in predictions]
        return label_list([GLUE_HEADER, *zip((e.id for e in examples), labels, strict=True)])

    def score(self, examples: Sequence[Text], predictions: Sequence[Any]) -> dict[str, float]:
        gold = [str(example.label) for example in examples]
        if len(self.labels) == 1:
            return score_numbers(list(map(float, gold)), predictions)
        return score_classes(gold, [prediction.label for prediction in predictions])

    def baseline(self, train: Sequence[Text], examples: Sequence[Text]) -> Baseline:
        if len(self.labels) == 1:
            mean = np.mean([float(str(example.label)) for example in train or examples])
            return Baseline("a constant", self.score(examples, [mean] * len(examples)))
        guess = Label(commonest_label(train or examples), 1, {})
        return Baseline(
            commonest_rule("label", train), self.score(examples, [guess] * len(examples))
        )

    def predictor(self, batch_size: int) -> "Classifier":
        return Classifier(self, batch_size)


class Classifier:
    def __init__(self, task: ClassifyTask, batch_size: int):
        self.task, self.batch_size, self.labels = task, batch_size, task.learned.get("labels", [])

    def __call__(
        self, text: str | Sequence[str], pair: str | Sequence[str] | None = None, labels: Any = None
    ) -> Any:
        """A `Label`, or a float from a model of quantities. Lists give a list.

        A matrix head also takes `labels`, from each to its description, and gives a `rationale`.
        """
        texts, task = strings("text", text), with_labels(self.task, labels)
        pairs = [None] * len(texts) if pair is None else strings("pair", pair)
        if len(texts) != len(pairs):
            raise InputError(f"There are {counted(len(texts), 'text')}, and {len(pairs)} to pair.")
        examples = [
            Text(str(k), first, second, place=f"Input {k}")
            for k, (first, second) in enumerate(zip(texts, pairs, strict=True))
        ]
        task.report(examples)
        found = infer(task, examples, self.batch_size).predictions
        return found[0] if isinstance(text, str) else found
