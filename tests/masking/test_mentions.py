import numpy as np
import pytest
import torch

import spanbert_lite as sl
from spanbert_lite.masking.mentions import noun_groups, sample_mentions
from spanbert_lite.masking.spans import mask_budget
from spanbert_lite.text.tokenizer import TextTokenizer
from tests.helpers import LINES, tagged_row


def test_nouns_are_grouped_by_their_text_in_any_case_and_pieces():
    pieces = ["ing", " Bank", " the", " ba", "nk", " river", " banks"]
    tags = np.array([2, 1, 0, 1, 2, 1, 1])  # the block begins inside a noun
    assert noun_groups(pieces, tags) == [[(1, 1), (3, 4)], [(5, 5)], [(6, 6)]]


def test_words_that_differ_inside_a_character_are_not_one_noun(bpe):
    row = tagged_row(" café cafè café", bpe, "caf.")
    groups = sl.SpanMaskingCollator(bpe).noun_groups(row["input_ids"], row["nouns"])
    assert list(map(len, groups)) == [2, 1]


def test_each_occurrence_is_as_likely_and_one_that_does_not_fit_is_passed_over():
    groups = [[(0, 0), (2, 2), (4, 4)], [(5, 7), (9, 11)], [(12, 12)]]
    drawn = [sample_mentions(groups, 2, np.random.default_rng(seed)) for seed in range(600)]
    assert all(len(mentions) == 1 for mentions in drawn)
    counts = np.bincount([mentions[0].span[0] for mentions in drawn])[::2]
    assert counts.tolist() == pytest.approx([200] * 3, abs=40)


@pytest.mark.parametrize("masking", ["word", "span", "piece", lambda starts, rng: [(0, 2)]])
def test_mentions_are_hidden_and_their_referents_never_are(tokenizer, masking):
    rows = [tagged_row(f" {line}", tokenizer) for line in LINES]
    seen = 0
    for seed in range(5):
        collator = sl.SpanMaskingCollator(tokenizer, masking=masking, mention_share=0.4, seed=seed)
        batch = collator(rows)
        masked = batch["labels"] != -100
        assert not (batch["referents"].bool() & masked[:, None, None]).any()
        for b, row in enumerate(rows):
            ids, budget = row["input_ids"], mask_budget(len(row["input_ids"]) - 2)
            mentions = [(s, e) for s, e in batch["mentions"][b].tolist() if s >= 0]
            assert sum(e - s + 1 for s, e in mentions) <= max(1, round(0.4 * budget))
            if masking in ("span", "piece"):
                assert masked[b].sum() == budget
            for k, (s, e) in enumerate(mentions):
                firsts, lasts = (ends.nonzero()[:, 0].tolist() for ends in batch["referents"][b, k])
                words = [ids[a : z + 1] for a, z in zip([s, *firsts], [e, *lasts], strict=True)]
                assert masked[b, s : e + 1].all() and firsts
                assert len({tokenizer.decode(word).strip().lower() for word in words}) == 1
                seen += 1
    assert seen > 20


def test_a_block_of_nothing_but_one_noun(wordpiece):
    row = tagged_row(" sea sea", wordpiece, "sea")
    batch = sl.SpanMaskingCollator(wordpiece, mention_share=0.2)([row])
    assert (batch["labels"] != -100).sum() == 1 == batch["referents"][0, 0, 0].sum()


@pytest.mark.parametrize("per_piece", [False, True])
def test_corruption_is_drawn_for_each_piece_only_when_asked(wordpiece, per_piece):
    ids = TextTokenizer(wordpiece).ids([" ".join(LINES)])[0][:200]
    whole = {"masking": lambda *_: [(0, 199)], "per_piece": per_piece, "seed": 0}
    hidden = (
        sl.SpanMaskingCollator(wordpiece, **whole)([ids])["input_ids"] == wordpiece.mask_token_id
    )
    share = hidden.to(torch.float32).mean()
    assert 0.7 < share < 0.9 if per_piece else share in (0, 1)


def test_rows_without_nouns_are_refused(wordpiece):
    with pytest.raises(sl.InputError, match="needs nouns"):
        sl.SpanMaskingCollator(wordpiece, mention_share=0.2)([wordpiece("The sea.")])
