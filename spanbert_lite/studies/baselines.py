"""Trivial systems, for a trained model to be measured against. Each task's `baseline` uses one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, permutations
from typing import Any

import numpy as np

from spanbert_lite.formats import bio
from spanbert_lite.tasks.choice.data import Choice
from spanbert_lite.tasks.coref.data import Mention
from spanbert_lite.tasks.doc_relation.data import Article, Triple
from spanbert_lite.tasks.ner.data import Sentence
from spanbert_lite.tasks.pronoun.data import Pronoun, occurrences
from spanbert_lite.text.words import words_of


def commonest_label(examples: Iterable[Any]) -> str:
    return Counter(str(example.label) for example in examples).most_common(1)[0][0]


def commonest_rule(noun: str, train: Sequence[Any]) -> str:
    """With no training examples the scored ones are counted, and the rule's name says so."""
    return f"the most common {noun} in {'training' if train else 'this file'}"


def most_shared_words(example: Choice) -> int:
    """The index of the option that shares the most words with the passage."""

    def words(text: str) -> set[str]:
        return {text[a:b].lower() for a, b in words_of(text) if text[a].isalnum()}

    passage = words(example.context)
    shared = [passage & words(option) for option in example.options]
    return int(np.argmax([len(words) for words in shared]))


def nearest_candidate(example: Pronoun) -> int:
    """The index of the candidate that was named last before the pronoun."""
    before = example.text[: example.span[0]]
    ends = [max(occurrences(before, name), default=(0, -1))[1] for name in example.candidates]
    return int(np.argmax(ends))


def capitalised_runs(words: Sequence[str]) -> list[Mention]:
    """The first and last word of each run of capitalised words."""
    runs = groupby(range(len(words)), key=lambda index: words[index][:1].isupper())
    capitalised = [list(run) for is_capitalised, run in runs if is_capitalised]
    return [(run[0], run[-1]) for run in capitalised]


def link_equal_text(words: Sequence[str], mentions: Iterable[Mention]) -> list[list[Mention]]:
    """Cluster the mentions that are spelled alike, whatever their case. It leaves no singletons."""
    clusters = defaultdict(list)
    for s, e in mentions:
        clusters[" ".join(words[s : e + 1]).lower()].append((s, e))
    return [cluster for cluster in clusters.values() if len(cluster) > 1]


def commonest_name(context: str) -> str:
    """The run of capitalised words that occurs most, not counting those that open a sentence."""
    names = Counter(re.findall(r"(?<=[a-z,] )[A-Z]\w+(?: [A-Z]\w+)*", context))
    return max(names, key=names.__getitem__, default="")


def facts_by_type(train: Sequence[Article], test: Sequence[Article]) -> list[set[Triple]]:
    """Guess from the entities' types, and whether each is the document's first, without reading.

    It takes the rules that were most often right in training, as many as give the best F1 there.
    """

    def kinds(article: Article) -> dict[tuple[int, int], tuple[object, ...]]:
        entities = list(enumerate(article.entities))
        return {
            (h, t): (a.type, b.type, h == 0, t == 0) for (h, a), (t, b) in permutations(entities, 2)
        }

    pairs, right = Counter[tuple[object, ...]](), Counter[tuple[tuple[object, ...], str]]()
    for article in train:
        pairs.update((kind := kinds(article)).values())
        right.update((kind[h, t], r) for h, t, r in article.label or () if h != t)
    rules = sorted(right, key=lambda rule: -right[rule] / pairs[rule[0]])
    hits, guesses = np.cumsum([(right[rule], pairs[rule[0]]) for rule in rules], axis=0).T
    chosen = defaultdict(list)
    for key, relation in rules[: 1 + np.argmax(hits / (guesses + right.total()))]:
        chosen[key].append(relation)
    return [{(*pair, r) for pair, key in kinds(a).items() for r in chosen[key]} for a in test]


def known_entities(train: Sequence[Sentence], test: Sequence[Sentence]) -> list[list[bio.Mention]]:
    """Mark every run of words that was an entity in training, with the type it most often had."""
    seen: dict[str, Counter[str]] = {}
    for sentence in train:
        for start, end, kind in sentence.label or ():
            seen.setdefault(sentence.text[start:end], Counter())[kind] += 1
    return [
        [
            (start, end, seen[sentence.text[start:end]].most_common(1)[0][0])
            for k, (start, _) in enumerate(sentence.words)
            for _, end in sentence.words[k : k + 20]
            if sentence.text[start:end] in seen
        ]
        for sentence in test
    ]
