import itertools
import math

import pytest
import torch

from spanbert_lite.heads import span_matrix
from spanbert_lite.heads.crf import Crf
from spanbert_lite.tasks.ner.columns import spans_of_tags, tag_columns


def test_the_base_extractor_has_the_released_size():
    assert sum(p.numel() for p in span_matrix.SpanMatrixHead(768).parameters()) == 1_574_656


def test_rows_are_starts_and_columns_are_ends():
    head, h = span_matrix.SpanMatrixHead(8, 16).eval(), torch.randn(1, 5, 8)
    start = head.classifier2(torch.nn.functional.gelu(head.classifier1(h[0, 1])))
    assert head(h)[0, 1, 3].item() == pytest.approx((start @ h[0, 3]).item(), abs=1e-6)
    band = span_matrix.diagonal_band(head(h), 3)
    assert band[0, 1, 2] == head(h)[0, 1, 3] and band[0, 4, 1] == -math.inf


@pytest.mark.parametrize("answers", [[], [(2, 3)], [(2, 2), (2, 4)]])
def test_both_losses_against_loops(answers):
    logits = torch.randn(1, 6, 6, generator=torch.Generator().manual_seed(0)) * 3
    valid = span_matrix.valid_cells(torch.tensor([[0, 0, 1, 1, 1, 0]]).bool())
    gold = span_matrix.gold_cells(torch.tensor([[*answers, (0, 0)]]), 6)
    assert gold.sum() == len(answers)
    cells = list(itertools.combinations_with_replacement([2, 3, 4], 2))
    right = [math.exp(-logits[0, s, e]) for s, e in answers]
    wrong = [math.exp(logits[0, s, e]) for s, e in cells if (s, e) not in answers]
    bce, softmax = (
        f(logits, valid, gold).item() for f in (span_matrix.bce_loss, span_matrix.softmax_loss)
    )
    assert bce == pytest.approx(sum(map(math.log1p, right + wrong)), rel=1e-5)
    assert softmax == pytest.approx(math.log1p(sum(right)) + math.log1p(sum(wrong)), rel=1e-5)


def test_a_crf_of_two_types_spreads_its_probability_over_the_valid_paths():
    torch.manual_seed(0)
    crf, emissions, names = Crf(types=2), torch.randn(1, 3, 5), ["O", "B-a", "I-a", "B-b", "I-b"]
    for parameter in crf.parameters():
        parameter.data.normal_()
    paths, on = torch.tensor(list(itertools.product(range(5), repeat=3))), torch.ones(125, 3).bool()
    p = (-crf.loss(emissions.expand(125, -1, -1), on, paths)).exp()
    tags = [[names[k] for k in path] for path in paths]
    assert (p > 0).tolist() == [tag_columns(spans_of_tags(own), 3) == [own] for own in tags]
    assert p.sum().item() == pytest.approx(1)
    assert crf.viterbi(emissions, on[:1])[0].equal(paths[p.argmax()])
