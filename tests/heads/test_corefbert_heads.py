import math

import pytest
import torch

from spanbert_lite.heads.bilinear import BilinearHead, distance_bucket, entity_states
from spanbert_lite.heads.kgat import Kgat
from spanbert_lite.heads.multi_span import MultiSpanHead, multi_span_loss


def test_the_multi_span_loss_sums_over_spans_and_ignores_padding():
    torch.manual_seed(0)
    head, states = MultiSpanHead(48, encoder_heads=12).eval(), torch.randn(2, 9, 48)
    assert (head.reasoning.heads, head.reasoning.up.out_features) == (3, 768)
    mask = torch.tensor([[1] * 9, [1] * 6 + [0] * 3])
    spans = torch.tensor([[[2, 3], [5, 5]], [[0, 0], [0, 0]]])
    losses = multi_span_loss(*head(states, mask), mask, spans)
    for b, (n, targets, count) in enumerate([(9, [(2, 3), (5, 5)], 2), (6, [(0, 0)], 0)]):
        scores, counts = head(states[b : b + 1, :n], mask[b : b + 1, :n])
        start, end = scores.start[0].log_softmax(0), scores.end[0].log_softmax(0)
        wanted = -sum(start[s] + end[e] for s, e in targets) - counts[0].log_softmax(0)[count]
        assert losses[b].item() == pytest.approx(wanted.item(), rel=1e-5)


def test_distance_buckets():
    offsets = range(-700, 700)
    wanted = [x and math.copysign(min(9, math.floor(math.log2(abs(x))) + 1), x) for x in offsets]
    assert distance_bucket(torch.tensor(offsets)).tolist() == wanted


def test_an_entity_is_a_mean_of_means():
    mentions = torch.tensor([[0, 0, 2], [0, 9, 9], [2, 4, 5]])
    assert entity_states(torch.arange(10.0)[:, None], mentions, 3)[:, 0].tolist() == [5, 0, 4.5]


def test_the_factored_bilinear_layer_is_the_plain_one():
    torch.manual_seed(0)
    head, entities, first = BilinearHead(8, 5), torch.randn(3, 8), torch.tensor([40, 0, 40])
    pairs = torch.tensor([[0, 1], [1, 0], [0, 2]])
    x, b = head.project(entities), torch.tensor([6, -6, 0])
    left = torch.cat([x[pairs[:, 0]], head.distance(10 + b)], 1)
    right = torch.cat([x[pairs[:, 1]], head.distance(10 - b)], 1)
    assert torch.allclose(head(entities, first, pairs), head.bilinear(left, right), atol=1e-5)
    assert not head.distance.weight[10].any()


def test_kgat_follows_its_equations_one_node_at_a_time():
    torch.manual_seed(0)
    head, h = Kgat(6, 3).eval(), torch.randn(3, 7, 6)
    for weight in head.parameters():
        weight.data.normal_(0, 0.3)
    claim, evidence = [1, 2], [[3, 4, 5, 6], [3], [3, 4]]
    mus, sigmas = [1] + [0.95 - 0.1 * k for k in range(20)], [0.001] + [0.1] * 20

    def phi(token, others):
        cos = torch.cosine_similarity(token[None], others)
        pairs = zip(mus, sigmas, strict=True)
        return torch.stack([(-((cos - m) ** 2) / (2 * s * s)).exp().sum() for m, s in pairs])

    def features(tokens, others):
        return torch.stack([phi(token, others) for token in tokens]).clamp(min=1e-10).log()

    tokens, z = [h[n, claim + evidence[n]] for n in range(3)], head.pooler(h[:, 0]).tanh()
    matches = [features(h[n, claim], h[n, evidence[n]]).mean(0) for n in range(3)]
    pi, total = head.select(torch.stack(matches))[:, 0].softmax(0), 0
    for p in range(3):
        c = [head.attend(features(own, tokens[p]))[:, 0].softmax(0) @ own for own in tokens]
        beta = torch.cat([head.gate(torch.cat([z[p], one])) for one in c]).softmax(0)
        total += pi[p] * head.classify(torch.cat([z[p], beta @ torch.stack(c)])).softmax(0)

    def marked(rows):
        return torch.tensor([[t in row for t in range(7)] for row in rows])

    graph = head(h, marked([claim] * 3), marked(evidence))
    assert torch.allclose(graph.pi, pi, atol=1e-4)
    assert torch.allclose(graph.log_p.exp(), total, atol=1e-4)
