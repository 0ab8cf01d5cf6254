"""One label for a whole input, read from [CLS]. Relations and texts share this much."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForSequenceClassification

from spanbert_lite.display.html import table
from spanbert_lite.models.encoders import read_config, segment_inputs
from spanbert_lite.models.folder import read_manifest
from spanbert_lite.report import InputError, counted, warn
from spanbert_lite.tasks.base import Feature, Task
from spanbert_lite.tasks.models import HfTaskModel, is_named


@dataclass(frozen=True)
class Label:
    """The likeliest label and its probability. `scores` has every label's, best first."""

    label: str
    score: float
    scores: dict[str, float] = field(repr=False)

    def _repr_html_(self) -> str:
        rows = [[label, f"{score:.1%}"] for label, score in self.scores.items()]
        return table([["label", "probability"], *rows[:5]])


def ranked(labels: Sequence[str], logits: np.ndarray) -> tuple[str, float, dict[str, float]]:
    """The fields of a `Label`."""
    probabilities, scores = softmax(logits.astype(float)), dict[str, float]()
    for k in np.argsort(-logits, stable=True):
        scores.setdefault(labels[k], float(probabilities[k]))
    return *next(iter(scores.items())), scores


class ClsModel(HfTaskModel):
    """The head is the family's own in transformers. BERT's is a tanh pooler, then a linear layer.

    With a single label, its output is a quantity, and the loss is the squared error.
    """

    def __init__(self, folder: Path, labels: list[str], keep_head: bool):
        super().__init__()
        kind = "regression" if len(labels) == 1 else "single_label_classification"
        auto_class = AutoModelForSequenceClassification
        self.load_classifier(auto_class, folder, labels, keep_head, problem_type=kind)
        self.scale = (0.0, 1.0)  # a quantity is this mean, plus the output times this deviation

    @torch.no_grad()
    def rescale(self, mean: float, deviation: float) -> None:
        """Give the same quantities as before, under another `scale`."""
        old_mean, old_deviation = self.scale
        self.last_layer.weight.mul_(old_deviation / deviation)
        self.last_layer.bias.mul_(old_deviation / deviation).add_((old_mean - mean) / deviation)
        self.scale = mean, deviation

    def loss_sums(
        self,
        input_ids: Tensor,  # (B, T)
        attention_mask: Tensor,  # (B, T)
        target: Tensor,  # (B, 1): a label's index or a quantity; NaN if there is none
        token_type_ids: Tensor | None = None,
    ) -> dict[str, Any]:
        segments = segment_inputs(self.encoder, token_type_ids)
        logits = self.hf_model(input_ids, attention_mask=attention_mask, **segments).logits.float()
        known, y = ~target[:, 0].isnan(), target[:, 0].nan_to_num()
        if logits.shape[1] == 1:
            mean, deviation = self.scale
            losses = (logits[:, 0] - (y - mean) / deviation) ** 2
            logits = mean + deviation * logits
        else:
            losses = functional.cross_entropy(logits, y.long(), reduction="none")
        return {"label": torch.where(known, losses, 0).sum(), "outputs": (logits,)}


class ClsTask(Task):
    """`learned["labels"]` names the model's outputs, in order."""

    per_token: ClassVar[tuple[str, ...]] = ("input_ids", "token_type_ids")

    def load_model(self, folder: Path) -> None:
        config = read_config(folder)
        stored = [str(label).removeprefix("LABEL_") for _, label in sorted(config.id2label.items())]
        ours = self.learned.setdefault("labels", stored)
        if is_named(folder) and set(ours) <= set(stored):
            self.learned["labels"] = stored
        keep_head = not is_named(folder) or self.labels[: len(stored)] == stored
        self.model = ClsModel(folder, self.labels, keep_head)
        if "scale" in self.learned and self.model.had_head:
            self.model.scale = read_manifest(folder).get("learned", {}).get("scale", (0.0, 1.0))
            self.model.rescale(*self.learned["scale"])
        elif "scale" in self.learned:
            self.model.scale = self.learned["scale"]

    def finish(self) -> None:
        """The saved model gives quantities in their own units, in transformers too."""
        if self.learned.pop("scale", None):
            self.model.rescale(0.0, 1.0)

    def learn_labels(self, labels: list[str], train: Sequence[Any]) -> None:
        labels = self.with_earlier_labels(labels)
        if len(labels) < 2:
            raise InputError(
                f"{train[0].place} has the label {labels[0]!r}, like every training example. "
                "Learning needs two or more."
            )
        self.learned["labels"] = labels

    def labelled(self, inputs: dict[str, np.ndarray], label: str | None, cut: bool) -> Feature:
        target = np.nan
        if label is not None and len(self.labels) == 1:
            target = float(label)
        elif label in self.labels:
            target = self.labels.index(label)
        counts = {"label": int(not np.isnan(target))}
        return Feature(inputs | {"target": np.array([target], np.float32)}, counts, notes=cut)

    def is_cut(self, example: Any) -> bool:
        return self.features(example)[0].notes

    def check_inputs(self, examples: Sequence[Any]) -> None:
        self.report_cut([example.place for example in examples if self.is_cut(example)])
        if len(self.labels) > 1 and (
            unseen := [e for e in examples if e.label is not None and e.label not in self.labels]
        ):
            known = ", ".join(self.labels[:6]) + ", …" * (len(self.labels) > 6)
            warn(
                f"{unseen[0].place} has the label {unseen[0].label!r}, which the model does not "
                f"know ({counted(len(unseen), 'example')} in all, scored as mistakes). "
                f"Its labels are {known}."
            )

    def decode(self, example: Any, features: list[Feature], outputs: list[Any]) -> Label | float:
        logits = np.mean([output[0] for output in outputs], axis=0)  # over a long text's windows
        if len(logits) == 1:
            return float(logits[0])
        return Label(*ranked(self.labels, logits))
