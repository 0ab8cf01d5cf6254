"""What the tasks share when their head is PMR's span matrix.

The model reads a query and a context. For each input it gives a *band*, in which band[s, k] is the
logit of the span of tokens s to s + k, and the *relevance*, which is the logit in cell (0, 0).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spanbert_lite.formats.labels import read_descriptions
from spanbert_lite.formats.records import is_file
from spanbert_lite.pmr.model import PmrModel, target_counts
from spanbert_lite.report import InputError, say, warn
from spanbert_lite.tasks.base import Feature, Task
from spanbert_lite.text.spans import CharSpan
from spanbert_lite.text.words import WordStarts


@dataclass(frozen=True)
class Rationale:
    """The span that best answers the winning query. It is the input text[start:end]."""

    text: str
    start: int
    end: int
    in_pair: bool = False  # it lies in the second of two texts


class ContextPart(NamedTuple):
    """The tokens of one text in an input. A rationale lies within one such part."""

    position: int  # of its first token, counted from the start of the context
    ids: np.ndarray
    offsets: Sequence[CharSpan]
    text: str


class MatrixTask(Task):
    in_multi = False  # the tasks of a `multi` run share one file of descriptions

    @property
    def _loss(self) -> Any:
        return getattr(self.settings, "matrix_loss", "softmax")  # only span tasks have this setting

    def load_model(self, folder: Path) -> None:
        self.model = PmrModel(folder, self._loss, self.longest_answer)

    def choose_lengths(self, examples: Sequence[Any], earlier: Mapping[str, Any]) -> None:
        super().choose_lengths(examples, earlier)
        self.model.width = self.longest_answer

    def feature(self, row: dict[str, np.ndarray], notes: Any, is_cut: bool = False) -> Feature:
        return Feature(row, target_counts(row, self._loss), notes, is_cut)

    @cached_property
    def _word_starts(self) -> WordStarts:
        return WordStarts(self.hf_tokenizer)

    def word_offsets(self, ids: np.ndarray, offsets: Sequence[CharSpan]) -> list[CharSpan]:
        """For each token, the characters of the whole word that it belongs to."""
        boundaries = np.flatnonzero([*self._word_starts(ids), True]).tolist()
        words = []
        for start, end in pairwise(boundaries):
            words += [(offsets[start][0], offsets[end - 1][1])] * (end - start)
        return words

    def compare_queries(
        self, features: list[Feature], outputs: list[Any], queries: int
    ) -> tuple[np.ndarray, Rationale | None]:
        """Return each query's relevance, averaged over the windows, and the winner's rationale.

        There is a feature for each window and query. Its notes are its `ContextPart`s.
        """
        relevance = np.array([cell for _, cell in outputs]).reshape(-1, queries)
        logits = relevance.mean(0)  # (queries,)
        winner = int(logits.argmax())
        best = int(relevance[:, winner].argmax()) * queries + winner  # in its best window
        band, _ = outputs[best]
        context_start = features[best].inputs["context"][0]
        return logits, self._rationale(band[context_start:], features[best].notes)

    def _rationale(self, band: np.ndarray, parts: Sequence[ContextPart]) -> Rationale | None:
        candidates = []
        for number, (position, ids, offsets, text) in enumerate(parts):
            logits = band[position : position + len(ids)].copy()  # (tokens, width)
            if not logits.size:
                continue
            last_token = np.arange(len(logits))[:, None] + np.arange(logits.shape[1])
            logits[last_token >= len(ids)] = -np.inf  # these spans run past the end of the part
            s, k = divmod(int(logits.argmax()), logits.shape[1])
            words = self.word_offsets(ids, offsets)
            end = words[s + k][1]
            span_text = text[words[s][0] : end].lstrip()
            rationale = Rationale(span_text, end - len(span_text), end, in_pair=number > 0)
            candidates.append((logits[s, k], rationale))
        return max(candidates, key=lambda pair: pair[0])[1] if candidates else None


class DescribedTask(MatrixTask):
    """A task that asks one query for each label, worded as in `learned["descriptions"]`."""

    QUERY = "{label}. {description}"

    def describe(self, source: Any) -> None:
        """From now on, look for these labels and no others."""
        described = read_descriptions(source)
        others = {*self.learned.get("other_tasks_labels", ())} & described.keys()
        if others and others != described.keys():
            say(f"Left out, as labels of this run's other tasks: {', '.join(sorted(others))}.")
            described = {name: about for name, about in described.items() if name not in others}
        self.learned |= {"labels": list(described), "descriptions": described}
        self.report_long_queries()

    def learn_descriptions(self, in_the_data: Mapping[str, str]) -> None:
        """Take the wording from --labels, or else from the data, or else from an earlier run."""
        source, labels = self.settings.labels, self.learned["labels"]
        earlier = {k: v for k, v in self.earlier.get("descriptions", {}).items() if k in labels}
        described = earlier | (dict(in_the_data) if source is None else read_descriptions(source))
        path = source if is_file(source) else None
        missing = [name for name in labels if name not in described]
        if source is not None and missing:
            problem = f"The label {missing[0]!r} has no description."
            raise InputError(f"{problem} These have one: {', '.join(described)}.", path)
        if not any(described.values()):
            say("Each label's query is only its name. To describe them, add --labels FILE.")
        if (unused := described.keys() - {*labels}) and not self.in_multi:
            names = ", ".join(map(repr, sorted(unused)))
            warn(f"labels that no training example has are left out: {names}.", path)
        self.learned["descriptions"] = {name: described.get(name, "") for name in labels}

    def _whole_queries(self) -> list[np.ndarray]:
        if not self.learned.get("descriptions"):
            raise InputError(
                "This model has no labels for this task. Describe them with --labels FILE, or in "
                'Python with labels={"name": "description"}.'
            )
        described = self.learned["descriptions"].items()
        return self.tokenizer.ids(
            [self.QUERY.format(label=n, description=d).strip() for n, d in described]
        )

    def queries(self) -> list[np.ndarray]:
        return [ids[: self.longest_query] for ids in self._whole_queries()]

    def check_examples(self, examples: Sequence[Any]) -> None:
        self.report_long_queries()
        super().check_examples(examples)

    def report_long_queries(self) -> None:
        queries = zip(self._whole_queries(), self.learned["labels"], strict=True)
        long = [
            f"the query for {label!r}" for ids, label in queries if len(ids) > self.longest_query
        ]
        self.report_cut(long, is_query=True)
