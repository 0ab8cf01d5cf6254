"""With no flag, nothing is cut: an input is read whole, read in windows, or refused."""

import pytest

import spanbert_lite as sl
from tests.helpers import SAMPLES, qa_row

WHOLE = {"max_seq_length": None}  # the test model reads 130 tokens at once


@pytest.mark.parametrize("words", [40, 400])
@pytest.mark.parametrize("head", ["cls", "matrix"])
def test_the_end_of_a_text_counts(tune, head, words):
    run = tune("classify", SAMPLES / "reviews.csv", head=head, **WHOLE)
    a, b = sl.load(run)(["the sea " * words + end for end in ("bridge", "town")])
    assert a.scores != b.scores


def test_the_end_of_either_text_of_a_pair_counts(tune):
    classify, long = sl.load(tune("classify", SAMPLES / "pairs.tsv", **WHOLE)), "the sea " * 200
    found = classify([long + "town", long + "bridge", long + "town"], [long, long, long + "town"])
    assert len({label.score for label in found}) == 3


def test_a_length_that_is_given_still_cuts(tune):
    classify = sl.load(tune("classify", SAMPLES / "reviews.csv", max_seq_length=32))
    a, b = classify(["the sea " * 40 + end for end in ("bridge", "town")])
    assert a.scores == b.scores


@pytest.mark.parametrize("head", ["concat", "kgat"])
def test_every_sentence_of_the_evidence_counts(tune, head):
    verify = sl.load(tune("verify", SAMPLES / "claims.jsonl", head=head, **WHOLE))
    a, b = (
        verify("It is so.", ["The sea is in the town."] * 30 + [end]) for end in ("Yes.", "No.")
    )
    assert a.scores != b.scores and len(a.evidence) == 31


@pytest.mark.parametrize("head", ["cls", "matrix"])
def test_the_ends_of_options_and_of_a_passage_count(tune, head):
    choose = sl.load(tune("choice", SAMPLES / "choices.csv", head=head, **WHOLE))
    options = ["the " * 75 + end for end in ("sea", "town")]
    assert len(set(choose("Where?", "the sea", options).scores.values())) == 2
    a, b = (
        choose("Where?", "the sea " * 70 + end * 9, ["a", "in the town"]) for end in ("Oda ", "? ")
    )
    assert a.scores != b.scores
    with pytest.raises(sl.InputError, match=r"too long.*--max-seq-length 130"):
        choose("Where?", "the sea", ["the " * 200 + end for end in ("sea", "town")])


@pytest.mark.parametrize("head", ["start-end", "crf", "matrix"])
def test_an_answer_may_be_as_long_as_those_in_the_data(tune, head):
    answer = "when " + "the " * 45 + "town"
    rows = [qa_row(f"{'in ' * k}it. {answer}. It is.", answer, id=str(k)) for k in (1, 90)]
    run = tune("qa", rows, head=head, max_steps=80, learning_rate=5e-3, dropout="never", **WHOLE)
    assert sl.load(run)("Which?", rows[0]["context"]).text == answer


def test_the_end_of_a_question_counts(tune):
    ask = sl.load(tune("qa", SAMPLES / "questions.jsonl", **WHOLE))
    a, b = ask(["the " * 80 + end for end in ("sea?", "town?")], "It is in the sea.")
    assert a.score != b.score
    with pytest.raises(sl.InputError, match="too long"):
        ask("the " * 200, "It is in the sea.")


def test_an_entity_may_be_as_long_as_those_in_the_data(tune):
    words = ["in", "when", *["the"] * 40, "town", "is"]
    rows = [{"tokens": words, "tags": ["O", "B-x", *["I-x"] * 41, "O"]}]
    run = tune("ner", rows, head="matrix", max_steps=40, learning_rate=5e-3, **WHOLE)
    assert run.metrics["f1"] == 100


def test_the_words_between_two_entities_are_never_cut(tune):
    rows = [{"sentence": "<e1>Oda</e1> in <e2>it</e2>", "relation": r} for r in ("in", "Other")]
    relate = sl.load(tune("relation", rows, **WHOLE))
    assert relate("the " * 300 + "Oda and Ilse" + " the" * 300, "Oda", "Ilse").label
    with pytest.raises(sl.InputError, match="too long"):
        relate("Oda " + "the " * 300 + "Ilse", "Oda", "Ilse")


def test_a_mention_may_be_as_long_as_those_in_the_data(tune, capsys):
    words = ["sea"] * 40 + ["is", "it"]
    document = [{"sentences": [words], "clusters": [[[0, 39], [41, 41]]]}]
    resolver = sl.load(tune("coref", document))
    assert "cannot be found" not in capsys.readouterr().err
    [example] = resolver.task.read(document, True, {})
    assert [0, 39] in resolver.task.features(example)[0].notes.tolist()
    assert resolver.task.settings.max_span_width == 40
