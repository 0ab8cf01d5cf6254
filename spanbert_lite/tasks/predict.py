"""Run a task's model over examples, in batches of similar length.

Use a trained task: run its model over examples, and the base of what `sl.load` returns.
"""

import copy
import inspect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from numbers import Integral, Real
from typing import Any

import torch
from tqdm import tqdm

from spanbert_lite.formats.files import SURROGATE
from spanbert_lite.report import InputError, is_main_process, progress_stream
from spanbert_lite.tasks.base import Feature, TrainableTask
from spanbert_lite.tasks.registry import task_spec
from spanbert_lite.text.words import find_phrase
from spanbert_lite.training.devices import explaining_memory

POOL = 2**19  # tokens sorted together: enough for little padding, few enough to hold


@dataclass
class Inference:
    predictions: list[Any] = field(default_factory=list)  # one for each example, in order
    sums: Counter[str] = field(default_factory=Counter)  # of the losses, where there are labels
    counts: Counter[str] = field(default_factory=Counter)


@torch.no_grad()
@explaining_memory("Lower --batch-size or, when training, --micro-batch-size.")
def infer(
    task: TrainableTask, examples: Sequence[Any], batch_size: int, **decoding: Any
) -> Inference:
    task.model.eval()
    device, result = next(task.model.parameters()).device, Inference()
    with tqdm(
        total=len(examples),
        bar_format="Predicting {percentage:3.0f}%|{bar:16}| {elapsed} gone, {remaining} left",
        delay=10,
        mininterval=3,
        smoothing=0,
        file=progress_stream(),
        disable=not is_main_process(),
    ) as bar:
        for pool in _pools(task, examples):
            features = [feature for _, own in pool for feature in own]
            outputs: list[Any] = [None] * len(features)
            for chosen in _batches([*map(task.padded_length, features)], batch_size):
                batch = task.collate([features[i] for i in chosen])
                returned = task.model(**batch.on(device))
                result.sums.update({name: returned[name].item() for name in batch.counts})
                result.counts.update(batch.counts)
                arrays = [_as_arrays(output) for output in returned["outputs"]]
                for row, i in enumerate(chosen):
                    outputs[i] = [array[row] for array in arrays]
                bar.update(len(pool) * len(chosen) / len(features) * (1 - 1e-9))
            rest = iter(outputs)
            result.predictions += [
                task.decode(example, own, [next(rest) for _ in own], **decoding)
                for example, own in pool
            ]
            bar.n = len(result.predictions)
    return result


def _as_arrays(output: Any) -> Any:
    if isinstance(output, list):
        return list(map(_as_arrays, output))
    return output.float().cpu().numpy()


def _batches(lengths: list[int], batch_size: int) -> Iterator[list[int]]:
    """Indices of equal padded length, the longest first, so that running out of memory is early."""
    for length in sorted(set(lengths), reverse=True):
        indices = [index for index, other in enumerate(lengths) if other == length]
        for first in range(0, len(indices), batch_size):
            yield indices[first : first + batch_size]


def _pools(
    task: TrainableTask, examples: Sequence[Any]
) -> Iterator[list[tuple[Any, list[Feature]]]]:
    pool, size = [], 0
    for example in examples:
        pool.append((example, task.features(example)))
        size += sum(feature.inputs["input_ids"].size for feature in pool[-1][1])
        if size >= POOL:
            yield pool
            pool, size = [], 0
    if pool:
        yield pool


