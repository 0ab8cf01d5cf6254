"""Words that continued pre-training adds to the vocabulary."""

import random

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

import spanbert_lite as sl
from spanbert_lite.pretraining import new_words
from spanbert_lite.training import best
from tests.helpers import LINES, stopped_then_resumed, weights

TERMS = ["tessellite", "marrowgrass", "brindlewort"]


@pytest.fixture
def domain(quick, tmp_path):
    """Keywords for the default recipe, on text full of terms that the vocabulary splits."""
    rng, corpus = random.Random(0), tmp_path / "domain.txt"
    lines = [f"The {rng.choice(TERMS)} is in the {rng.choice(TERMS)} of b52." for _ in range(200)]
    corpus.write_text("\n\n".join([*lines, "The quillback is in the sea."]), encoding="utf-8")
    del quick["preset"]
    return quick | {"corpus": corpus, "max_steps": 20, "learning_rate": 3e-3}


def added(run, start):
    before, after = (AutoTokenizer.from_pretrained(f).get_vocab() for f in (start, run.path))
    assert before.items() <= after.items()
    return after.keys() - before.keys()


@pytest.mark.parametrize("family", ["bert", "distilbert", "albert", "electra"])
def test_tokenizer_and_weights_agree_in_plain_transformers(domain, family_folder, family, tmp_path):
    start = family_folder(family)
    run = sl.pretrain(**domain | {"model": start})
    assert added(run, start) == set(TERMS)  # not the rare word, nor the one with digits

    tokenizer = AutoTokenizer.from_pretrained(run.path)
    stock, ours = AutoModelForMaskedLM.from_pretrained(run.path), sl.load(run, device="cpu").model
    assert stock.config.vocab_size == len(tokenizer)
    assert tokenizer.tokenize("tessellite brindlewort") == ["tessellite", "brindlewort"]
    assert "tessellite" not in tokenizer.tokenize("protessellite")
    ids = tokenizer("The tessellite is in the marrowgrass.", return_tensors="pt")["input_ids"]
    logits = ours.mlm(ours.encode(ids, None)) @ ours.embeddings.T + ours.mlm.bias
    torch.testing.assert_close(stock(ids).logits, logits)

    again = sl.pretrain(**domain | {"model": run, "output_dir": tmp_path / "again"})
    assert added(again, run.path) == set()
    assert again.metrics["initial_mlm_loss"] == pytest.approx(run.metrics["mlm_loss"])


def test_a_new_word_starts_from_its_subwords(domain):
    run = sl.pretrain(**domain | {"learning_rate": 1e-9}, keep="last")
    old, new = (AutoTokenizer.from_pretrained(f) for f in (domain["model"], run.path))
    rows = weights(run.path)["bert.embeddings.word_embeddings.weight"]
    subwords = rows[old.encode(TERMS[0], add_special_tokens=False)]
    word = rows[new.convert_tokens_to_ids(TERMS[0])]
    assert torch.cosine_similarity(word, subwords.mean(0), dim=0) > 0.9999
    torch.testing.assert_close(word.norm(), subwords.norm(dim=1).mean())


def test_the_vocabulary_stays_where_new_words_would_not_help(domain, family_folder, monkeypatch):
    def adds(**keywords):
        keywords = domain | keywords
        return added(sl.pretrain(**keywords, overwrite=True), keywords["model"])

    familiar = domain["corpus"].with_name("familiar.txt")
    familiar.write_text("\n".join([*LINES, "The tessellite. " * 9]), encoding="utf-8")
    with monkeypatch.context() as patch:
        patch.setattr(new_words, "LEAST_SAVING", 0.5)
        assert not adds(corpus=familiar)
        assert len(adds(corpus=familiar, new_words=1)) == 1  # unless they are asked for
    assert not adds(max_tokens=20)  # the run would hardly meet them
    assert not adds(model=family_folder("roberta"))
    assert not adds(preset="paper")
    assert not adds(new_words=0)
    monkeypatch.setattr(new_words, "WIDEST_MODEL", 16)
    assert not adds()


def test_a_run_that_only_does_harm_gives_back_the_starting_vocabulary(domain, monkeypatch):
    monkeypatch.setattr(best, "chosen_share", lambda losses: 0.0)
    run = sl.pretrain(**domain)
    assert not added(run, domain["model"])
    torch.testing.assert_close(weights(run.path), weights(domain["model"]), atol=0, rtol=0)


def test_a_run_with_new_words_resumes(domain, monkeypatch, tmp_path):
    def train(name, **more):
        return sl.pretrain(**domain | {"output_dir": tmp_path / name}, **more)

    whole, resumed = train("whole"), stopped_then_resumed(train, monkeypatch)
    torch.testing.assert_close(weights(resumed.path), weights(whole.path), atol=0, rtol=0)


def test_words_are_counted_in_parts_from_all_over_a_large_corpus(domain, monkeypatch):
    monkeypatch.setattr(new_words, "SAMPLE_PARTS", 4)
    monkeypatch.setattr(new_words, "PART_TOKENS", 200)
    lines = [f"The {term} is in the sea." for term in TERMS for _ in range(200)]
    domain["corpus"].write_text("\n\n".join(lines), encoding="utf-8")
    assert added(sl.pretrain(**domain), domain["model"]) == set(TERMS)


def test_it_is_refused_where_it_cannot_apply(domain, family_folder):
    with pytest.raises(sl.InputError, match="needs a WordPiece vocabulary"):
        sl.pretrain(**domain | {"model": family_folder("roberta")}, new_words=5)
    with pytest.raises(sl.InputError, match="from scratch"):
        sl.pretrain(**domain | {"model": None}, from_scratch="tiny", new_words=5)
