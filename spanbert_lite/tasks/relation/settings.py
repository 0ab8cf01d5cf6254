"""The settings of `spanbert-lite finetune relation`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from spanbert_lite.tasks.settings import CLS_PRESETS, FinetuneSettings

FeatureMode = Literal["ner", "text", "text_ner", "ner_text"]


@dataclass(frozen=True, kw_only=True)
class RelationSettings(FinetuneSettings):
    """Fine-tune an encoder to name the relation between two entities of a sentence."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = CLS_PRESETS

    preset: Literal["spanbert"] | None = None
    """Use the paper's settings as the defaults of the other flags."""
    head: Literal["cls"] = "cls"
    """cls classifies the hidden state of [CLS]."""
    feature_mode: FeatureMode | None = None
    """How the encoder sees each entity: as its type (ner), as its text, or as both. Default: ner if
    the entities have types, and otherwise text."""
    negative_label: str | None = None
    """The label that means no relation. Default: no_relation, Other, NA or similar."""
    word_embeddings: Literal["fixed", "trained"] = "trained"
    """The markers are new words, so by default the embeddings are trained."""
