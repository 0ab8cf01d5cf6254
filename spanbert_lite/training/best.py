"""The weights that did best on the dev set, kept through a stop and a resume."""

from collections.abc import Callable
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn

from spanbert_lite.storage import read_json, write_json
from spanbert_lite.training.checkpoints import save_tensors


def copy_of(model: nn.Module) -> dict[str, Tensor]:
    return {key: tensor.to("cpu", copy=True) for key, tensor in model.state_dict().items()}


def move_between(
    model: nn.Module, start: dict[str, Tensor], trained: dict[str, Tensor], share: float
) -> None:
    """Put the model `share` of the way from `start` to `trained`. Other weights stay trained."""
    averaged = {key: first.lerp(trained[key], share) for key, first in start.items()}
    model.load_state_dict(trained | averaged)


class BestWeights:
    """`best_of` is max for a score, and min for a loss. At a tie the later weights win.

    If the model is of use as it starts, its starting weights compete too.
    """

    def __init__(
        self, model: nn.Module, best_of: Callable[[list[float]], float], start_competes: bool
    ):
        self.model, self.best_of, self.start_competes = model, best_of, start_competes
        self.scores: list[float] = []  # at each evaluation. The first is before training
        self.weights = copy_of(model) if start_competes else {}

    @property
    def index(self) -> int:
        """Which evaluation was the best."""
        best = self.best_of(self.scores if self.start_competes else self.scores[1:])
        return max(k for k, score in enumerate(self.scores) if score is best or score == best)

    def note(self, score: float) -> None:
        self.scores.append(score)
        if len(self.scores) > 1 and self.index == len(self.scores) - 1:
            self.weights = copy_of(self.model)

    def save(self, checkpoint: Path) -> None:
        write_json(checkpoint / "dev_scores.json", self.scores)
        save_tensors(self.weights, checkpoint / "best.safetensors")

    def restore(self, checkpoint: Path) -> None:
        self.scores = read_json(checkpoint / "dev_scores.json")
        if len(self.scores) > 1 and self.index > 0:
            stored = load_file(checkpoint / "best.safetensors")
            self.weights = {key: tensor.clone() for key, tensor in stored.items()}
