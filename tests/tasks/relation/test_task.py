import json
import random

import pytest
import torch
import transformers

import spanbert_lite as sl
from spanbert_lite.tasks.relation.data import BRACKETS, RelationExample, RelationReader
from spanbert_lite.tasks.relation.task import mark
from spanbert_lite.text.tokenizer import TextTokenizer
from tests.helpers import FAMILIES, SAMPLES, command, written

TACRED, SEMEVAL = SAMPLES / "relations.tacred.json", SAMPLES / "relations.semeval.txt"
IDS = {name: -k for k, name in enumerate([*BRACKETS, "SUBJ=P", "OBJ=L", "SEP"], start=1)}
MODES = {
    "ner": "in OBJ=L , SUBJ=P was",
    "text": "in OBJ_START the sea OBJ_END , SUBJ_START she SUBJ_END was",
    "text_ner": "in OBJ_START the sea OBJ_END , SUBJ_START she SUBJ_END was SEP SUBJ=P SEP OBJ=L",
    "ner_text": "in OBJ=L , SUBJ=P was SEP she SEP the sea",
}


@pytest.mark.parametrize("mode", MODES)
def test_each_feature_mode(tokenizer, mode):
    encoder, wanted = TextTokenizer(tokenizer), []
    for k, word in enumerate(MODES[mode].split()):
        wanted += [IDS[word]] if word in IDS else encoder.ids([" " * (k > 0) + word])[0].tolist()
    example = RelationExample("0", "in the sea , she was", (13, 16), (3, 10), "P", "L")
    assert mark(example, mode, encoder, IDS, IDS["SEP"], room=99) == (wanted, False)


@pytest.mark.parametrize("mode", MODES)
def test_a_long_sentence_keeps_both_entities(wordpiece, mode):
    rng, encoder = random.Random(0), TextTokenizer(wordpiece)
    for _ in range(100):
        a, b, c, d, e = ("the " * rng.choice([1, 1, 3, 40]) for _ in range(5))
        spans = [(len(a), len(a + b)), (len(a + b + c), len(a + b + c + d))]
        example = RelationExample("0", a + b + c + d + e, *rng.sample(spans, 2), "P", "L")
        whole, room = mark(example, mode, encoder, IDS, IDS["SEP"], 999)[0], rng.randint(14, 60)
        ids, cut = mark(example, mode, encoder, IDS, IDS["SEP"], room)
        assert (len(ids), cut) == (min(room, len(whole)), len(whole) > room)
        assert [i for i in ids if i < 0] == [i for i in whole if i < 0]


def test_it_learns_and_every_way_of_using_it_agrees(tune, tmp_path, capsys):
    run = tune("relation", SEMEVAL, max_steps=80, learning_rate=5e-3)
    assert run.metrics["macro_f1"] > 90
    assert "macro_f1" in run.history["dev"][-1], "directed labels choose SemEval's score"
    evaluated = command(capsys, "evaluate", "--model", run.path, "--input", SEMEVAL)
    command(capsys, "predict", "--model", run.path, "--input", SEMEVAL, "--output", tmp_path / "p")
    assert evaluated.pop("baseline_macro_f1") < evaluated["macro_f1"]
    assert command(capsys, "score", "tacred", SEMEVAL, tmp_path / "p") == evaluated
    assert evaluated["macro_f1"] == run.metrics["macro_f1"]

    relate, text = sl.load(run), "The storm caused a flood in the valley."
    found = relate(text, (4, 9), (19, 24))
    assert found.label == "Cause-Effect(e1,e2)" and found == relate(text, "storm", "flood")
    assert sum(found.scores.values()) == pytest.approx(1)
    for subject, message in [((4, 99), "outside"), ("e", "not an entity"), ((19, 21), "overlap")]:
        with pytest.raises(sl.InputError, match=message):
            relate(text, subject, "flood")


@pytest.mark.parametrize("family", FAMILIES)
def test_markers_are_saved_and_transformers_gives_the_same_scores(tune, family_folder, family):
    run = tune("relation", TACRED, model=family_folder(family))
    relate, example = sl.load(run), RelationReader(TACRED).checked()[0]
    ids = relate.task.features(example)[0].inputs["input_ids"]
    assert len(set(relate.task.marker_ids.values()) & set(ids.tolist())) == 2
    spelled = RelationExample(
        "0", "[unused5] [unused6] a b", (20, 21), (22, 23), "PERSON", "PERSON"
    )
    typed = relate.task.features(spelled)[0].inputs["input_ids"]
    assert sum(i in relate.task.marker_ids.values() for i in typed) == 2, (
        "text cannot forge a marker"
    )

    stock = transformers.AutoModelForSequenceClassification.from_pretrained(run.path)
    p = stock(torch.tensor(ids)[None]).logits[0].softmax(0).tolist()
    wanted = {stock.config.id2label[k]: value for k, value in enumerate(p)}
    assert relate.many([example])[0].scores == pytest.approx(wanted, abs=1e-5)


def test_maps_do_not_depend_on_the_order_of_the_file(tune):
    rows = json.loads(TACRED.read_text(encoding="utf-8"))
    a, b = (sl.load(tune("relation", x, str(k))).task for k, x in enumerate([rows, rows[::-1]]))
    assert a.learned == b.learned and a.labels[0] == "no_relation"


def test_an_unknown_label_is_a_reported_mistake_and_an_unknown_type_an_error(
    tune, tmp_path, capsys
):
    run, [row, *_] = tune("relation", TACRED), json.loads(TACRED.read_text(encoding="utf-8"))
    path = written(tmp_path, json.dumps([row | {"relation": "sailed_to"}]))
    found, errors = command(capsys, "evaluate", "--model", run.path, "--input", path, errors=True)
    assert f"{path.name}: id r1 has the label 'sailed_to'" in errors
    assert found["accuracy"] == found["recall"] == 0
    with pytest.raises(sl.InputError, match="subject type 'SHIP'"):
        sl.load(run)("a b", "a", "b", "SHIP", "PERSON")


def test_going_on_from_a_run_keeps_its_markers(tune):
    first, rows = tune("relation", TACRED), json.loads(TACRED.read_text(encoding="utf-8"))
    second = tune("relation", [row | {"obj_type": "ISLE"} for row in rows], "b", model=first.path)
    old, new = (sl.load(run).task.marker_ids for run in (first, second))
    assert new.items() > old.items() and len(set(new.values())) == len(new)


def test_a_blank_type_is_reported(tune, capsys):
    rows = json.loads(TACRED.read_text(encoding="utf-8"))
    rows[2]["obj_type"] = ""
    relate = sl.load(tune("relation", rows))
    assert "row 3" in (errors := capsys.readouterr().err) and "lacks a type" in errors
    with pytest.raises(sl.InputError, match="needs the subject's type"):
        relate("Oda left Skerrow", "Oda", "Skerrow")


def test_an_entity_given_as_a_string_is_a_whole_word_if_it_can_be(tune):
    relate, text = sl.load(tune("relation", SEMEVAL)), "The train left as rain fell"
    assert relate(text, "rain", "left") == relate(text, (18, 22), (10, 14))
    with pytest.raises(sl.InputError, match="'' is not an entity"):
        relate(text, "", "left")
