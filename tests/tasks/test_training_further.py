"""A run that is trained further loses nothing that it knew."""

import pytest
import torch

import spanbert_lite as sl
from spanbert_lite.tasks.base import Task
from tests.helpers import SAMPLES, qa_row, stopped_then_resumed, weights, written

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
    assert tagger.labels == ["place", "water", "air"] and tagger.task.settings.head == head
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
    assert "trained_share" in run.metrics or run.metrics["best_step"] == 0


def test_without_an_earlier_label_training_goes_only_as_far_as_it_must(tune, monkeypatch):
    first = tune("classify", texts(sea="wet", town="dry", bridge="high"), **FIT)
    new = texts(sea="wet", fog="damp")
    run = tune("classify", new, "next", model=first, **FIT)
    monkeypatch.setattr(Task, "may_forget", lambda *_: [])
    whole = tune("classify", new, "whole", model=first, **FIT)
    share, key = run.metrics["trained_share"], "bert.pooler.dense.weight"
    assert run.metrics["accuracy"] == 100 and 0 < share < 1
    between = weights(first.path)[key].lerp(weights(whole.path)[key], share)
    torch.testing.assert_close(weights(run.path)[key], between)


def test_a_reader_still_abstains_after_questions_that_all_have_answers(tune):
    rows = [qa_row("It is at sea.", "sea"), qa_row("It is not.", "", id="none")]
    run = tune("qa", rows[:1], "next", model=tune("qa", rows, **FIT), **FIT)
    assert [sl.load(run)(row["question"], row["context"]).text for row in rows] == ["sea", ""]


def test_with_every_label_in_the_new_data_all_of_the_training_is_kept(tune):
    rows = texts(sea="wet", town="dry")
    run = tune("classify", rows, "next", model=tune("classify", rows), **FIT)
    assert "trained_share" not in run.metrics


def test_a_new_mlm_head_counts_as_trained_only_once_it_beats_frequencies(
    family_folder, quick, tmp_path, capsys
):
    text = written(tmp_path, "".join(f"the sea is near the town {k}.\n\n" for k in range(200)))
    quick |= {"model": family_folder("bert", "AutoModel"), "corpus": text, "sbo_weight": 0}
    short = sl.pretrain(**quick | {"max_steps": 1, "learning_rate": 1e-9, "masking": "piece"})
    with pytest.raises(sl.InputError, match="no trained MLM head"):
        sl.load(short)
    more = {"model": short, "output_dir": tmp_path / "long", "max_steps": 60, "learning_rate": 5e-3}
    long = sl.pretrain(**quick | more | {"masking": "piece"})
    assert capsys.readouterr().err.count("MLM head new") == 2
    assert sl.load(long)("the sea is near the town", "near")


def test_the_negative_label_stays_though_the_new_data_lacks_it(tune):
    def rows(*labels):
        return [{"sentence": f"<e1>sea</e1> {y} <e2>town</e2>", "relation": y} for y in labels]

    first = tune("relation", rows("near", "in", "no_relation"))
    run = tune("relation", rows("near", "far"), "next", model=first)
    assert sl.load(run).task.learned["negative_label"] == "no_relation"


def test_multi_keeps_a_task_that_the_new_files_lack(tune, capsys):
    entities, classes = tagged(sea="water"), texts(sea="wet", town="dry")
    choices = SAMPLES / "choices.csv"
    first = tune("multi", [entities, classes], tasks=["ner", "classify"])
    tune_on = {"tasks": ["choice", "classify"], "model": first, **STILL}
    run = tune("multi", [choices, classes], "next", **tune_on)
    assert sl.load(run, task="ner").labels == ["water"]
    assert "examples of the task ner" in capsys.readouterr().err


def test_one_example_that_dev_cannot_measure_does_not_end_the_guard(tune, capsys):
    first = tune("ner", tagged(sea="water", town="place"))
    only_water = tagged(sea="water")
    tune(
        "ner", tagged(fog="water", town="place"), "next", model=first, dev_file=only_water, **STILL
    )
    assert "examples of the label 'place'" in capsys.readouterr().err
