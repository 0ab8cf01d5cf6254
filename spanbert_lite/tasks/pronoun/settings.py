"""The settings of `spanbert-lite finetune pronoun`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat

from spanbert_lite.tasks.settings import AS_PUBLISHED, FinetuneSettings


@dataclass(frozen=True, kw_only=True)
class PronounSettings(FinetuneSettings):
    """Fine-tune a masked language model to say which candidate a pronoun refers to."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "corefbert": {
            "max_seq_length": 128,
            "epochs": 10,
            "batch_size": 64,
            "learning_rate": 3e-5,
            **AS_PUBLISHED,
        }
    }

    preset: Literal["corefbert"] | None = None
    """Use the paper's settings as the defaults of the other flags."""
    head: Literal["mlm"] = "mlm"
    """mlm puts each candidate in the pronoun's place, and asks how likely it is there."""
    candidate_score: Literal["mean", "sum"] = "mean"
    """How to combine the log-probabilities of a name's tokens. sum favours short names."""
    hinge_weight: NonNegativeFloat = 10
    """The paper's alpha: the weight of a wrong candidate that comes too close to the right one."""
    hinge_margin: NonNegativeFloat = 0.2
    """The paper's beta: how far the right candidate should lead."""
