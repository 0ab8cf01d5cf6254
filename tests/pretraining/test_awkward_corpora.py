"""Text that a careless reader would lose, join or choke on."""

import numpy as np
import pytest
import torch

import spanbert_lite as sl
from spanbert_lite.pretraining.data import prepare_data
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.text.corpus import load_corpus
from spanbert_lite.text.tokenizer import structural_ids
from tests.helpers import LINES


@pytest.fixture
def prepared(tmp_path, wordpiece):
    def prepare(text):
        path = tmp_path / "corpus.txt"
        path.write_bytes(text.encode())
        settings = PretrainSettings(corpus=path, output_dir=tmp_path / "run")
        data = prepare_data([path], [], wordpiece, settings)
        blocks = [part[i]["input_ids"] for part in (data.train, data.dev) for i in range(len(part))]
        for ids in blocks:
            assert (ids[0], ids[-1]) == (wordpiece.cls_token_id, wordpiece.sep_token_id)
            assert not np.isin(ids[1:-1], structural_ids(wordpiece)).any()
            assert len(ids) <= 128
        assert len(data.train) and len(data.dev)
        trained = np.concatenate(blocks[: len(data.train)])
        assert data.counts.sum() == len(trained) - 2 * len(data.train)
        return path, blocks

    return prepare


@pytest.mark.parametrize("stops", [".", ""], ids=["sentences", "no full stops"])
def test_one_long_line_keeps_every_piece_in_order_and_gets_a_dev_split(prepared, wordpiece, stops):
    text = " ".join(LINES * 3).replace(".", stops)
    _, blocks = prepared(text)
    expected = wordpiece(text, add_special_tokens=False, verbose=False)["input_ids"]
    assert np.concatenate([ids[1:-1] for ids in blocks]).tolist() == expected


def test_tiny_documents_stay_apart_and_train(prepared, wordpiece, bert, quick):
    documents = ["Sea.", "The tide.", "the", "Salt Hall.", "A ship.", "Eddlewick"]
    path, blocks = prepared("\n\n".join(documents))
    assert sorted(ids.tolist() for ids in blocks) == sorted(wordpiece(documents)["input_ids"])
    model, collator = (
        sl.SpanBertForPreTraining.from_pretrained(bert),
        sl.SpanMaskingCollator(wordpiece),
    )
    for seed in range(100):
        batch = collator([blocks[seed % 6]], [np.random.default_rng(seed)])
        assert (batch["labels"] != -100).any()
        assert model(**batch)["loss"].isfinite()
    assert np.isfinite(sl.pretrain(**quick | {"corpus": path, "batch_size": 1}).metrics["mlm_loss"])


def test_a_messy_file(prepared, wordpiece):
    text = (
        "\ufeffThe sign says [SEP] in red.\r\nUnder it is [MASK] and [PAD].\r\n\t \r\n"
        "[CLS] is on the boat.\r\nIt is blue.\r\n\r\n\r\n\r\nThe last sign fell down.\r\n"
    )
    path, blocks = prepared(text)
    corpus = load_corpus([path], wordpiece)
    assert np.searchsorted(corpus.sentence_ends, corpus.document_ends, "right").tolist() == [
        2,
        4,
        5,
    ]
    for seed in range(50):
        batch = sl.SpanMaskingCollator(wordpiece, seed=seed)(blocks)
        assert not torch.isin(batch["labels"], torch.tensor(structural_ids(wordpiece))).any()


def test_two_sentences_with_no_repeated_word_train(prepared, quick):
    path, _ = prepared("Gulls wheel above grey slate roofs.\nOne boy mends his father's net.\n")
    run = sl.pretrain(**quick | {"corpus": path})
    assert np.isfinite(list(run.metrics.values())).all()
    assert run.metrics["steps"] == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "empty"), (" \n\n", "empty"), ("\u200b", "empty"), ("the", "too short")],
)
def test_too_little_text_is_refused(prepared, text, message):
    with pytest.raises(sl.InputError, match=message):
        prepared(text)
