import math
import sys

import numpy as np
import pytest
import torch

import spanbert_lite as sl
from spanbert_lite.heads.copy import CopyHead
from spanbert_lite.pretraining.measures import frequent_noun_hits, head_hits
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.text import tags
from tests.helpers import LINES, tag_the_samples, tagged_row, weights, written


@pytest.fixture
def tagged(quick, wordpiece):
    tag_the_samples(wordpiece)
    return quick | {"objective": "corefbert", "max_seq_length": 128, "batch_size": 4}


def test_the_loss_is_the_sum_over_first_and_last_pieces(bert, wordpiece):
    model = sl.SpanBertForPreTraining.from_pretrained(bert, sbo_weight=0, copy_weight=2)
    assert model.copy.v.tolist() == [1 / 32] * 32
    model.copy.v.data.normal_(0, 0.1)
    rows = [tagged_row(line[:250], wordpiece) for line in LINES[:12]]
    batch, terms = sl.SpanMaskingCollator(wordpiece, mention_share=1, seed=0)(rows), []
    for b, row in enumerate(rows):  # alone, so with no padding
        h = model.encoder(batch["input_ids"][b : b + 1, : len(row["input_ids"])])[0][0]
        for (s, e), referents in zip(
            batch["mentions"][b].tolist(), batch["referents"][b], strict=True
        ):
            for end, i in [(0, s)] * (s >= 0) + [(1, e)] * (e > s):
                p = ((model.copy.v * h) @ h[i]).softmax(0)
                terms.append(-p[referents[end].nonzero()].sum().log())
    found = model(**batch)
    assert len(terms) > (batch["mentions"][..., 0] >= 0).sum() > 3
    assert found["copy"].item() == pytest.approx(sum(terms).item(), rel=1e-4)
    mlm = found["mlm"] / (batch["labels"] != -100).sum()
    assert found["loss"].item() == pytest.approx(
        (mlm + 2 * sum(terms) / len(terms)).item(), rel=1e-4
    )


def test_accuracy_counts_only_hidden_mentions_and_visible_sources(wordpiece):
    row = tagged_row("sea town sea island town sea town", wordpiece, "sea|town|island")
    original, mask = torch.tensor(row["input_ids"])[None], wordpiece.mask_token_id
    assert original.shape == (1, 9)
    batch = {
        "input_ids": original.index_fill(1, torch.tensor([1]), mask),  # "town" is left unchanged
        "attention_mask": torch.ones_like(original),
        "labels": original.where(torch.isin(torch.arange(9), torch.tensor([1, 2])), -100),
        "mentions": torch.tensor([[[1, 1], [2, 2]]]),
        "referents": torch.zeros(1, 2, 2, 9, dtype=torch.long),
    }
    batch["referents"][0, 0, :, [3, 6]] = batch["referents"][0, 1, :, [5, 7]] = 1
    assert frequent_noun_hits(sl.SpanMaskingCollator(wordpiece), [row], batch).tolist() == [0.5]

    class Model:
        copy = CopyHead(1)

        def encode(self, *_):
            return torch.tensor([9.0, 9, 1, self.sea, 2, 1, 1, 1, 9])[None, :, None]

    for Model.sea, wanted in [(3, [1]), (1, [0])]:
        assert head_hits(Model(), batch, wordpiece).tolist() == wanted


def test_a_run_learns_to_copy_and_keeps_its_head(tagged, tmp_path):
    longer = {"max_steps": 120, "learning_rate": 3e-3}
    copy = written(tmp_path, tagged["corpus"].read_text(encoding="utf-8"))
    run = sl.pretrain(**tagged | longer | {"dev_corpus": copy})
    assert run.metrics["copy_loss"] < run.metrics["initial_copy_loss"] - 1
    assert run.metrics["copy_accuracy"] > run.metrics["initial_copy_accuracy"]
    assert 0 < run.metrics["frequent_noun_accuracy"] < 100 and "sbo_loss" not in run.metrics
    model = sl.SpanBertForPreTraining.from_pretrained(run.path, sbo_weight=0, copy_weight=1)
    assert not model.new_heads and torch.equal(model.copy.v, weights(run.path)["copy.v"])
    assert sl.load(run)("The ferry leaves.", "ferry").mlm


@pytest.mark.parametrize(
    ("keywords", "wanted"),
    [
        ({}, {"mlm", "copy"}),
        ({"copy_weight": 0}, {"mlm"}),
        ({"mention_share": 0}, {"mlm"}),
        ({"objective": "spanbert", "copy_weight": 1}, {"mlm", "sbo", "copy"}),
        ({"objective": "bert", "copy_weight": 1}, {"mlm", "nsp", "copy"}),
    ],
)
def test_each_ablation_has_its_own_losses(tagged, keywords, wanted):
    points = sl.pretrain(**tagged | keywords).history["train"]
    assert {name[:-5] for point in points for name in point if name.endswith("loss")} == wanted


def test_the_preset_is_the_papers():
    given = {"preset": "corefbert-base", "corpus": "x", "output_dir": "y"}
    s = PretrainSettings.from_keywords(given)
    assert (s.masking, s.mention_share, s.copy_weight, s.sbo_weight) == ("word", 0.2, 1, 0)
    assert (s.batch_size, s.max_steps, s.warmup, s.learning_rate) == (256, 33_000, 0.2, 5e-5)
    with pytest.raises(sl.InputError, match="anything to copy"):
        PretrainSettings.from_keywords(given | {"mention_share": 0, "copy_weight": 1})


def test_text_with_no_repeats_trains_mlm_alone(tagged, tmp_path, monkeypatch, capsys):
    def every_word(kind, processes, sentences):
        return "rule", ((text, [(0, text.index(" "))]) for text in sentences)

    monkeypatch.setattr(tags, "_with_spacy", every_word)
    text = "\n\n".join(f"{word} stands here." for word in np.unique(LINES[0].split()))
    run = sl.pretrain(**tagged | {"corpus": written(tmp_path, text)})
    assert all(map(math.isfinite, run.metrics.values())) and run.metrics["hidden_mentions"] == 0
    assert "nothing to copy" in capsys.readouterr().err and "copy.v" not in weights(run.path)


def test_without_spacy_it_says_how_to_install_it(tagged, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    sl.pretrain(**tagged)  # the samples come tagged
    other = {"corpus": written(tmp_path, "\n\n".join(LINES[:9])), "overwrite": True}
    with pytest.raises(sl.InputError, match=r"CorefBERT.*pip install spacy"):
        sl.pretrain(**tagged | other)
