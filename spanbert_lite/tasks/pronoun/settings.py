"""The settings of `spanbert-lite finetune pronoun`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.tasks.settings import AS_PUBLISHED, FinetuneSettings


@dataclass(kw_only=True)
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
    """The paper's settings, as defaults for the other flags."""
    head: Literal["mlm"] = "mlm"
    """mlm puts each candidate in the pronoun's place, and asks how likely it is there."""
    candidate_score: Literal["mean", "sum"] = "mean"
    """How the log-probabilities of a candidate's pieces are joined. sum favours short names."""
    hinge_weight: float = 10
    """The paper's alpha: the weight of a wrong candidate that comes too close to the right one."""
    hinge_margin: float = 0.2
    """The paper's beta: how far the right candidate should lead."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_zero_or_more("hinge_weight", "hinge_margin")
