"""The settings of `spanbert-lite finetune relation`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.tasks.settings import CLS_PRESETS, FinetuneSettings

FeatureMode = Literal["ner", "text", "text_ner", "ner_text"]


@dataclass(kw_only=True)
class RelationSettings(FinetuneSettings):
    """Fine-tune an encoder to name the relation between two entities of a sentence."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = CLS_PRESETS

    preset: Literal["spanbert"] | None = None
    """The paper's settings, as defaults for the other flags."""
    head: Literal["cls"] = "cls"
    """cls reads the label from the first token's state."""
    feature_mode: FeatureMode | None = None
    """How the entities are shown. None is ner if they have types, otherwise text."""
    negative_label: str | None = None
    """The label that means no relation. None looks for no_relation, Other, NA and the like."""
    word_embeddings: Literal["fixed", "trained"] = "trained"
    """The markers are new words, so by default the embeddings are trained."""