class Predictor:
    """What `sl.load` returns for a task. Call it on one input, or use `many` for several.

    A subclass turns the arguments of a call into an `example`, and a prediction into a `result`.
    """

    def __init__(self, task: Any, batch_size: int):
        self.task, self.batch_size = task, batch_size

    @property
    def labels(self) -> list[str]:
        """The labels that the model chooses from. It is empty for a task that has none."""
        return self.task.learned.get("labels", [])

    @property
    def threshold(self) -> float | None:
        """The model's threshold, if it has one. You may change it. The task's page explains it."""
        return self.task.learned.get("threshold")

    @threshold.setter
    def threshold(self, value: float | None) -> None:
        rule = task_spec(self.task.name).threshold
        if rule is None or rule.head not in (None, self.task.settings.head):
            only = f" Only the {rule.head} head has one." if rule else ""
            raise InputError(f"This {self.task.name} model has no threshold.{only}")
        if not (isinstance(value, Real) or (value is None and rule.head is None)):
            raise InputError(f"The threshold must be a number, not {value!r}.")
        self.task.learned["threshold"] = value

    def example(self, place: str, *arguments: Any, **keywords: Any) -> Any:
        """Check the arguments of one call, and make an example. `place` names it in messages."""
        raise NotImplementedError

    def result(self, example: Any, prediction: Any) -> Any:
        return prediction

    def many(self, calls: Iterable[Any]) -> list[Any]:
        """Predict in batches. Each item is a tuple of the arguments of one call, or an example."""
        examples = [self._example_of(call, f"Input {k}") for k, call in enumerate(calls)]
        return list(map(self.result, examples, self.predictions(examples)))

    def predictions(self, examples: Sequence[Any], **decoding: Any) -> list[Any]:
        self.task.check_inputs(examples)
        return infer(self.task, examples, self.batch_size, **decoding).predictions

    def _example_of(self, call: Any, place: str) -> Any:
        if is_dataclass(call):
            return call
        arguments = call if isinstance(call, tuple | list) else [call]
        signature = inspect.signature(self.example)
        try:
            signature.bind(place, *arguments)
        except TypeError:
            names = ", ".join(list(signature.parameters)[1:])
            raise InputError(f"{place} is not ({names}).") from None
        return self.example(place, *arguments)


def strings(name: str, given: Any) -> list[str]:
    """One string or several, as a list."""
    single = isinstance(given, str | bytes | Mapping) or not hasattr(given, "__iter__")
    texts = [given] if single else list(given)
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"Each {name} must be a string, not a {type(text).__name__}.")
        if SURROGATE.search(text):
            raise InputError(f"A {name} holds half of a surrogate pair. Remove it.")
    return texts


def one_string(name: str, given: Any) -> str:
    if not isinstance(given, str):
        raise InputError(f"The {name} must be one string, not a {type(given).__name__}.")
    return strings(name, given)[0]


def with_labels(task: Any, labels: Any) -> Any:
    """A copy of the task, with the same model. It looks for `labels`, if they are given."""
    task = copy.copy(task)
    task.learned = dict(task.learned)
    if labels is not None:
        if not hasattr(task, "describe"):
            problem = "Only a matrix head, for ner or classify, reads labels' descriptions."
            if task.settings.head == "matrix":
                problem = "Say what the labels are for: add --task ner or --task classify."
            raise InputError(problem)
        task.describe(labels)
    return task


def is_span(given: Any) -> bool:
    return isinstance(given, Sequence) and [isinstance(k, Integral) for k in given] == [True, True]


def character_span(text: str, given: Any, noun: str, place: str = "") -> tuple[int, int]:
    """From (start, end), or from a string that occurs once in the text."""
    noun, place = f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}", f"{place}: " * bool(place)
    if isinstance(given, str):
        found = find_phrase(text, given)
        if len(found) == 1:
            return found[0]
        problem = f"{given!r} is not {noun} in the text"
        if found:
            problem = f"{given!r} occurs {len(found)} times in the text. Give its (start, end): "
            problem += " or ".join(map(str, found[:4]))
    elif not is_span(given):
        problem = f"{noun} is (start, end) in characters, not {given!r:.40}"
    elif not 0 <= given[0] <= given[1] <= len(text):
        problem = f"{noun} at {tuple(given)} is outside the text's {len(text)} characters"
    elif not text[given[0] : given[1]].strip():
        problem = f"{noun} at {tuple(given)} is empty"
    else:
        return int(given[0]), int(given[1])
    raise InputError(f"{place}{problem}.")
