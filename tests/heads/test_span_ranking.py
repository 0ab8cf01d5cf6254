import numpy as np
import pytest
import torch

from spanbert_lite.heads import span_ranking
from spanbert_lite.heads.span_ranking import (
    SpanRanker,
    antecedent_loss,
    distance_bucket,
    link,
    prune,
)


def crosses(a, b):
    return a[0] < b[0] <= a[1] < b[1] or b[0] < a[0] <= b[1] < a[1]


def test_pruning_is_the_plain_greedy_search():
    rng = np.random.default_rng(0)
    spans = [(s, e) for s in range(14) for e in range(s, min(s + 5, 14))]
    for k in rng.integers(1, 40, size=60).tolist():
        scores, kept = rng.normal(size=len(spans)), []
        for span in (spans[i] for i in np.argsort(-scores)):
            kept += [span] * (len(kept) < k and not any(crosses(span, other) for other in kept))
        assert [spans[i] for i in prune(np.array(spans), scores, k)] == sorted(kept)


def test_distance_buckets():
    distances = torch.tensor([0, 1, 4, 5, 7, 8, 15, 16, 31, 32, 63, 64, 999])
    assert distance_bucket(distances).tolist() == [0, 1, 4, 5, 5, 6, 6, 7, 7, 8, 8, 9, 9]


def plain_scores(head, x, spans, speaker, segment, genre, C):
    """The paper's equations, a pair at a time. {j: score} for each span; the dummy is None."""
    g = []
    for s, e in spans:
        alpha = head.head_score(x[s : e + 1])[:, 0].softmax(0)
        g.append(torch.cat([x[s], x[e], head.width.weight[e - s], alpha @ x[s : e + 1]]))
    widths = [head.width_ffnn(head.width_prior.weight[e - s]) for s, e in spans]
    m = [head.mention_ffnn(v) + width for v, width in zip(g, widths, strict=True)]
    W = torch.cat(
        [p.weight for p in (head.from_i, head.from_j, head.from_both, head.from_features)], 1
    )

    def coarse(i, j):
        prior = head.distance_score(head.distance_prior(distance_bucket(torch.tensor(i - j))))
        return m[i] + m[j] + head.bilinear(g[i]) @ g[j] / len(g[i]) ** 0.5 + prior

    def fine(v, i, j):
        a, b = spans[i][0], spans[j][0]
        features = [
            head.same_speaker.weight[int(speaker[a] == speaker[b])],
            head.genre.weight[genre],
            head.distance(distance_bucket(torch.tensor(i - j))),
            head.segment_distance.weight[min(2, segment[a] - segment[b])],
        ]
        pair = torch.cat([v[i], v[j], v[i] * v[j], *features])
        return head.pair_score((W @ pair + head.from_i.bias).relu())

    def rank(v):
        best = [sorted(range(i), key=lambda j: -coarse(i, j))[:C] for i in range(len(g))]
        return [
            {None: torch.zeros(1)} | {j: coarse(i, j) + fine(v, i, j) for j in js}
            for i, js in enumerate(best)
        ]

    refined = []
    for i, row in enumerate(rank(g)):
        p = torch.cat(list(row.values())).softmax(0)
        a = p @ torch.stack([g[i if j is None else j] for j in row])
        f = head.gate(torch.cat([g[i], a])).sigmoid()
        refined.append(f * a + (1 - f) * g[i])
    return rank(refined)


@pytest.fixture
def case():
    torch.manual_seed(0)
    head = SpanRanker(6, 7, max_width=3).eval()
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    spans = torch.tensor([(s, e) for s in range(16) for e in range(s, min(s + 3, 16))])
    return head, torch.randn(16, 6), spans, torch.randint(2, (16,)), torch.arange(16) // 4


def test_the_head_in_chunks_equals_the_papers_equations(case, monkeypatch):
    monkeypatch.setattr(span_ranking, "ROWS_AT_ONCE", 2)
    monkeypatch.setattr(span_ranking, "SPANS_AT_ONCE", 7)
    head, x, spans, speaker, segment = case
    found = head(x, spans, speaker, segment, torch.tensor([3]), K=11, C=4)
    wanted = plain_scores(head, x, spans[found.kept].tolist(), speaker, segment, 3, C=4)
    assert len(wanted) == 11
    for js, scores, row in zip(
        found.antecedents.tolist(), found.scores.tolist(), wanted, strict=True
    ):
        ours = {j: score for j, score in zip([None, *js], scores, strict=True) if score > -np.inf}
        assert ours == pytest.approx({j: score.item() for j, score in row.items()}, abs=1e-4)


@pytest.mark.parametrize("half", [False, True])
def test_every_weight_gets_a_finite_gradient(case, half):
    head, *inputs = case
    with torch.autocast("cpu", enabled=half):
        found = head(*inputs, torch.tensor([0]), K=9, C=50)
        antecedent_loss(found.scores, found.antecedents, torch.arange(9) % 3).backward()
    for name, parameter in head.named_parameters():
        assert parameter.grad is not None and parameter.grad.isfinite().all(), name


def test_the_loss_sums_over_gold_antecedents_and_falls_back_on_the_dummy():
    no = -torch.inf
    scores = torch.tensor([[0, no, no], [0, 1, no], [0, 2, 3], [0, 1, -1], [0, 1, 1]])
    antecedents = torch.tensor([[0, 1], [0, 1], [0, 1], [1, 2], [3, 0]])
    p = scores.softmax(1)
    wanted = -(p[1, 1] * (p[2, 1] + p[2, 2]) * p[3, 0] * p[4, 0]).log()
    found = antecedent_loss(scores, antecedents, torch.tensor([1, 1, 1, 0, 0]))
    assert found.item() == pytest.approx(wanted.item())


def test_links_chain_into_clusters():
    best = [None, None, 0, 1, 2, None, 0]
    scores = np.array([[0, -1 if j is None else 1] for j in best])
    assert link(np.array([[j or 0] for j in best]), scores) == [[0, 2, 4, 6], [1, 3]]
