"""`--keep average`: end a pre-training run with an average of its best and starting weights.

Strong updates teach a model new text quickly, but they also damage what it knew. Moving only a part
of the way from the starting weights keeps most of the gain and little of the damage (Wortsman et
al., 2022).
"""

from collections.abc import Callable

from torch import Tensor

from spanbert_lite.pretraining.model import SpanBertForPreTraining
from spanbert_lite.training.best import copy_of, move_between

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)  # of the way from the starting weights to the trained ones
TIE = 0.05  # in nats. Among losses this close to the lowest, the longest move wins
FULL_GAIN = 1.0  # the fall in validation MLM loss, in nats, that justifies going the whole way

Weights = dict[str, Tensor]


def starting_weights(model: SpanBertForPreTraining) -> Weights:
    """A new head is left out, as there is nothing in it to keep."""
    new_heads = model.new_heads
    return {key: t for key, t in copy_of(model).items() if key.partition(".")[0] not in new_heads}


def chosen_share(losses: dict[float, float]) -> float:
    """The share with the lowest validation loss, but no more than that loss's gain justifies.

    The validation text shows what was learned, but not what was forgotten. When the gain is small,
    the model knew such text already, and a long move would cost more elsewhere than it wins here.
    """
    lowest = min(losses.values())
    best = max(share for share, loss in losses.items() if loss <= lowest + TIE)
    gain = losses[0.0] - lowest
    return min(best, round(gain / FULL_GAIN, 2))


def average_with_start(
    model: SpanBertForPreTraining, start: Weights, validation_loss: Callable[[], float]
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
