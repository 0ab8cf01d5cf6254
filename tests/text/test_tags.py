import sys

import numpy as np
import pytest

import spanbert_lite as sl
from spanbert_lite.cli import prepare
from spanbert_lite.cli.main import main
from spanbert_lite.pretraining.data import prepare_data
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.text import tags as module
from spanbert_lite.text.corpus import load_corpus
from spanbert_lite.text.tags import BEGIN, INSIDE, OUTSIDE, piece_tags, with_tags
from tests.helpers import ARTICLES


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SPANBERT_LITE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def rules(monkeypatch):
    """A tagger that knows one entity."""
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "GPE", "pattern": "Skerrow"}])
    monkeypatch.setattr(module, "_load_spacy", lambda _: nlp)


def phrases(ids, tags, tokenizer):
    groups = np.split(np.arange(len(ids)), np.flatnonzero(tags != INSIDE))
    return [tokenizer.decode(ids[g]).strip() for g in groups if len(g) and tags[g[0]] == BEGIN]


def test_touching_spans_stay_apart_and_a_shared_token_goes_to_the_first():
    offsets = [(0, 2), (2, 5), (6, 9), (10, 14), (15, 16)]
    assert piece_tags(offsets, [(0, 5), (6, 11), (11, 14)]).tolist() == [1, 2, 1, 2, 0]
    assert piece_tags([], [(0, 1)]).tolist() == []


@pytest.mark.real
def test_the_real_tagger(real_tagger, tokenizer, tmp_path):
    file = tmp_path / "text.txt"
    lines = [
        "\u200b",
        "🐑 灯台.",
        "In 1921,   Mary Smith sold the old boat to three men in London.",
    ]
    file.write_text("\n".join(lines), encoding="utf-8")
    found = {}
    for kind in module.PIPES:
        corpus = with_tags(kind, load_corpus([file], tokenizer), [file], tokenizer)
        found[kind] = phrases(corpus.ids, *corpus.tags.values(), tokenizer)
    assert found["entity"][-2:] == ["Mary Smith", "London"]  # no date, and no number
    assert found["noun-phrase"][-4:] == ["Mary Smith", "the old boat", "three men", "London"]
    assert found["noun"][-5:] == ["Mary", "Smith", "boat", "men", "London"]


@pytest.mark.real
def test_prepared_tags_need_no_spacy_and_equal_those_of_one_process(
    real_tagger, quick, monkeypatch
):
    tokenizer = sl.load_tokenizer(quick["model"])
    corpus = load_corpus([ARTICLES], tokenizer)
    alone = with_tags("entity", corpus, [ARTICLES], tokenizer).tags["tags"].copy()
    monkeypatch.setenv("SPANBERT_LITE_CACHE", str(quick["output_dir"].parent / "other"))
    monkeypatch.setattr(prepare, "TOKENS_PER_PROCESS", 10)
    main(
        [
            "prepare",
            "--corpus",
            str(ARTICLES),
            "--tokenizer",
            str(quick["model"]),
            "--tags",
            "entity",
        ]
    )
    monkeypatch.setitem(sys.modules, "spacy", None)
    assert np.array_equal(with_tags("entity", corpus, [ARTICLES], tokenizer).tags["tags"], alone)
    assert sl.pretrain(**quick, masking="entity").metrics["steps"] == 6


def test_without_spacy_the_error_says_what_to_install(quick, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(sl.InputError, match="spacy download en_core_web_sm"):
        sl.pretrain(**quick, masking="noun-phrase")


@pytest.mark.parametrize("objective", ["spanbert", "bert"])
def test_tags_follow_their_tokens_into_examples(rules, tokenizer, objective):
    settings = PretrainSettings(
        corpus=[ARTICLES], output_dir="", masking="entity", objective=objective
    )
    data, found = prepare_data([ARTICLES], [], tokenizer, settings), []
    for index in range(len(data.train)):
        ids, tags = (data.train[index][name] for name in ("input_ids", "tags"))
        assert len(ids) == len(tags) == data.train.lengths[index]
        assert tags[0] == tags[-1] == OUTSIDE
        found += phrases(ids, tags, tokenizer)
    assert len(found) > 10 and all("Skerrow".startswith(text) for text in found)


def test_text_with_no_entity_is_reported(rules, quick, tmp_path, capsys):
    file = tmp_path / "plain.txt"
    file.write_text(ARTICLES.read_text(encoding="utf-8").lower(), encoding="utf-8")
    sl.pretrain(**quick | {"corpus": file}, masking="entity")
    assert "found no entity" in capsys.readouterr().err


def test_text_that_changes_meanwhile_is_not_cached(rules, wordpiece, tmp_path):
    file = tmp_path / "text.txt"
    file.write_text("Skerrow is small.", encoding="utf-8")
    corpus = load_corpus([file], wordpiece)
    file.write_text("Skerrow is large.", encoding="utf-8")
    with pytest.raises(sl.InputError, match="changed"):
        with_tags("entity", corpus, [file], wordpiece)
    assert not list((tmp_path / "cache").rglob("tags.bin"))
