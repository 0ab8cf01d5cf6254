"""Choose the weights that a run ends with: the best ones on validation data, or an average.

Strong updates teach a model new text quickly, but they also damage what it knew. Moving only a part
of the way from the starting weights keeps most of the gain and little of the damage (Wortsman et
al., 2022).
"""

import re
from collections.abc import Callable
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn

from spanbert_lite.models.folder import save_tensors
from spanbert_lite.storage import read_json, write_json

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)  # of the way from the starting weights to the trained ones
TIE = 0.05  # in nats. Among the losses this close to the lowest, the longest move wins
FULL_GAIN = 1.0  # the fall in validation loss, in nats, that justifies going the whole way

Weights = dict[str, Tensor]


def copy_of(model: nn.Module) -> Weights:
    return {key: tensor.to("cpu", copy=True) for key, tensor in model.state_dict().items()}


class BestWeights:
    """Remembers the weights of the best evaluation so far, also across a stop and a resume.

    `best_of` is max for a score, and min for a loss. At a tie the later weights win. If the model
    is already useful before training, its starting weights compete too.
    """

    def __init__(
        self, model: nn.Module, best_of: Callable[[list[float]], float], start_competes: bool
    ):
        self.model, self.best_of, self.start_competes = model, best_of, start_competes
        self.scores: list[float] = []  # one for each evaluation. The first is before training
        self.weights = copy_of(model) if start_competes else {}

    @property
    def index(self) -> int:
        """Which evaluation was the best."""
        best = self.best_of(self.scores if self.start_competes else self.scores[1:])
        # NaN is not equal to itself, so it can only be found with `is`.
        return max(k for k, score in enumerate(self.scores) if score is best or score == best)

    def note(self, score: float) -> None:
        self.scores.append(score)
        if len(self.scores) > 1 and self.index == len(self.scores) - 1:
            self.weights = copy_of(self.model)

    def save(self, checkpoint: Path) -> None:
        write_json(checkpoint / "dev_scores.json", self.scores)
        # In the file, the keys of a model's `hf_model` begin with "stock".
        save_tensors(_renamed(self.weights, "hf_model", "stock"), checkpoint / "best.safetensors")

    def restore(self, checkpoint: Path) -> None:
        self.scores = read_json(checkpoint / "dev_scores.json")
        if len(self.scores) > 1 and self.index > 0:
            stored = _renamed(load_file(checkpoint / "best.safetensors"), "stock", "hf_model")
            self.weights = {key: tensor.clone() for key, tensor in stored.items()}


def _renamed(weights: Weights, old: str, new: str) -> Weights:
    return {re.sub(rf"^{old}\.", f"{new}.", key): tensor for key, tensor in weights.items()}


def move_between(model: nn.Module, start: Weights, trained: Weights, share: float) -> None:
    """Put the model `share` of the way from `start` to `trained`. Other weights stay trained."""
    averaged = {key: first.lerp(trained[key], share) for key, first in start.items()}
    model.load_state_dict(trained | averaged)


def chosen_share(losses: dict[float, float]) -> float:
    """The share with the lowest validation loss, but no more than the gain in that loss justifies.

    The validation text shows what was learned, but not what was forgotten. When the gain is small,
    the model knew such text already, and a long move would cost more elsewhere than it wins here.
    """
    lowest = min(losses.values())
    best = max(share for share, loss in losses.items() if loss <= lowest + TIE)
    gain = losses[0.0] - lowest
    return min(best, round(gain / FULL_GAIN, 2))


def average_with_start(
    model: nn.Module, start: Weights, validation_loss: Callable[[], float]
) -> float:
    """Move the model back towards `start`, and return the share of its training that is kept."""
    trained = copy_of(model)
    losses = {}
    for share in SHARES:
        move_between(model, start, trained, share)
        losses[share] = validation_loss()
    share = chosen_share(losses)
    move_between(model, start, trained, share)
    return share
