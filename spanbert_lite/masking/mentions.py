"""Mention reference masking (CorefBERT, §3.1): hide one occurrence of a noun that is repeated."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spanbert_lite.masking.spans import mask_budget
from spanbert_lite.text.spans import TokenSpan
from spanbert_lite.text.tags import BEGIN, INSIDE


class Mention(NamedTuple):
    span: TokenSpan  # the occurrence that is hidden
    referents: list[TokenSpan]  # the other occurrences, from which it can be copied

    def moved(self, by: int) -> "Mention":
        span, *referents = ((s + by, e + by) for s, e in (self.span, *self.referents))
        return Mention(span, referents)


def noun_groups(tokens: Sequence[str], tags: np.ndarray) -> list[list[TokenSpan]]:
    """Group a block's tagged nouns by their lower-cased text. A group may have only one noun."""
    groups: dict[str, list[TokenSpan]] = defaultdict(list)
    for s, stop in pairwise([*np.flatnonzero(tags != INSIDE).tolist(), len(tags)]):
        if tags[s] == BEGIN:
            groups["".join(tokens[s:stop]).strip().lower()].append((s, stop - 1))
    return list(groups.values())


def sample_mentions(
    groups: Sequence[Sequence[TokenSpan]], budget: int, rng: np.random.Generator
) -> list[Mention]:
    """Visit the repeated nouns in random order, and hide one occurrence of each that fits."""
    repeated = [group for group in groups if len(group) > 1]
    mentions = []
    for index in rng.permutation(len(repeated)).tolist():
        referents = list(repeated[index])
        s, e = referents.pop(rng.integers(len(referents)))
        if e - s < budget:
            mentions.append(Mention((s, e), referents))
            budget -= e - s + 1
    return sorted(mentions)


def sample_around(
    mentions: Sequence[Mention], n: int, sample: Callable[[np.ndarray], list[TokenSpan]]
) -> list[TokenSpan]:
    """Choose spans that touch no mention and no referent, so that copying stays possible.

    `sample(free)` sees those of the n positions that are free, as if they were next to each other.
    A span that it draws across a gap is cut in two.
    """
    is_free = np.ones(n, bool)
    for mention in mentions:
        for s, e in (mention.span, *mention.referents):
            is_free[s : e + 1] = False
    free = np.flatnonzero(is_free)
    spans = []
    for s, e in sample(free) if len(free) else []:
        cuts = [s, *(s + 1 + np.flatnonzero(np.diff(free[s : e + 1]) > 1)).tolist(), e + 1]
        spans += [(int(free[a]), int(free[stop - 1])) for a, stop in pairwise(cuts)]
    return spans


def sample_with_mentions(
    groups: Sequence[Sequence[TokenSpan]],
    n: int,
    rate: float,
    mention_share: float,
    sample: Callable[[np.ndarray, float], list[TokenSpan]],
    rng: np.random.Generator,
) -> tuple[list[TokenSpan], list[Mention]]:
    """Hide mentions first, and spend the rest of the budget with `sample(positions, rate)`."""
    budget = mask_budget(n, rate)
    mentions = sample_mentions(groups, max(1, round(mention_share * budget)), rng)
    spans = [mention.span for mention in mentions]
    budget -= sum(e - s + 1 for s, e in spans)
    spans += sample_around(mentions, n, lambda free: sample(free, min(1, budget / len(free))))
    return sorted(spans), mentions


def copy_targets(rows: Sequence[Sequence[Mention]], T: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mentions (B, N, 2), padded with -1, and where they may copy from (B, N, 2, T).

    The axis of 2 is a noun's first and last token. Each copies from the same end of a referent.
    """
    N = max(1, *map(len, rows))
    positions, referents = np.full((len(rows), N, 2), -1), np.zeros((len(rows), N, 2, T), bool)
    for b, mentions in enumerate(rows):
        for k, mention in enumerate(mentions):
            positions[b, k] = mention.span
            for s, e in mention.referents:
                referents[b, k, 0, s] = referents[b, k, 1, e] = True
    return positions, referents
