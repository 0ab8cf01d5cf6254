"""Classification with the matrix head."""

import pytest

import spanbert_lite as sl
from spanbert_lite.tasks.classify.data import TextExample
from tests.helpers import SAMPLES, written
from tests.tasks.helpers import FLAT, REVIEWS


def test_descriptions_are_checked_kept_and_replaced_for_one_call(tune, tmp_path):
    with pytest.raises(sl.InputError, match="'organisation' has no description"):
        tune("ner", FLAT, head="matrix", labels={"person": "someone"})
    with pytest.raises(sl.InputError, match="Only --head matrix"):
        tune("ner", FLAT, labels={"person": "someone"})
    labels = written(tmp_path, "good: praise\nbad: blame\n")
    run = tune("classify", REVIEWS, head="matrix", labels=labels)
    labels.write_text("good: fine\nbad: blame\n", "utf-8")
    with pytest.raises(sl.InputError, match="wording changed"):
        tune("classify", REVIEWS, head="matrix", labels=labels, resume=True)
    classify = sl.load(run)
    assert classify.task.learned["descriptions"] == {"bad": "blame", "good": "praise"}
    assert classify("Calm.", labels={"x": "one", "y": "two"}).scores.keys() == {"x", "y"}
    assert classify("Calm.").scores.keys() == {"bad", "good"}


def test_a_pairs_rationale_lies_in_one_of_its_texts(tune):
    classify = sl.load(tune("classify", SAMPLES / "pairs.tsv", head="matrix"))
    pairs = [("The ferry is blue.", "It sails."), ("", "Snow lies on it."), ("Oda left.", "")]
    for pair in pairs:
        why = classify(*pair).rationale
        assert why.text == pair[why.in_pair][why.start : why.end] != ""
    feature = classify.task.features(TextExample("0", "the sea", "the ferry"))[0]
    context = classify.task.hf_tokenizer.decode(
        feature.inputs["input_ids"][slice(*feature.inputs["context"])]
    )
    assert context.replace(" ", "").replace("[UNK]", ":") == "hypothesis:theferrypremise:thesea"
