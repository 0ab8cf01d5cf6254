"""A run that is trained further loses nothing that it knew."""

import pytest
import torch

import spanbert_lite as sl
from tests.helpers import SAMPLES, qa_row, stopped_then_resumed, weights

STILL = {"learning_rate": 1e-9}
FIT = {"max_steps": 40, "learning_rate": 5e-3}


def texts(**labels):
    return [{"text": f"the {word}", "label": label} for word, label in labels.items()]


def tagged(**types):
    return [{"tokens": ["the", word], "tags": ["O", f"B-{kind}"]} for word, kind in types.items()]


@pytest.mark.parametrize("is_stopped", [False, True])
def test_training_that_only_does_harm_keeps_the_starting_weights(tune, monkeypatch, is_stopped):
    right, wrong = texts(sea="wet", town="dry"), texts(sea="dry", town="wet")
    first = tune("classify", right, **FIT)

    def train(name, **more):
        return tune("classify", wrong, name, model=first, dev_file=right, **FIT, **more)

    run = stopped_then_resumed(train, monkeypatch, save_steps=5) if is_stopped else train("next")
    assert (run.metrics["accuracy"], run.metrics["best_step"]) == (100, 0)
    torch.testing.assert_close(weights(run.path), weights(first.path), atol=0, rtol=0)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_new_label_joins_the_old_ones(tune, family_folder, family):
    first = tune(
        "classify", texts(sea="wet", town="dry", bridge="high"), model=family_folder(family), **FIT
    )
    run = tune("classify", texts(sea="wet", fog="damp"), "next", model=first, **STILL)
    before, after = (sl.load(each)("the town").scores for each in (first, run))
    assert after.keys() == {"wet", "dry", "high", "damp"}
    assert after["dry"] / after["high"] == pytest.approx(before["dry"] / before["high"], rel=1e-3)


@pytest.mark.parametrize("head", ["tags", "crf", "matrix"])
def test_a_new_type_joins_the_old_ones_and_the_head_is_inherited(tune, head):
    old = tagged(sea="water", town="place")
    first = tune("ner", old, head=head, **FIT)
    run = tune("ner", tagged(sea="water", fog="air"), "next", model=first, dev_file=old, **STILL)
    tagger = sl.load(run)
    assert tagger.labels == ["place", "water", "air"] and tagger.task.options["head"] == head
    assert "place" in [entity.label for entity in tagger("the town")] or head == "matrix"


def test_kgat_and_the_bilinear_head_grow_too(tune, capsys):
    claims = [
        {"claim": "It is.", "evidence": ["the sea"], "label": y} for y in ("yes", "no", "maybe")
    ]
    first = tune("verify", claims[:2], head="kgat")
    assert sl.load(tune("verify", claims[1:], "next", model=first)).labels == ["no", "yes", "maybe"]
    assert "kgat head loaded" in capsys.readouterr().err

    entities = [[{"sent_id": 0, "pos": [k, k + 1]}] for k in (0, 1)]
    facts = [
        {
            "title": r,
            "sents": [["sea", "town"]],
            "vertexSet": entities,
            "labels": [{"h": 0, "t": 1, "r": r}],
        }
        for r in ("near", "in")
    ]
    first = tune("doc-relation", facts[:1], "facts")
    assert sl.load(tune("doc-relation", facts, "more", model=first)).labels == ["near", "in"]
    assert "bilinear head loaded" in capsys.readouterr().err


def test_a_reader_keeps_its_threshold(tune):
    rows = [qa_row("It is at sea.", "sea"), qa_row("It is not.", "", id="none")]
    first = tune("qa", rows)
    run = tune("qa", rows[:1], "next", model=first)
    assert sl.load(run).threshold == sl.load(first).threshold is not None


def test_a_pronoun_model_keeps_its_threshold(tune):
    gap = SAMPLES / "pronouns.gap.tsv"
    first = tune("pronoun", gap, **FIT)
    run = tune("pronoun", SAMPLES / "pronouns.csv", "next", model=first)
    assert run.metrics["threshold"] == first.metrics["threshold"]
