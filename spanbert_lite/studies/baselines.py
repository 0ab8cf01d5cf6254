"""Trivial systems, for a trained model to be measured against."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from spanbert_lite.formats.documents import Mention


def link_equal_text(words: Sequence[str], mentions: Iterable[Mention]) -> list[list[Mention]]:
    """Cluster the mentions that are spelled alike, whatever their case. It leaves no singletons."""
    clusters = defaultdict(list)
    for s, e in mentions:
        clusters[" ".join(words[s : e + 1]).lower()].append((s, e))
    return [cluster for cluster in clusters.values() if len(cluster) > 1]
