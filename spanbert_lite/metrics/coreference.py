"""MUC, B-cubed and CEAF-e, as the CoNLL-2012 reference scorer (8.01) computes them.

Each gives recall as a numerator and a denominator. Swapping key and response gives precision.
"""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from spanbert_lite.metrics.labels import f1_of

Clusters = Sequence[Collection[Hashable]]  # of one document; no mention is in two


def overlaps(key: Clusters, response: Clusters) -> np.ndarray:
    """|K ∩ R| for each key cluster K and response cluster R."""
    home = {mention: r for r, cluster in enumerate(response) for mention in cluster}
    shared = np.zeros((len(key), len(response)))
    for k, cluster in enumerate(key):
        for mention in home.keys() & cluster:
            shared[k, home[mention]] += 1
    return shared


def muc(key: Clusters, response: Clusters) -> tuple[float, float]:
    """Links: a cluster of n needs n - 1, and each part of m that survives holds m - 1 of them."""
    found = (overlaps(key, response) - 1).clip(min=0).sum()
    return float(found), sum(len(cluster) - 1 for cluster in key)


def b_cubed(key: Clusters, response: Clusters) -> tuple[float, float]:
    """Mentions: each earns the share of its key cluster that is with it in the response."""
    sizes = np.array([len(cluster) for cluster in key])
    return float(((overlaps(key, response) ** 2).sum(1) / sizes).sum()), int(sizes.sum())


def ceaf_e(key: Clusters, response: Clusters) -> tuple[float, float]:
    """Entities: pair the clusters one to one, in the way that makes them most alike."""
    from scipy.optimize import linear_sum_assignment

    sizes = np.add.outer([len(cluster) for cluster in key], [len(cluster) for cluster in response])
    likeness = 2 * overlaps(key, response) / sizes
    return float(likeness[linear_sum_assignment(likeness, maximize=True)].sum()), len(key)


def without_singletons(clusters: Clusters) -> Clusters:
    return [cluster for cluster in clusters if len(cluster) > 1]


def score(keys: Sequence[Clusters], responses: Sequence[Clusters]) -> dict[str, float]:
    """Counts are summed over documents. `f1`, the CoNLL score, is the mean of the three F1s."""
    figures: dict[str, float] = {}
    for metric in (muc, b_cubed, ceaf_e):
        counts = [(*metric(k, r), *metric(r, k)) for k, r in zip(keys, responses, strict=True)]
        found, wanted, right, guessed = np.sum(counts, axis=0).tolist()
        recall, precision = 100 * found / (wanted or 1), 100 * right / (guessed or 1)
        parts = {"recall": recall, "precision": precision, "f1": f1_of(precision, recall)}
        figures |= {f"{metric.__name__}_{name}": value for name, value in parts.items()}
    return {"f1": sum(v for name, v in figures.items() if name.endswith("f1")) / 3, **figures}
