"""`spanbert-lite score`: compare a prediction file with its gold file. It never loads torch."""

import inspect
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from spanbert_lite.tasks.classify.data import ColumnSettings
from spanbert_lite.tasks.registry import one_of, scorers


@dataclass(frozen=True)
class ScoreSettings(ColumnSettings):
    """Score a prediction file by the benchmark's official rules."""

    metric: "Positional[one_of(scorers())]"  # type: ignore[valid-type]
    """The benchmark whose rules apply. Use glue for classify, tacred for relation, squad for qa."""
    gold: Positional[Path]
    """The labelled file."""
    predictions: Positional[Path]
    """The prediction file, such as one that `predict` wrote."""
    negative_label: str | None = None
    """For tacred, the label that means no relation. Default: no_relation, Other or the like."""
    target: Literal["auto", "class", "number"] = "auto"
    """For glue, the kind of label. auto means a number if either file has a fraction."""
    drop_singletons: bool = False
    """For conll, leave clusters of one mention out of both files."""
    train_file: Path | None = None
    """For docred, the training documents. The score ign_f1 needs them."""


def score(settings: ScoreSettings) -> None:
    scorer = scorers()[settings.metric]
    _, _, *option_names = inspect.signature(scorer).parameters
    options = {name: value for name, value in vars(settings).items() if name in option_names}
    print(json.dumps(scorer(settings.gold, settings.predictions, **options)))
