"""Classifying texts and pairs of texts as a task. It covers GLUE."""

from collections.abc import Mapping, Sequence
from typing import Any

from spanbert_lite.formats.label_lists import GLUE_HEADER, label_list
from spanbert_lite.formats.texts import Text, are_numbers, checked_texts, require_numbers
from spanbert_lite.metrics.labels import GLUE_METRICS, score_classes, score_numbers
from spanbert_lite.report import InputError, counted, say
from spanbert_lite.studies.baselines import commonest_label, commonest_rule
from spanbert_lite.tasks.arguments import strings, with_labels
from spanbert_lite.tasks.cls import ClsTask, Label
from spanbert_lite.tasks.inference import infer
from spanbert_lite.tasks.task import Baseline, Feature


def trimmed_lengths(a: int, b: int, room: int) -> tuple[int, int]:
    """Take pieces from the longer text until both fit. At a tie the second loses one."""
    kept_b = min(b, max(room // 2, room - a))
    return min(a, room - kept_b), kept_b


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
        self.learned["pairs"] = train[0].pair is not None
        if _is_regression(train, self.options):
            self.learned["labels"] = ["number"]
            say("Labels: numbers. For classes, add --target class.")
        else:
            self.learn_labels(sorted({str(example.label) for example in train}), train)
            say(f"Labels: {len(self.labels):,} classes.")

    def features(self, example: Text) -> list[Feature]:
        texts = [example.text] if example.pair is None else [example.text, example.pair]
        room = self.options["max_seq_length"] - self.frame.size(len(texts))
        a, *b = self.encoder.ids(texts)
        if b:
            first, second = trimmed_lengths(len(a), len(b[0]), room)
            inputs = self.frame.pair(a[:first], b[0][:second])
        else:
            inputs = self.frame.single(a[:room])
        return [self.labelled(inputs, example.label, cut=sum(map(len, [a, *b])) > room)]

    def report(self, examples: Sequence[Text]) -> None:
        if len(self.labels) == 1:
            require_numbers(examples)
        pairs = self.learned.get("pairs")  # not known of a model from elsewhere
        for example in examples if pairs is not None else []:
            if (example.pair is not None) != pairs:
                given, wanted = ("one text", "pairs") if pairs else ("a pair", "single texts")
                raise InputError(f"{example.place} is {given}, but the model is for {wanted}.")
        super().report(examples)

    def official(self, examples: Sequence[Text], predictions: Sequence[Any]) -> str:
        labels = [repr(p) if len(self.labels) == 1 else p.label for p in predictions]
        return label_list([GLUE_HEADER, *zip((e.id for e in examples), labels, strict=True)])

    def score(self, examples: Sequence[Text], predictions: Sequence[Any]) -> dict[str, float]:
        gold = [str(example.label) for example in examples]
        if len(self.labels) == 1:
            return score_numbers(list(map(float, gold)), predictions)
        return score_classes(gold, [prediction.label for prediction in predictions])

    def baseline(self, train: Sequence[Text], examples: Sequence[Text]) -> Baseline:
        if len(self.labels) == 1:  # a constant has no correlation, whatever its value
            return Baseline("a constant", self.score(examples, [0.0] * len(examples)))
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
