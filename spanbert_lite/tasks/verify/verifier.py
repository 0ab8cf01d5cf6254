"""What `sl.load` returns for a model that checks claims."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from spanbert_lite.display.html import table
from spanbert_lite.report import InputError
from spanbert_lite.tasks.arguments import one_string
from spanbert_lite.tasks.cls import Label
from spanbert_lite.tasks.inference import infer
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


class Verifier:
    def __init__(self, task: Any, batch_size: int):
        self.task, self.batch_size, self.labels = task, batch_size, task.labels

    def __call__(self, claim: str, evidence: str | Sequence[str | tuple[str, str]]) -> Verdict:
        """Each piece of evidence is a sentence, or a page's title and a sentence."""
        return self.many([(claim, evidence)])[0]

    def many(self, calls: Sequence[Any]) -> list[Verdict]:
        """In batches. Each item is a tuple of the arguments of one call."""
        claims = [
            c if isinstance(c, Claim) else _claim(c, f"Input {k}") for k, c in enumerate(calls)
        ]
        self.task.report(claims)
        return infer(self.task, claims, self.batch_size).predictions


def _claim(call: Any, place: str) -> Claim:
    if not (isinstance(call, tuple | list) and len(call) == 2):
        raise InputError(f"{place} is not (claim, evidence).")
    text, given = one_string("claim", call[0]).strip(), call[1]
    if not text:
        raise InputError(f"{place}: the claim is empty.")
    evidence = []
    for k, item in enumerate(given if isinstance(given, tuple | list) else [given]):
        title, sentence = item if isinstance(item, tuple | list) and len(item) == 2 else ("", item)
        if not one_string("evidence sentence", sentence).strip():
            raise InputError(f"{place}: evidence sentence {k} is empty. Leave it out.")
        evidence.append(Evidence(one_string("title", title), k, sentence))
    return Claim(place, text, tuple(evidence), place=place)
