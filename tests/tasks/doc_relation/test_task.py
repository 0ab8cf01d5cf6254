import math
from dataclasses import replace

import numpy as np
import pytest

import spanbert_lite as sl
from spanbert_lite.tasks.doc_relation.data import (
    DocRelationExample,
    DocRelationReader,
    DocumentEntity,
)
from spanbert_lite.text.words import find_phrase
from tests.helpers import SAMPLES, command, through_the_commands, written

FACTS = SAMPLES / "facts.docred.json"
ARTICLES = DocRelationReader(FACTS).checked()


def test_it_fits_a_few_documents_and_saves_its_threshold(tune, capsys):
    run = tune("doc-relation", ARTICLES[:2], max_steps=120, learning_rate=3e-3, max_seq_length=32)
    assert (run.metrics["f1"], run.metrics["ign_f1"]) == (100, 0)  # every fact is a training fact
    extract = sl.load(run)
    assert extract.threshold == run.metrics["threshold"] != 0.5
    names = [["Oda Fenwright", "Fenwright"], "Eddlewick", "Skerrow", "Ninefold Bridge"]
    facts = extract(ARTICLES[0].text, names)
    assert facts == extract(ARTICLES[0]) and "born in" in facts._repr_html_()
    assert {(f.head_index, f.tail_index, f.relation) for f in facts} == set(ARTICLES[0].label)
    assert 0 < through_the_commands(capsys, run, FACTS, "docred")["f1"] < 100
    nothing = ["evaluate", "--model", run.path, "--input", FACTS, "--threshold", "1"]
    assert command(capsys, *nothing)["f1"] == 0


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_no_entity_is_lost_however_long_the_document(tune, family_folder, family):
    task = sl.load(tune("doc-relation", FACTS, model=family_folder(family), max_seq_length=56)).task
    for article in ARTICLES[:6]:  # the vocabulary can spell these
        for padding in ("", "the sea " * 31, "fog " * 200):
            n = len(padding)
            moved = [
                DocumentEntity(tuple((a + n, b + n) for a, b in e.spans), e.names)
                for e in article.entities
            ]
            [feature] = task.features(replace(article, text=padding + article.text, entities=moved))
            ids, mentions = feature.inputs["input_ids"], feature.inputs["mentions"]
            read = [task.hf_tokenizer.decode(ids[w, s : e + 1]).strip() for _, w, s, e in mentions]
            wanted = [article.text[a:b] for e in article.entities for a, b in e.spans]
            assert read == wanted


def test_training_draws_three_unrelated_pairs_for_each_related_one(tune):
    task = sl.load(tune("doc-relation", FACTS)).task
    [feature] = task.features(ARTICLES[4])
    draws = [task.for_training(feature, np.random.default_rng(k)).inputs["pairs"] for k in range(9)]
    assert all(len(pairs) == 8 and {*map(tuple, pairs[:2])} == {(0, 2), (2, 3)} for pairs in draws)
    assert len({tuple(pair) for pairs in draws for pair in pairs}) == 12


def test_facts_that_cannot_be_found_still_count(tune, capsys):
    unseen = (DocumentEntity(((0, 1),), ("\u200b",)), DocumentEntity(((2, 5),), ("sea",)))
    odd = [
        DocRelationExample("blank", "\u200b sea", unseen, ((0, 1, "spouse"),), "blank"),
        DocRelationExample("empty", "", (), (), "empty"),
        replace(ARTICLES[0], label=((0, 1, "new"),)),
    ]
    run = tune("doc-relation", FACTS, dev_file=odd)
    said = capsys.readouterr().err
    assert (
        "entity 0 of blank has no text" in said and "'new', which the model does not know" in said
    )
    assert run.metrics["recall"] == 0 and all(map(math.isfinite, run.metrics.values()))


@pytest.mark.parametrize(
    ("entities", "message"),
    [
        (["Oda"], "two or more"),
        (["Oda", "Il"], "Entity 1: 'Il' is not"),
        (["Oda", (3, 99)], "outside"),
    ],
)
def test_mistakes_in_a_call(tune, entities, message):
    with pytest.raises(sl.InputError, match=message):
        sl.load(tune("doc-relation", FACTS))("Oda met Ilse.", entities)


def test_a_name_is_found_inside_a_script_with_no_spaces():
    assert find_phrase("灯台は北にある。Romeo, Rome", "灯台") == [(0, 2)]
    assert find_phrase("灯台は北にある。Romeo, Rome", "Rome") == [(15, 19)]


def test_slips_on_the_command_line_are_named(tune, tmp_path, capsys):
    given = ["evaluate", "--model", tune("doc-relation", FACTS).path, "--input"]
    with pytest.raises(SystemExit, match="a probability, from 0 to 1"):
        command(capsys, *given, FACTS, "--threshold", "50")
    with pytest.raises(SystemExit, match="a file for verify, and the model is for doc-relation"):
        command(capsys, *given, SAMPLES / "claims.jsonl")
    odd = written(tmp_path, '[{"title": "Jon Ashby", "h_idx": 4, "t_idx": 1, "r": "P19"}]')
    said = command(capsys, "score", "docred", FACTS, odd, errors=True)[1]
    assert all(words in said for words in ("7 documents", "Count from 0", "'P19'"))
