import random
from dataclasses import replace

import pytest

from spanbert_lite import InputError
from spanbert_lite.tasks.coref.data import CorefReader, as_conll
from tests.helpers import SAMPLES, random_document, written


def conll(marks, row="d 0 0 w{k} X * - - - Oda * {mark}", head="#begin document (d); part 000"):
    lines = [row.format(k=k, mark=mark) for k, mark in enumerate(marks)]
    return "\n".join([head, *lines, "#end document", ""])


def content(d):
    return d.id, d.words, d.sentence_starts, d.clusters


def test_the_samples_agree():
    a, b = (CorefReader(SAMPLES / f"stories.{kind}").checked() for kind in ("conll", "jsonl"))
    assert [*map(content, a)] == [*map(content, b)]
    assert [a[0].words[s : e + 1] for s, e in a[0].clusters[2]] == [("her", "husband"), ("He",)]


def test_what_is_written_reads_back(tmp_path):
    rng = random.Random(0)
    documents = [replace(random_document(rng), id=f"nw/d_{k}") for k in range(60)]
    text = "".join(as_conll(d, d.clusters) for d in documents)
    assert [*map(content, CorefReader(written(tmp_path, text)).checked())] == [
        *map(content, documents)
    ]


@pytest.mark.parametrize(
    "text",
    [
        conll(["(1|(1)", "-", "1)|(22)"]),
        conll(["(1(1)", "", "(22)1)"], "d\t0\t0\tw{k}" + "\t_" * 8 + "\t{mark}"),  # LitBank
        conll(["(1(1)", "_", "1)(22)"], "{k}\tw{k}\t{mark}", "# begin document "),  # OntoGUM
        conll(["(1|(1)", "-", "1)|(22)"], "d\t0\t0\tw{k}\t{mark}\t"),
    ],
)
def test_the_variants_of_conll(tmp_path, text):
    [found] = CorefReader(written(tmp_path, text)).checked()
    assert (found.words, found.clusters) == (("w0", "w1", "w2"), (((0, 0), (0, 2)), ((2, 2),)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            conll(["-", "(3", "-"]),
            "line 3, id d_0: the line opens a mention of cluster 3 that is never",
        ),
        (conll(["-", "3)"]), "line 3, id d_0: the line closes a mention of cluster 3"),
        (conll(["(x)"]), "line 2, id d_0: the line does not end in a coreference column"),
        (conll(["-", "-"]).replace("#end document", ""), "no #end document"),
        ("Some prose.", "line 1: the line is outside any document"),
        ('{"sentences": [["a"]], "clusters": [[[0, 1]]]}', r"\[0, 1\] is not a span of its 1 w"),
        ('{"sentences": ["a b"], "clusters": []}', "each a list of words"),
        ('{"sentences": [["a"]], "speakers": [[]], "clusters": []}', "do not line up"),
        ('{"sentences": [["a"]]}', "id 0 has no label .* field named clusters"),
    ],
)
def test_faults_are_reported_with_their_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        CorefReader(written(tmp_path, text)).checked()


def test_a_repaired_copy_keeps_the_good_documents(tmp_path):
    good = conll(["(1)", "(1)"], head="#begin document (d); part 001")
    file = CorefReader(written(tmp_path, conll(["(3"]) + good))
    assert file.repaired_text() == good


def test_a_mention_in_two_clusters_stays_in_the_first(tmp_path):
    file = CorefReader(written(tmp_path, conll(["(1)|(2)", "(1)", "(2)"])))
    assert file.examples[0].clusters == (((0, 0), (1, 1)), ((2, 2),))
    assert "marked twice" in file.findings.repaired[0].reason


def test_the_authors_pieces_become_words():
    row = {
        "doc_key": "bc/a_0",
        "sentences": [
            ["[CLS]", "O", "##da", "left", ".", "[SEP]"],
            ["[CLS]", "She", "ran", "[SEP]"],
        ],
        "speakers": [["[SPL]", "a", "a", "a", "a", "[SPL]"], ["[SPL]", "b", "b", "[SPL]"]],
        "subtoken_map": [0, 0, 0, 1, 2, 2, 2, 3, 4, 4],
        "sentence_map": [0, 0, 0, 0, 0, 1, 1, 1, 1, 2],
        "clusters": [[[1, 2], [7, 7]]],
    }
    [found] = CorefReader([row]).checked()
    words = ("Oda", "left", ".", "She", "ran")
    assert content(found) == ("bc/a_0", words, (0, 3), (((0, 0), (3, 3)),))
    assert found.speakers == tuple("aaabb")


@pytest.mark.parametrize("key", ["story", "story_2", "story_007", "wsj_2300", "(a); part 1", "0"])
def test_any_id_comes_back_from_conll(tmp_path, key):
    [document] = CorefReader([{"doc_key": key, "sentences": [["a"]], "clusters": []}]).checked()
    assert CorefReader(written(tmp_path, as_conll(document, []))).checked()[0].id == key
