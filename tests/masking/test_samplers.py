from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from spanbert_lite.masking.baselines import sample_pieces, sample_tagged, sample_words
from spanbert_lite.masking.corruption import corrupt_spans, unigram_sampler
from spanbert_lite.masking.spans import mask_budget, sample_spans, span_length_probabilities
from spanbert_lite.text.tokenizer import TextTokenizer
from spanbert_lite.text.words import WordStarts
from tests.helpers import LINES


@pytest.fixture
def starts(tokenizer):
    return WordStarts(tokenizer)(TextTokenizer(tokenizer).ids([" ".join(LINES)])[0])


def random_blocks(starts, count=400):
    rng = np.random.default_rng(0)
    for first in rng.choice(np.flatnonzero(starts[:-200]), count):
        yield starts[first : first + rng.integers(1, 200)], rng


def hidden(spans):
    return sum(e - s + 1 for s, e in spans)


def ends_a_word(block, e):
    return e + 1 == len(block) or block[e + 1]


def test_the_length_distribution_is_truncated_not_capped():
    p = span_length_probabilities()
    assert [p[0], p[9], p @ np.arange(1, 11)] == pytest.approx([0.2241, 0.0301, 3.797], abs=1e-3)


def test_the_budget_is_an_exact_ceiling():
    for percent in (7, 15):
        for n in range(2000):
            assert mask_budget(n, percent / 100) == -(-n * percent // 100)


def test_spans_meet_the_budget_start_words_and_leave_boundaries_unmasked(starts):
    for block, rng in random_blocks(starts):
        spans = sample_spans(block, rng)
        assert hidden(spans) == mask_budget(len(block))
        assert all(0 <= s <= e < len(block) and block[s] for s, e in spans)
        assert all(s > e + 1 for (_, e), (s, _) in pairwise(spans))
        assert sum(not ends_a_word(block, e) for _, e in spans) <= 1


def test_the_strict_option_finishes_the_last_word(starts):
    for block, rng in random_blocks(starts):
        spans = sample_spans(block, rng, whole_words=True)
        assert all(block[s] and ends_a_word(block, e) for s, e in spans)
        assert 0 <= hidden(spans) - mask_budget(len(block)) < 12


def test_span_lengths_in_words_follow_the_distribution(starts):
    block, rng = np.tile(starts, 100), np.random.default_rng(0)  # so sparse that few spans merge
    spans = [span for _ in range(20) for span in sample_spans(block, rng, rate=0.01)]
    words = np.array([block[s : e + 1].sum() for s, e in spans])
    assert len(words) > 8000
    shares = np.bincount(words)[1:11] / len(words)
    assert shares == pytest.approx(span_length_probabilities(), abs=0.012)


def test_the_figures_of_the_authors_sampler_are_reproduced():
    rng = np.random.default_rng(0)
    blocks = [sample_spans(np.ones(510, bool), rng) for _ in range(3000)]
    lengths = np.array([e - s + 1 for spans in blocks for s, e in spans])
    assert {hidden(spans) for spans in blocks} == {77}
    assert len(lengths) / 3000 == pytest.approx(19.6, abs=0.2)
    assert (lengths > 10).mean() == pytest.approx(0.016, abs=0.003)


def test_the_anchor_is_a_piece_so_long_words_are_favoured():
    block, rng = np.array([True, True, False, False]), np.random.default_rng(0)
    firsts = [sample_spans(block, rng)[0][0] for _ in range(2000)]
    assert np.mean(firsts) == pytest.approx(0.75, abs=0.03)


def test_the_baselines(starts):
    for block, rng in random_blocks(starts):
        pieces, words = sample_pieces(block, rng), sample_words(block, rng)
        assert len(set(pieces)) == hidden(pieces) == mask_budget(len(block))
        assert all(block[s] and ends_a_word(block, e) for s, e in words)
        assert all(block[s : e + 1].sum() == 1 for s, e in words)
        assert words and (hidden(words) <= mask_budget(len(block)) or len(words) == 1)
        assert len(block) < 50 or hidden(words) == mask_budget(len(block))


def test_one_80_10_10_draw_for_each_span_with_unigram_replacements():
    ids, rng = np.arange(10, 20), np.random.default_rng(0)
    draw = unigram_sampler(np.array([0, 3, 0, 1, 0]))
    kinds, drawn = Counter(), []
    for _ in range(5000):
        result = corrupt_spans(ids, [(2, 5)], 9, draw, rng)
        assert np.delete(result, range(2, 6)).tolist() == [10, 11, 16, 17, 18, 19]
        [kind] = {"mask" if i == 9 else "random" if i < 9 else "kept" for i in result[2:6]}
        kinds[kind] += 1 / 5000
        drawn += [result[2:6]] if kind == "random" else []
    assert kinds == pytest.approx({"mask": 0.8, "random": 0.1, "kept": 0.1}, abs=0.015)
    assert set(np.ravel(drawn)) == {1, 3}
    assert (np.array(drawn) == 1).mean() == pytest.approx(0.75, abs=0.03)
    assert any(len(set(span)) > 1 for span in drawn)


def test_tagged_masking_takes_whole_phrases_or_words_within_the_budget():
    rng = np.random.default_rng(0)
    for n in rng.integers(1, 200, 300).tolist():
        tags, starts = np.zeros(n, int), rng.random(n) < 0.8
        starts[0], phrases = True, set()
        edges = [*np.flatnonzero(starts).tolist(), n]
        for s, stop in zip(edges[::5], edges[2::5], strict=False):
            tags[s], tags[s + 1 : stop] = 1, 2
            phrases.add((s, stop - 1))
        spans = sample_tagged(starts, rng, tags=tags)
        words = {(s, stop - 1) for s, stop in pairwise(edges)}
        masked = [i for s, e in spans for i in range(s, e + 1)]
        assert spans and set(spans) <= phrases | words and masked == sorted(set(masked))
        assert len(masked) <= mask_budget(n) or len(spans) == 1


def test_half_of_the_tagged_draws_are_phrases():
    tags = np.tile([1, 2, 0, 0, 0], 4000)
    spans = sample_tagged(np.ones(len(tags), bool), np.random.default_rng(0), 0.05, tags=tags)
    assert np.mean([e > s for s, e in spans]) == pytest.approx(0.5, abs=0.06)
