"""MUC, B-cubed and CEAF-e, as the CoNLL-2012 reference scorer (8.01) computes them.

The key is the gold clusters, and the response is the predicted ones. Each metric returns the
numerator and denominator of its recall. Swapping the key and the response gives its precision.
"""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from spanbert_lite.metrics.labels import f1_of

Clusters = Sequence[Collection[Hashable]]  # one document's clusters, which share no mention


def overlaps(key: Clusters, response: Clusters) -> np.ndarray:
    """Return the matrix of |K ∩ R|, for each key cluster K and response cluster R."""
    cluster_of = {mention: r for r, cluster in enumerate(response) for mention in cluster}
    shared = np.zeros((len(key), len(response)))
    for k, cluster in enumerate(key):
        for mention in cluster_of.keys() & cluster:
            shared[k, cluster_of[mention]] += 1
    return shared


def muc(key: Clusters, response: Clusters) -> tuple[float, float]:
    """Count links. A cluster of n mentions has n - 1, and m mentions kept together find m - 1."""
    found = (overlaps(key, response) - 1).clip(min=0).sum()
    return float(found), sum(len(cluster) - 1 for cluster in key)


def b_cubed(key: Clusters, response: Clusters) -> tuple[float, float]:
    """Score each mention by the share of its key cluster that is in its response cluster too."""
    sizes = np.array([len(cluster) for cluster in key])
    return float(((overlaps(key, response) ** 2).sum(1) / sizes).sum()), int(sizes.sum())


def ceaf_e(key: Clusters, response: Clusters) -> tuple[float, float]:
    """Pair key and response clusters one to one, so that their total similarity is highest."""
    from scipy.optimize import linear_sum_assignment

    sizes = np.add.outer([len(cluster) for cluster in key], [len(cluster) for cluster in response])
    similarity = 2 * overlaps(key, response) / sizes
    pairs = linear_sum_assignment(similarity, maximize=True)
    return float(similarity[pairs].sum()), len(key)


def without_singletons(clusters: Clusters) -> Clusters:
    return [cluster for cluster in clusters if len(cluster) > 1]


def score(keys: Sequence[Clusters], responses: Sequence[Clusters]) -> dict[str, float]:
    """Sum the counts over documents. `f1`, the CoNLL score, is the mean of the three F1 scores."""
    scores: dict[str, float] = {}
    for metric in (muc, b_cubed, ceaf_e):
        counts = [(*metric(k, r), *metric(r, k)) for k, r in zip(keys, responses, strict=True)]
        found, in_key, correct, in_response = np.sum(counts, axis=0).tolist()
        recall, precision = 100 * found / max(in_key, 1), 100 * correct / max(in_response, 1)
        parts = {"recall": recall, "precision": precision, "f1": f1_of(precision, recall)}
        scores |= {f"{metric.__name__}_{name}": value for name, value in parts.items()}
    return {"f1": sum(v for name, v in scores.items() if name.endswith("f1")) / 3, **scores}
