import numpy as np
import pytest
import torch

from spanbert_lite.heads.sampled_softmax import (
    SampledLoss,
    VocabularySampler,
    inclusion_probabilities,
)
from spanbert_lite.heads.vocabulary_loss import plain_vocabulary_loss

COUNTS = np.r_[0, 10_000 // np.arange(1, 60) ** 2, 0]
CPU = torch.device("cpu")


def test_each_token_is_drawn_as_often_as_its_probability_says():
    p, sampler = inclusion_probabilities(COUNTS, 12), VocabularySampler(COUNTS, 12)
    assert p.sum() == pytest.approx(12) and p[1] == 1 and p[0] == p[-1] == 0
    torch.manual_seed(0)
    samples = [sampler(CPU) for _ in range(2000)]
    assert {len(sample.ids.unique()) for sample in samples} == {12}
    seen = torch.cat([sample.ids for sample in samples]).bincount(minlength=len(COUNTS))
    np.testing.assert_allclose(seen / 2000, p, atol=0.04)
    np.testing.assert_allclose(samples[0].log_p.exp(), p[samples[0].ids], rtol=1e-5)


def test_a_sample_of_everything_gives_the_exact_loss_and_gradients():
    torch.manual_seed(0)
    inputs = y, embeddings, bias = [
        torch.randn(*shape, requires_grad=True) for shape in [(6, 8), (20, 8), (20,)]
    ]
    targets = torch.tensor([3, 3, -100, 0, 19, 7])
    sample = VocabularySampler(np.arange(1, 21), 50)(CPU)
    sampled = SampledLoss(embeddings, sample, targets)(y, bias, kept=targets >= 0)
    exact = plain_vocabulary_loss(y, embeddings, bias, targets)
    torch.testing.assert_close(sampled, exact)
    torch.testing.assert_close(*(torch.autograd.grad(loss, inputs) for loss in (sampled, exact)))


def test_a_smaller_sample_estimates_the_denominator_without_bias():
    torch.manual_seed(0)
    counts = COUNTS[1:-1]
    y, embeddings, bias = torch.randn(1, 4), torch.randn(len(counts), 4) / 2, torch.zeros(59)
    targets, sampler = torch.tensor([9]), VocabularySampler(counts, 20)
    losses = [
        SampledLoss(embeddings, sampler(CPU), targets)(y, bias, targets >= 0) for _ in range(2000)
    ]
    exact = plain_vocabulary_loss(y, embeddings, bias, targets)
    assert torch.stack(losses).exp().mean().item() == pytest.approx(exact.exp().item(), rel=0.03)
