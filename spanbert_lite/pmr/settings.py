"""How links become examples. `pretrain --objective pmr` and `anchors` share these settings."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from spanbert_lite.report import InputError
from spanbert_lite.training.settings import flag

Queries = Literal["auto", "hinted", "definition", "closest"]
# For a run with no preset. The fields below have the paper's values. docs/pmr.md has the reasons.
DEFAULT_EXAMPLES: dict[str, Any] = {"queries": "auto", "negatives": 0.1, "context_sentences": 1}


@dataclass(kw_only=True)
class AnchorSettings:
    definitions: list[Path] = field(default_factory=list)
    """For pmr, more pages, which define the targets of links and give no contexts."""
    min_anchors: int = 1
    """For pmr, the fewest links to an entity for it to be used. The paper's is 10."""
    anchors_per_entity: int = 10
    """For pmr, the most links to one entity that become examples."""
    negatives: float = 1
    """For pmr, contexts without the answer, for each with it."""
    queries: Queries = "definition"
    """For pmr, how to ask for a link. auto is hinted below a million links, or else definition."""
    context_sentences: int = 2
    """For pmr, the sentences on each side of a link's own."""
    min_page_length: int = 0
    """For pmr, pages of the corpus with no more characters are dropped. The paper's is 500."""

    def anchor_options(self) -> dict[str, Any]:
        """All but the files."""
        options = {f.name: getattr(self, f.name) for f in fields(AnchorSettings)[1:]}
        for name, value in options.items():
            if name != "queries" and value < (least := int("anchors" in name)):
                raise InputError(f"{flag(name)} must be {least} or more, not {value}.")
        return options | {"negatives": float(self.negatives)}
