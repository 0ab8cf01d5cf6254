"""What the training loop asks of the thing that it trains."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from accelerate import Accelerator
from torch import Tensor, nn


@dataclass
class Batch:
    inputs: dict[str, Tensor]  # the model's keyword arguments
    counts: dict[str, int]  # for each loss term, how many targets this batch has
    tokens: int  # padding not counted

    def on(self, device: Any) -> dict[str, Tensor]:
        return {name: tensor.to(device, non_blocking=True) for name, tensor in self.inputs.items()}


class Job(Protocol):
    """A model and its data. `model(**batch.inputs)` returns the *sum* of each loss term."""

    model: Any  # with an `encoder` from transformers
    identity: dict[str, Any]  # what a resumed run must share: settings, and "#name" digests
    lengths: np.ndarray  # the tokens in each training example

    def batch(self, epoch: int, indices: np.ndarray) -> Batch:
        """These training examples. Any randomness depends only on seed, epoch and index."""

    def loss(self, sums: Mapping[str, Tensor], counts: Mapping[str, float]) -> Tensor:
        """Weigh one batch's sums by the counts of the whole update. Linear in the sums."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """AdamW's groups, each with its peak rate.

        A group may have a "delay" (a share of the run to wait), "warm_up" False, and a name under
        "clip_with": gradients are clipped together with those of the same name.
        """

    def evaluate(self, accelerator: Accelerator) -> dict[str, float]:
        """Dev figures. Called on every process, in eval mode and without gradients."""

    def save(self, folder: Path, checkpoint: bool = False) -> None:
        """Write the model as a run's folder. A checkpoint adds all else that `restore` needs."""

    def restore(self, folder: Path) -> None:
        """Read back a checkpoint that `save` wrote."""


def decay_groups(
    parameters: Iterable[nn.Parameter], rate: float, weight_decay: float
) -> list[dict[str, Any]]:
    """Two groups: matrices decay; biases and LayerNorm, which are vectors, do not."""
    everything = list(parameters)
    return [
        {"params": [p for p in everything if p.ndim > 1], "lr": rate, "weight_decay": weight_decay},
        {"params": [p for p in everything if p.ndim <= 1], "lr": rate, "weight_decay": 0.0},
    ]
