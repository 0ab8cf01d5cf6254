import numpy as np
import pytest

from spanbert_lite import InputError
from spanbert_lite.text import corpus as cache
from spanbert_lite.text.corpus import (
    RANDOM,
    Corpus,
    Split,
    hold_out,
    load_corpus,
    make_pairs,
    pack_blocks,
)
from spanbert_lite.text.tokenizer import TextTokenizer
from tests.helpers import ARTICLES, LINES


def word_starts(ids):
    return np.r_[True, ids[1:] == 0]


def random_corpus(seed, documents=None):
    """Piece 0 starts a word and piece 1 continues one."""
    rng = np.random.default_rng(seed)
    sentences = rng.integers(1, 12, documents or rng.integers(1, 40))
    sentence_ends = np.cumsum(rng.integers(3, rng.choice([8, 60]), sentences.sum()))
    ids = rng.integers(2, size=sentence_ends[-1])
    ids[::4] = 0
    return Corpus("", ids, sentence_ends, sentence_ends[np.cumsum(sentences) - 1], np.bincount(ids))


def covered(ranges):
    return [i for start, end in ranges for i in range(start, end)]


def test_the_cache_holds_the_text(tokenizer):
    corpus = load_corpus([ARTICLES], tokenizer)
    expected = np.concatenate(TextTokenizer(tokenizer).ids([" " + line for line in LINES]))
    assert corpus.ids.tolist() == expected.tolist()
    assert len(corpus.documents) == 20
    assert np.isin(corpus.document_ends, corpus.sentence_ends).all()
    assert corpus.counts.tolist() == np.bincount(expected, minlength=len(tokenizer)).tolist()
    assert isinstance(corpus.ids.base, np.memmap)


def test_documents_survive_the_edges_of_chunks(wordpiece, tmp_path):
    path = tmp_path / "many.txt"
    path.write_text("the\nsea\n\n\u200b\n\n" * 3000, encoding="utf-8")
    assert load_corpus([path], wordpiece).document_ends.tolist() == list(range(2, 6001, 2))


def test_the_cache_is_keyed_on_content_tokenizer_and_field(wordpiece, bpe, tmp_path, monkeypatch):
    path, copy = tmp_path / "a.jsonl", tmp_path / "b.jsonl"
    for file in (path, copy):
        file.write_text('{"text": "The tide.", "title": "Sea"}', encoding="utf-8")
    keys = [load_corpus([path], *rest).key for rest in [[wordpiece], [bpe], [wordpiece, "title"]]]
    path.write_text('{"text": "The tidy.", "title": "Sea"}', encoding="utf-8")
    assert len({*keys, load_corpus([path], wordpiece).key}) == 4
    monkeypatch.setattr(cache, "_build", lambda *_: pytest.fail("tokenised twice"))
    assert load_corpus([copy], wordpiece).key == keys[0]


def test_a_damaged_cache_is_rebuilt(wordpiece, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANBERT_LITE_CACHE", str(tmp_path))
    expected = load_corpus([ARTICLES], wordpiece).ids.tolist()
    next(tmp_path.glob("corpora/*/ids.bin")).write_bytes(b"cut")
    assert load_corpus([ARTICLES], wordpiece).ids.tolist() == expected


@pytest.mark.parametrize("seed", range(60))
def test_the_split_and_the_blocks_keep_every_token_once(seed):
    corpus, size = random_corpus(seed), 30
    train, dev = hold_out(corpus, word_starts)
    assert sorted(covered(train.documents) + covered(dev.documents)) == list(range(len(corpus.ids)))
    assert 0 < dev.tokens <= max(4, len(corpus.ids) / 4)
    if len(corpus.documents) >= 20:
        assert np.isin(dev.documents, corpus.documents).all()

    blocks = pack_blocks(train, size, word_starts)
    assert covered(blocks) == covered(train.documents)
    for start, end in blocks:
        assert end - start <= size
        assert not ((start < corpus.document_ends) & (corpus.document_ends < end)).any()
        if end not in train.documents:  # greedy: the next sentence end is out of reach
            assert corpus.sentence_ends[corpus.sentence_ends > end][0] - start > size
            if end not in corpus.sentence_ends:  # cut only if too long, and then between words
                assert not ((start < corpus.sentence_ends) & (corpus.sentence_ends < end)).any()
                assert corpus.ids[end] == 0


def test_pairs_follow_the_nsp_recipe():
    corpus = random_corpus(1, documents=400)
    split = Split(corpus, corpus.documents)
    pairs = make_pairs(split, split, 40, np.random.default_rng(0))
    a_start, a_end, b_start, b_end, label = pairs.T
    first, last = (np.searchsorted(corpus.document_ends, x, "right") for x in (a_start, b_end - 1))
    assert ((first != last) == (label == RANDOM)).all()
    assert (b_start >= a_end)[label != RANDOM].all()
    assert (a_end > a_start).all() and (b_end > b_start).all()
    assert (a_end - a_start + b_end - b_start).max() == 40
    assert 0.5 < label.mean() < 0.75  # above a half: a lone sentence is always paired at random
    # Displaced sentences are reused, so with room to spare every piece is in one A or true B.
    roomy = make_pairs(split, split, 10_000, np.random.default_rng(0))
    used = covered(roomy[:, :2]) + covered(roomy[roomy[:, 4] != RANDOM, 2:4])
    assert sorted(used) == list(range(len(corpus.ids)))


def test_pairs_need_two_documents():
    corpus = random_corpus(0, documents=1)
    split = Split(corpus, corpus.documents)
    with pytest.raises(InputError, match="two or more"):
        make_pairs(split, split, 40, np.random.default_rng(0))
