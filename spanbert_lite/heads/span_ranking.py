"""Coreference as span ranking, coarse to fine (Lee, He and Zettlemoyer, 2018).

Each kept span i chooses one earlier span j as its antecedent, or the dummy, which scores 0.
Shapes: T tokens in the document, N candidate spans, K kept spans, C antecedents of each, and
G = 3H + 20 for a span's vector g. m is a span's mention score. A span (s, e) includes both tokens.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

FEATURE = 20  # the size of each feature's embedding
GENRES = ("bc", "bn", "mz", "nw", "pt", "tc", "wb")
SPANS_AT_ONCE, ROWS_AT_ONCE = 2048, 64  # these bound the memory, and change no result


class Ranking(NamedTuple):
    kept: Tensor  # (K,): which candidates, in order of position
    mention_scores: Tensor  # (K,)
    antecedents: Tensor  # (K, C): indices of kept spans
    scores: Tensor  # (K, 1 + C): the dummy's first, and -inf where j is not before i


def prune(spans: np.ndarray, scores: np.ndarray, k: int) -> list[int]:
    """The k best spans that do not cross a better one, in order of position. Nesting is allowed."""
    size = int(spans.max(initial=0)) + 1
    last_end, first_start = [-1] * size, [size] * size  # of the kept spans that start, or end, here
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable"):
        if len(kept) == k:
            break
        s, e = spans[index].tolist()
        if s == e or (max(last_end[s + 1 : e + 1]) <= e and min(first_start[s:e]) >= s):
            last_end[s], first_start[e] = max(last_end[s], e), min(first_start[e], s)
            kept.append(int(index))
    return sorted(kept, key=lambda index: spans[index].tolist())


def distance_bucket(distance: Tensor) -> Tensor:
    """0, 1, 2, 3, 4, 5-7, 8-15, 16-31, 32-63 and 64 or more become 0 to 9."""
    edges = torch.tensor([1, 2, 3, 4, 5, 8, 16, 32, 64], device=distance.device)
    return torch.bucketize(distance, edges, right=True)


def antecedent_loss(scores: Tensor, antecedents: Tensor, cluster: Tensor) -> Tensor:
    """Σ_i -log Σ P(gold antecedents of i). `cluster` (K,) is 0 where a span is not a mention."""
    same = (cluster[antecedents] == cluster[:, None]) & (cluster[:, None] > 0)
    same &= scores[:, 1:].isfinite()
    gold = torch.cat([~same.any(1, keepdim=True), same], dim=1)  # the dummy, if none was kept
    return (scores.logsumexp(1) - scores.masked_fill(~gold, -torch.inf).logsumexp(1)).sum()


def link(antecedents: np.ndarray, scores: np.ndarray) -> list[list[int]]:
    """Clusters of two or more kept spans. Each joins the cluster of its best antecedent."""
    cluster_of: dict[int, list[int]] = {}
    for i, best in enumerate(scores.argmax(1)):
        if best > 0:
            j = int(antecedents[i, best - 1])
            cluster_of[i] = cluster_of.setdefault(j, [j])
            cluster_of[i].append(i)
    return sorted(cluster for first, cluster in cluster_of.items() if cluster[0] == first)


def _weighted_sum(rows: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """(weights[..., None] * rows[indices]).sum(1), without making that large tensor."""
    summed = functional.embedding_bag(
        indices, rows.float(), per_sample_weights=weights.float(), mode="sum"
    )
    return summed.to(rows.dtype)


class SpanRanker(nn.Module):
    def __init__(self, H: int, ffnn_size: int, max_width: int, dropout: float = 0.3):
        super().__init__()
        G = 3 * H + FEATURE

        def ffnn(size: int) -> nn.Module:
            hidden = nn.Linear(size, ffnn_size)
            return nn.Sequential(hidden, nn.ReLU(), nn.Dropout(dropout), nn.Linear(ffnn_size, 1))

        self.dropout = nn.Dropout(dropout)
        self.head_score = nn.Linear(H, 1)
        self.width, self.width_prior = (nn.Embedding(max_width, FEATURE) for _ in range(2))
        self.mention_ffnn, self.width_ffnn = ffnn(G), ffnn(FEATURE)

        self.bilinear = nn.Linear(G, G)
        self.distance, self.distance_prior = (nn.Embedding(10, FEATURE) for _ in range(2))
        self.distance_score = nn.Linear(FEATURE, 1)

        self.same_speaker = nn.Embedding(2, FEATURE)
        self.genre = nn.Embedding(len(GENRES), FEATURE)
        self.segment_distance = nn.Embedding(3, FEATURE)
        # One layer over [g_i; g_j; g_i ⊙ g_j; features], in four parts. The first two then cost
        # one product for each span, not one for each pair.
        self.from_i = nn.Linear(G, ffnn_size)
        self.from_j, self.from_both = (nn.Linear(G, ffnn_size, bias=False) for _ in range(2))
        self.from_features = nn.Linear(4 * FEATURE, ffnn_size, bias=False)
        self.pair_score = nn.Linear(ffnn_size, 1)
        self.gate = nn.Linear(2 * G, G)

        for name, parameter in self.named_parameters():
            nn.init.normal_(parameter, std=0 if name.endswith("bias") else 0.02)

    def widths(self, spans: Tensor) -> Tensor:
        return (spans[:, 1] - spans[:, 0]).clamp(max=self.width.num_embeddings - 1)

    def represent(self, x: Tensor, spans: Tensor) -> Tensor:
        """g (N, G) = [first hidden state; last hidden state; width; attention-weighted sum]."""
        s, e = spans.unbind(1)
        widest = int((e - s).max()) + 1 if len(spans) else 1
        inside = s[:, None] + torch.arange(widest, device=x.device)  # (N, widest)
        tokens = inside.minimum(e[:, None])
        alpha = self.head_score(x)[tokens, 0].masked_fill(inside > tokens, -torch.inf).softmax(1)
        width = self.dropout(self.width(self.widths(spans)))
        return torch.cat([x[s], x[e], width, _weighted_sum(x, tokens, alpha)], dim=1)

    def mention_scores(self, g: Tensor, spans: Tensor) -> Tensor:
        prior = self.width_ffnn(self.width_prior.weight)[self.widths(spans)]
        return (self.mention_ffnn(g) + prior)[:, 0].float()  # (N,)

    def coarse(self, g: Tensor, m: Tensor, C: int) -> tuple[Tensor, Tensor]:
        """Score every pair cheaply. Return the scores and indices of each span's C antecedents."""
        # Dividing by √G is ours. It changes nothing that can be learned, and steadies the start.
        query, key = self.dropout(self.bilinear(g)) / math.sqrt(g.shape[1]), self.dropout(g)
        prior = self.distance_score(self.dropout(self.distance_prior.weight))[:, 0]
        j, best = torch.arange(len(g), device=g.device), []
        for i in j.split(4 * ROWS_AT_ONCE):
            distance = i[:, None] - j  # (rows, K)
            scores = m[i, None] + m + query[i] @ key.T + prior[distance_bucket(distance)]
            best.append(scores.masked_fill(distance <= 0, -torch.inf).topk(min(C, len(g))))
        return torch.cat([top.values for top in best]), torch.cat([top.indices for top in best])

    def fine(
        self, g: Tensor, antecedents: Tensor, speaker: Tensor, segment: Tensor, genre: Tensor
    ) -> Tensor:
        """An FFNN's score for each span and each of its antecedents: (K, C)."""
        as_i, as_j, scores = self.from_i(g), self.from_j(g), []
        for i in torch.arange(len(g), device=g.device).split(ROWS_AT_ONCE):
            j = antecedents[i]  # (rows, C)
            features = [
                self.same_speaker((speaker[i, None] == speaker[j]).long()),
                self.genre(genre.expand_as(j)),
                self.distance(distance_bucket(i[:, None] - j)),
                self.segment_distance((segment[i, None] - segment[j]).clamp(0, 2)),
            ]
            hidden = (
                as_i[i, None]
                + functional.embedding(j, as_j)  # as_j[j], with a faster backward pass
                + self.from_both(g[i, None] * functional.embedding(j, g))
                + self.from_features(self.dropout(torch.cat(features, dim=2)))
            )
            scores.append(self.pair_score(self.dropout(hidden.relu()))[..., 0])
        return torch.cat(scores)

    def forward(
        self,
        x: Tensor,  # (T, H): the whole document's hidden states
        spans: Tensor,  # (N, 2): the candidates
        speaker: Tensor,  # (T,)
        segment: Tensor,  # (T,)
        genre: Tensor,  # one index into GENRES
        K: int,
        C: int,
    ) -> Ranking:
        with torch.no_grad():  # only the kept spans reach the loss
            parts = spans.split(SPANS_AT_ONCE)
            m = torch.cat([self.mention_scores(self.represent(x, part), part) for part in parts])
        kept = torch.tensor(prune(spans.cpu().numpy(), m.cpu().numpy(), K), device=x.device)
        g = self.represent(x, spans[kept])  # (K, G)
        m = self.mention_scores(g, spans[kept])
        coarse, antecedents = self.coarse(g, m, C)

        def rank(g: Tensor) -> Tensor:
            s = spans[kept, 0]
            fine = self.fine(g, antecedents, speaker[s], segment[s], genre)
            return functional.pad(coarse + fine, (1, 0))  # (K, 1 + C)

        # Refine once: mix into each span what it probably refers to. The dummy stands for itself.
        itself = torch.arange(len(g), device=g.device)[:, None]
        a = _weighted_sum(g, torch.cat([itself, antecedents], dim=1), rank(g).softmax(1))
        f = self.gate(torch.cat([g, a], dim=1)).sigmoid()
        return Ranking(kept, m, antecedents, rank(f * a + (1 - f) * g))
