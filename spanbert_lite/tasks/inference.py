"""Run a task's model over examples, in batches of similar length."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from tqdm import tqdm

from spanbert_lite.report import is_main_process, progress_stream
from spanbert_lite.tasks.task import Feature, Task
from spanbert_lite.training.devices import explaining_memory

POOL = 2**19  # tokens sorted together: enough for little padding, few enough to hold


@dataclass
class Inference:
    predictions: list[Any] = field(default_factory=list)  # one for each example, in order
    sums: Counter[str] = field(default_factory=Counter)  # of the losses, where there are labels
    counts: Counter[str] = field(default_factory=Counter)


@torch.no_grad()
@explaining_memory("Lower --batch-size or, when training, --micro-batch-size.")
def infer(task: Task, examples: Sequence[Any], batch_size: int, **decoding: Any) -> Inference:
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


def _pools(task: Task, examples: Sequence[Any]) -> Iterator[list[tuple[Any, list[Feature]]]]:
    pool, size = [], 0
    for example in examples:
        pool.append((example, task.features(example)))
        size += sum(feature.inputs["input_ids"].size for feature in pool[-1][1])
        if size >= POOL:
            yield pool
            pool, size = [], 0
    if pool:
        yield pool
