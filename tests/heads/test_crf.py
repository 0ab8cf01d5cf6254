"""Both CRFs against the enumeration of every path."""

import re
from itertools import pairwise, product

import pytest
import torch

from spanbert_lite.heads.crf import OneAnswerCrf


def random_crf(seed):
    torch.manual_seed(seed)
    crf = OneAnswerCrf()
    for parameter in crf.parameters():
        parameter.data.normal_()
    return crf, (2 * torch.randn(1, 7, 3)).requires_grad_()


def enumerate_paths(crf, emissions, pattern):
    scores = {}
    for tags in product(range(3), repeat=len(emissions)):
        if re.fullmatch(pattern, "".join("OBI"[tag] for tag in tags)):
            score = emissions[range(len(tags)), list(tags)].sum()
            score = score + sum(crf.transitions[a, b] for a, b in pairwise(tags))
            scores[tags] = score + crf.start[tags[0]] + crf.end[tags[-1]] if tags else score
    return scores, torch.stack(list(scores.values())).logsumexp(0)


@pytest.mark.parametrize("seed", range(25))
def test_general_bio_with_any_mask(seed):
    crf, emissions = random_crf(seed)
    mask = torch.rand(1, 7) < (0.6 if seed else 0)
    scores, log_z = enumerate_paths(crf, emissions[mask], "(O|BI*)*")
    best = crf.viterbi(emissions, mask)
    assert tuple(best[mask].tolist()) == max(scores, key=lambda tags: scores[tags].item())
    assert not best[~mask].any()
    for tags in list(scores)[:: 1 + len(scores) // 5]:
        gold = torch.full((1, 7), -100).masked_scatter(mask, torch.tensor(tags, dtype=torch.long))
        torch.testing.assert_close(crf.loss(emissions, mask, gold)[0], log_z - scores[tags])


@pytest.mark.parametrize(("first", "stop"), [(1, 7), (2, 6), (3, 4), (3, 5), (3, 3)])
def test_the_one_answer_closed_form(first, stop):
    crf, emissions = random_crf(first + stop)
    mask = ((torch.arange(7) >= first) & (torch.arange(7) < stop))[None]
    scores, log_z = enumerate_paths(crf, emissions[mask], "O*(BI*)?O*")
    n = stop - first
    assert len(scores) == n * (n + 1) // 2 + 1
    inputs = [emissions, *crf.parameters()]
    for tags, score in scores.items():
        inside = [first + i for i, tag in enumerate(tags) if tag] or [0]
        loss = crf.span_loss(crf.margins(emissions, mask), torch.tensor([[inside[0], inside[-1]]]))[
            0
        ]
        torch.testing.assert_close(loss, log_z - score)
        ours, plain = (
            torch.autograd.grad(value, inputs, retain_graph=True, materialize_grads=True)
            for value in (loss, log_z - score)
        )
        torch.testing.assert_close(ours, plain)
