"""What `sl.load` returns for a model that checks claims."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from spanbert_lite.display.html import table
from spanbert_lite.report import InputError
from spanbert_lite.tasks.arguments import one_string
from spanbert_lite.tasks.cls import Label
from spanbert_lite.tasks.inference import Predictor
from spanbert_lite.tasks.verify.data import Claim, Evidence


@dataclass(frozen=True)
class Verdict(Label):
    """The last three are KGAT's, with an entry for each sentence of `evidence`."""

    evidence: tuple[Evidence, ...] = field(default=(), repr=False)
    weights: list[float] | None = field(default=None, repr=False)  # π
    reads: list[list[float]] | None = field(default=None, repr=False)  # β
    evidence_scores: list[dict[str, float]] | None = field(default=None, repr=False)

    def ranked(self) -> list[tuple[str, int]]:
        """Each sentence's page and line, the weightiest first."""
        weights = self.weights or [0] * len(self.evidence)
        return [
            self.evidence[k][:2] for k in sorted(range(len(weights)), key=lambda k: -weights[k])
        ]

    def _repr_html_(self) -> str:
        rows = [
            [f"{w:.0%}", str(e.text)]
            for w, e in zip(self.weights or [], self.evidence, strict=False)
        ]
        return super()._repr_html_() + (table([["weight", "evidence"], *rows]) if rows else "")


class Verifier(Predictor):
    def __call__(self, claim: str, evidence: str | Sequence[str | tuple[str, str]]) -> Verdict:
        """Each piece of evidence is a sentence, or a page's title and a sentence."""
        return self.many([(claim, evidence)])[0]

    def example(self, place: str, claim: str, evidence: Any) -> Claim:
        text = one_string("claim", claim).strip()
        if not text:
            raise InputError(f"{place}: the claim is empty.")
        sentences = []
        for k, item in enumerate(evidence if isinstance(evidence, tuple | list) else [evidence]):
            has_title = isinstance(item, tuple | list) and len(item) == 2
            title, sentence = item if has_title else ("", item)
            if not one_string("evidence sentence", sentence).strip():
                raise InputError(f"{place}: evidence sentence {k} is empty. Leave it out.")
            sentences.append(Evidence(one_string("title", title), k, sentence))
        return Claim(place, text, tuple(sentences), place=place)
