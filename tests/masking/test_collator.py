import pickle

import numpy as np
import pytest
import torch

import spanbert_lite as sl
from spanbert_lite.masking.spans import mask_budget
from spanbert_lite.text.tokenizer import structural_ids
from tests.helpers import LINES


@pytest.mark.parametrize("masking", ["span", "span-whole-words", "word", "piece"])
@pytest.mark.parametrize("pairs", [False, True])
def test_a_batch_is_consistent(tokenizer, masking, pairs):
    texts = [LINES[:20], LINES[20:]] if pairs else [LINES]
    original = tokenizer(*texts, padding=True, return_tensors="pt")
    rows = [{"input_ids": ids} for ids in tokenizer(*texts)["input_ids"]]
    batch = sl.SpanMaskingCollator(tokenizer, masking=masking, seed=0)(rows)
    masked = batch["labels"] != -100
    special = torch.isin(original["input_ids"], torch.tensor(structural_ids(tokenizer)))
    assert torch.equal(batch["labels"].where(masked, batch["input_ids"]), original["input_ids"])
    assert torch.equal(batch["attention_mask"], original["attention_mask"])
    assert not (masked & special).any()
    for b in range(len(rows)):
        if masking in ("span", "piece") and not pairs:
            assert masked[b].sum() == mask_budget(len(rows[b]["input_ids"]) - 2)
        positions = batch["masked_positions"][b].tolist()
        assert [i for i in positions if i >= 0] == masked[b].nonzero().flatten().tolist()
        for i, found in zip(positions, batch["boundaries"][b].tolist(), strict=True):
            left = right = i
            while i >= 0 and masked[b, left]:
                left -= 1
            while i >= 0 and masked[b, right]:
                right += 1
            has_target = i >= 0 and not special[b, left] and not special[b, right]
            assert found == ([left, right] if has_target else [-1, -1])


def test_masks_are_redrawn_unless_seeded(wordpiece):
    rows = wordpiece(LINES[:4], max_length=40, truncation=True)["input_ids"]
    fresh, fixed = (sl.SpanMaskingCollator(wordpiece, seed=seed) for seed in (None, 0))
    assert not torch.equal(fresh(rows)["labels"], fresh(rows)["labels"])
    assert torch.equal(fixed(rows)["labels"][2:], fixed(rows[2:])["labels"])


def test_a_row_with_no_text_has_no_targets(wordpiece):
    batch = sl.SpanMaskingCollator(wordpiece)([wordpiece("")])
    assert batch["masked_positions"].tolist() == [[-1]]


def test_untokenised_input_is_refused(wordpiece):
    with pytest.raises(sl.InputError, match="takes a tokenizer"):
        sl.SpanMaskingCollator("google-bert/bert-base-cased")
    for examples in ([{"text": "the sea"}], ["the sea"], []):
        with pytest.raises(sl.InputError, match="needs input_ids"):
            sl.SpanMaskingCollator(wordpiece)(examples)


def test_a_sampler_that_leaves_the_block_is_named(wordpiece):
    collator = sl.SpanMaskingCollator(wordpiece, masking=lambda starts, rng: [(0, len(starts))])
    with pytest.raises(sl.InputError, match="inclusive"):
        collator([np.array(wordpiece("the sea")["input_ids"])])


def test_more_padding_changes_nothing_else(wordpiece):
    rows = wordpiece(LINES[:4], max_length=37, truncation=True)["input_ids"]
    plain, padded = (
        sl.SpanMaskingCollator(wordpiece, seed=0, pad_to_multiple_of=n)(rows) for n in (1, 8)
    )
    assert padded["input_ids"].shape == (4, 40) and not padded["attention_mask"][:, 37:].any()
    assert all(torch.equal(padded[name][:, :37], plain[name]) for name in plain)


def test_spans_at_the_ends_of_rows_without_special_tokens(wordpiece):
    ends = sl.SpanMaskingCollator(wordpiece, masking=lambda *_: [(0, 0), (2, 2), (2, 3), (5, 5)])
    batch = ends([[9] * 6] * 2)
    assert batch["masked_positions"].tolist() == [[0, 2, 3, 5]] * 2
    assert batch["boundaries"].tolist() == [[[-1, -1], [1, 4], [1, 4], [-1, -1]]] * 2


def test_it_pickles_for_a_data_loaders_workers(wordpiece):
    collator = sl.SpanMaskingCollator(wordpiece, unigram_counts=np.ones(len(wordpiece)), seed=0)
    rows = wordpiece(LINES[:4])["input_ids"]
    torch.testing.assert_close(pickle.loads(pickle.dumps(collator))(rows), collator(rows))
