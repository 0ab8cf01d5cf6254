"""What the training loop asks of the thing that it trains."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from spanbert_lite.text.tokenizer import pad_rows


@dataclass
class Batch:
    inputs: dict[str, Tensor]  # the model's keyword arguments
    counts: dict[str, int]  # for each loss term, how many targets this batch has
    tokens: int  # padding not counted

    def on(self, device: Any) -> dict[str, Tensor]:
        """Only CUDA copies in the background. On MPS that can read memory which is freed."""
        is_cuda = torch.device(device).type == "cuda"
        return {name: t.to(device, non_blocking=is_cuda) for name, t in self.inputs.items()}


def padded_batch(
    rows: Sequence[Mapping[str, np.ndarray]],
    counts: Sequence[Mapping[str, int]],
    pad_id: int,
    length: int,
    per_token: Sequence[str] = ("input_ids",),
) -> Batch:
    """Pad each input on the right: ids with [PAD], and all else with 0."""
    inputs = {}
    for name in rows[0]:
        value, least = pad_id * (name == "input_ids"), length * (name in per_token)
        inputs[name] = torch.from_numpy(pad_rows([row[name] for row in rows], value, least))
    inputs["attention_mask"] = (inputs["input_ids"] != pad_id).long()
    totals = {name: sum(own[name] for own in counts) for name in counts[0]}
    return Batch(inputs, totals, tokens=int(inputs["attention_mask"].sum()))


def sum_of_means(sums: Mapping[str, Tensor], counts: Mapping[str, float]) -> Tensor:
    return torch.stack([sums[name] / max(count, 1) for name, count in counts.items()]).sum()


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
