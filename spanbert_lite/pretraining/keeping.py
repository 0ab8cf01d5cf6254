"""Which weights a pre-training run ends with: the best checkpoint's, or an average with the first.

Strong updates teach a model new text quickly, but they also damage what it knew. Moving only a part
of the way from the starting weights keeps most of the gain and little of the damage (Wortsman et
al., 2022).
"""

from collections.abc import Callable
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from spanbert_lite.pretraining.model import SpanBertForPreTraining
from spanbert_lite.storage import read_json, write_json
from spanbert_lite.training.checkpoints import save_tensors

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)  # of the way from the starting weights to the trained ones
FULL_GAIN = 1.0  # the fall in validation MLM loss, in nats, that justifies going the whole way

Weights = dict[str, Tensor]


def copy_of(model: SpanBertForPreTraining) -> Weights:
    return {key: tensor.to("cpu", copy=True) for key, tensor in model.state_dict().items()}


class BestWeights:
    """Remembers the weights with the lowest validation MLM loss, apart from the starting ones."""

    def __init__(self, model: SpanBertForPreTraining):
        self.model = model
        self.losses: list[float] = []  # at each evaluation. The first is before training
        self.weights: Weights = {}

    def note(self, loss: float) -> None:
        self.losses.append(loss)
        if len(self.losses) > 1 and loss <= min(self.losses[1:]):
            self.weights = copy_of(self.model)

    def save(self, checkpoint: Path) -> None:
        write_json(checkpoint / "dev_scores.json", self.losses)
        save_tensors(self.weights, checkpoint / "best.safetensors")

    def restore(self, checkpoint: Path) -> None:
        self.losses = read_json(checkpoint / "dev_scores.json")
        self.weights = {k: t.clone() for k, t in load_file(checkpoint / "best.safetensors").items()}


def starting_weights(model: SpanBertForPreTraining) -> Weights:
    """A new head is left out, as there is nothing in it to keep."""
    new_heads = model.new_heads
    return {key: t for key, t in copy_of(model).items() if key.partition(".")[0] not in new_heads}


def chosen_share(losses: dict[float, float]) -> float:
    """The share with the lowest validation loss, but no more than that loss's gain justifies.

    The validation text shows what was learned, but not what was forgotten. When the gain is small,
    the model knew such text already, and a long move would cost more elsewhere than it wins here.
    """
    best = min(losses, key=losses.__getitem__)
    gain = losses[0.0] - losses[best]
    return min(best, round(gain / FULL_GAIN, 2))


def average_with_start(
    model: SpanBertForPreTraining, start: Weights, validation_loss: Callable[[], float]
) -> float:
    """Move the model back towards `start`, and return the share of its training that is kept."""
    trained = copy_of(model)

    def move_to(share: float) -> None:
        averaged = {key: first.lerp(trained[key], share) for key, first in start.items()}
        model.load_state_dict(trained | averaged)

    losses = {}
    for share in SHARES:
        move_to(share)
        losses[share] = validation_loss()
    move_to(share := chosen_share(losses))
    return share
