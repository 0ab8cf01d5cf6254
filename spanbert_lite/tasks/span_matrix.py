"""What the tasks share when their head is the span matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.formats.labels import read_descriptions
from spanbert_lite.formats.records import is_file
from spanbert_lite.pmr.model import PmrModel, target_counts
from spanbert_lite.report import InputError, say, warn
from spanbert_lite.tasks.base import Feature, TrainableTask
from spanbert_lite.tasks.settings import ANSWER_LENGTH
from spanbert_lite.text.spans import CharSpan
from spanbert_lite.text.words import WordStarts


@dataclass(frozen=True)
class Rationale:
    """The span that best answers the winning query: `text` is [start, end) of what was passed."""

    text: str
    start: int
    end: int
    in_pair: bool = False  # it lies in the second of two texts


def judged(outputs: Sequence[Any], queries: int) -> tuple[np.ndarray, int]:
    """Each query's cell (0, 0), averaged over the windows; and the winner's best feature."""
    cells = np.array([relevance for _, relevance in outputs]).reshape(-1, queries)
    logits = cells.mean(0)  # (queries,)
    winner = int(logits.argmax())
    return logits, int(cells[:, winner].argmax()) * queries + winner


class MatrixTask(TrainableTask):
    model: Any
    is_part = False  # of `multi`, whose tasks share one file of descriptions

    @property
    def _loss(self) -> Any:
        return getattr(self.settings, "matrix_loss", "softmax")  # it is only for spans

    def load_model(self, folder: Path) -> None:
        self.model = PmrModel(folder, self._loss, self.longest_answer)

    @property
    def longest_answer(self) -> int:
        """A task that predicts no spans has no such setting. This then limits its rationales."""
        length = getattr(self.settings, "max_answer_length", self.learned.get("longest_rationale"))
        return length or ANSWER_LENGTH

    def choose_lengths(self, examples: Sequence[Any], earlier: Mapping[str, Any]) -> None:
        super().choose_lengths(examples, earlier)
        self.model.width = self.longest_answer

    def feature(self, row: dict[str, np.ndarray], notes: Any) -> Feature:
        return Feature(row, target_counts(row, self._loss), notes)

    @cached_property
    def _word_starts(self) -> WordStarts:
        return WordStarts(self.hf_tokenizer)

    def widened(self, ids: np.ndarray, offsets: Sequence[CharSpan]) -> list[CharSpan]:
        """For each piece, the characters of its whole word."""
        edges = np.flatnonzero([*self._word_starts(ids), True]).tolist()
        words = pairwise(edges)
        return [(offsets[a][0], offsets[b - 1][1]) for a, b in words for _ in range(a, b)]

    def rationale(
        self, band: np.ndarray, parts: Sequence[tuple[int, np.ndarray, Sequence[CharSpan], str]]
    ) -> Rationale | None:
        """The best cell within one text. A part is its position, ids, offsets and text."""
        found = []
        for number, (first, ids, offsets, text) in enumerate(parts):
            own = band[first : first + len(ids)].copy()  # (n, width)
            own[np.add.outer(*map(np.arange, own.shape)) >= len(ids)] = -np.inf
            if own.size:
                s, k = divmod(int(own.argmax()), own.shape[1])
                words = self.widened(ids, offsets)
                a, b = words[s][0], words[s + k][1]
                a += len(text[a:b]) - len(text[a:b].lstrip())
                found.append((own[s, k], Rationale(text[a:b], a, b, in_pair=number > 0)))
        return max(found, key=lambda pair: pair[0])[1] if found else None


class DescribedTask(MatrixTask):
    """It asks one query for each label. `learned["descriptions"]` has their wording."""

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
        source, labels = self.settings.labels, self.learned["labels"]
        earlier = {k: v for k, v in self.earlier.get("descriptions", {}).items() if k in labels}
        described = earlier | (dict(in_the_data) if source is None else read_descriptions(source))
        path = source if is_file(source) else None
        if source is not None and (bare := [name for name in labels if name not in described]):
            known = ", ".join(described)
            raise InputError(f"The label {bare[0]!r} has no description. These do: {known}.", path)
        if not any(described.values()):
            say("Each label's query is its bare name. To describe them, add --labels FILE.")
        if (unused := described.keys() - {*labels}) and not self.is_part:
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

    def report_long_queries(self) -> None:
        queries = zip(self._whole_queries(), self.learned["labels"], strict=True)
        long = [
            f"the query for {label!r}" for ids, label in queries if len(ids) > self.longest_query
        ]
        self.report_cut(long, "max_query_length")
