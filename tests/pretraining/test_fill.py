import pytest
import torch
from transformers import AutoModelForMaskedLM

import spanbert_lite as sl
from tests.helpers import ARTICLES, LINES

TEXT = "The  tide runs past the island of Skerrow."


@pytest.fixture(scope="module", params=["bert", "roberta"])
def run(request, family_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fill")
    model = family_folder(request.param)
    return sl.pretrain(corpus=ARTICLES, model=model, output_dir=folder, max_steps=2, device="cpu")


@pytest.fixture(scope="module")
def fill(run):
    return sl.load(run, device="cpu")


def test_the_guesses_are_those_of_the_two_heads(run, fill):
    result = fill(TEXT, "the island", top_k=2)
    assert TEXT[result.start : result.end] == "the island"
    encoding = fill.tokenizer(TEXT, return_tensors="pt")
    s, e = encoding.char_to_token(result.start), encoding.char_to_token(result.end - 1)
    ids = encoding["input_ids"]
    ids[0, s : e + 1] = fill.tokenizer.mask_token_id
    mlm = AutoModelForMaskedLM.from_pretrained(run.path)(ids).logits[0, e].softmax(-1)
    x, head = fill.model.encoder(ids)[0][0], fill.model.sbo
    y = head(x[s - 1], x[e + 1], torch.tensor(e - s))
    sbo = (fill.model.embeddings @ y + head.bias).softmax(-1)
    for guesses, expected in [(result.mlm, mlm), (result.sbo, sbo)]:
        assert len(guesses) == e - s + 1
        for piece, p in guesses[-1]:
            assert p == pytest.approx(expected[fill.tokenizer.vocab[piece]].item(), rel=1e-4)
    assert "MLM guesses" in repr(result) and "SBO guesses" in result._repr_html_()


def test_three_ways_to_name_a_span_agree(fill):
    by_phrase = fill(TEXT, "the")
    assert fill(TEXT, (20, 23)) == by_phrase
    assert fill(TEXT.replace("the", "[MASK]")).sbo == by_phrase.sbo


def test_a_phrase_prefers_a_whole_word_and_widens_to_pieces(fill):
    assert fill("the island is here", "is").start == 11
    widened = fill(TEXT, (21, 22))
    assert TEXT[widened.start : widened.end] == "the"


def test_long_texts_long_spans_and_edges(fill):
    text = " ".join(LINES)
    assert fill(text, "silver compass").start == text.index("silver compass")
    long = fill(text, (100, 250))
    assert len(long.sbo) == 20 < len(long.mlm) and "first 20" in repr(long)
    edge = fill(TEXT, "The")
    assert edge.sbo == [] and edge.mlm and "each side" in repr(edge)


@pytest.mark.parametrize("span", ["whale", "", (5, 5), (0, 99), (3, 4), None, 4, ["tide", "runs"]])
def test_a_span_that_is_not_there_is_refused(fill, span):
    with pytest.raises(sl.InputError):
        fill(TEXT, span)


def test_users_text_stays_text(fill):
    page = fill("A <script>alert(1)</script> costs $x$ here.", "costs")._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page and "$x$" not in page


def test_untrained_heads_never_guess(family_folder):
    result = sl.load(family_folder("bert"))(TEXT, "tide")
    assert result.sbo == [] and "no trained SBO head" in repr(result)
    with pytest.raises(sl.InputError, match="no trained MLM head"):
        sl.load(family_folder("bert", "AutoModel"))
