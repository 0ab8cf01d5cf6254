"""Trivial baselines for the tasks and the lessons. A trained model should do better than these."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import permutations

import numpy as np

from spanbert_lite.tasks.coref.data import Mention
from spanbert_lite.tasks.doc_relation.data import DocRelationExample, Triple
from spanbert_lite.tasks.pronoun.data import PronounExample, occurrences

_PairKind = tuple[str, str, bool, bool]  # the two entities' types, and whether each is the first


def nearest_candidate(example: PronounExample) -> int:
    """The index of the candidate that was named last before the pronoun."""
    before = example.text[: example.span[0]]
    ends = [max(occurrences(before, name), default=(0, -1))[1] for name in example.candidates]
    return int(np.argmax(ends))


def link_equal_text(words: Sequence[str], mentions: Iterable[Mention]) -> list[list[Mention]]:
    """Cluster the mentions that have the same words, in any case. Singletons are left out."""
    clusters = defaultdict(list)
    for first, last in mentions:
        clusters[" ".join(words[first : last + 1]).lower()].append((first, last))
    return [cluster for cluster in clusters.values() if len(cluster) > 1]


def commonest_name(context: str) -> str:
    """The most common run of capitalised words, not counting those that begin a sentence."""
    names = Counter(re.findall(r"(?<=[a-z,] )[A-Z]\w+(?: [A-Z]\w+)*", context))
    return names.most_common(1)[0][0] if names else ""


def facts_by_type(
    train: Sequence[DocRelationExample], test: Sequence[DocRelationExample]
) -> list[set[Triple]]:
    """Guess facts from the entities' types, and from whether each is the document's first entity.

    A rule says that every pair of one kind has one relation. The rules are ranked by their
    precision in training, and as many are kept as give the best F1 there.
    """

    def pair_kinds(example: DocRelationExample) -> dict[tuple[int, int], _PairKind]:
        pairs = permutations(enumerate(example.entities), 2)
        return {(h, t): (head.type, tail.type, h == 0, t == 0) for (h, head), (t, tail) in pairs}

    pair_counts, fact_counts = Counter[_PairKind](), Counter[tuple[_PairKind, str]]()
    for example in train:
        kinds = pair_kinds(example)
        pair_counts.update(kinds.values())
        fact_counts.update((kinds[h, t], r) for h, t, r in example.label or () if h != t)
    rules = sorted(fact_counts, key=lambda rule: -fact_counts[rule] / pair_counts[rule[0]])
    correct = np.cumsum([fact_counts[rule] for rule in rules])
    guessed = np.cumsum([pair_counts[kind] for kind, _ in rules])
    f1 = 2 * correct / (guessed + fact_counts.total())
    relations = defaultdict(list)
    for kind, relation in rules[: 1 + np.argmax(f1)]:
        relations[kind].append(relation)
    return [
        {(h, t, r) for (h, t), kind in pair_kinds(example).items() for r in relations[kind]}
        for example in test
    ]
