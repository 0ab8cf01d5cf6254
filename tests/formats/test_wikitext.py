import bz2
import json
import random
import re
import tracemalloc
from xml.sax.saxutils import escape

import pytest

import spanbert_lite as sl
from spanbert_lite.formats.findings import UnreadableError
from spanbert_lite.formats.wikitext import (
    BROKEN,
    CUT_SHORT,
    from_extracted,
    from_wikitext,
    read_pages,
)
from spanbert_lite.pmr.anchors import Anchors
from spanbert_lite.pmr.index import linked_sentences
from spanbert_lite.pmr.queries import anonymise, definition
from spanbert_lite.pretraining.settings import AnchorSettings
from tests.helpers import SAMPLES, command, written

DUMP = SAMPLES / "linked.xml"


def dump(pages):
    page = "<page><title>{}</title><text>{}</text></page>\n".format
    return f"<mediawiki>\n{''.join(page(t, escape(x)) for t, x in pages.items())}</mediawiki>"


def shown(paragraphs):
    return [(p.text, [(p.text[a:b], target) for a, b, target in p.links]) for p in paragraphs]


def test_wikitext_becomes_prose_with_links():
    source = (
        "{{Box|a=[[Hidden]]}}[[File:x.png|thumb|A [[gull]].]]\n'''Ey''' ({{IPA|ay}}) is an "
        "[[island_group#North| ''isle'']] of [[seal]]s&nbsp;&amp; [[wikt:kelp|kelp]]<ref>[[No]]"
        "</ref> , by [http://ey.example the [[sea]]].<!-- why -->\n== More ==\n* [[Listed]]\n"
        "{|\n| [[Cell]]\n|}\nSee <small>[[St. Ey]]</small>.[[Category:Isles]][[de:Ey]]"
    )
    assert shown(from_wikitext(source)) == [
        (
            "Ey is an isle of seals & kelp, by the sea.",
            [("isle", "Island group"), ("seals", "Seal")],
        ),
        ("See St. Ey.", [("St. Ey", "St. Ey")]),
    ]


@pytest.mark.parametrize(
    "link", ['<a href="old%20Qu%C3%A4y">it</a>', '&lt;a href="Old_Quäy"&gt;it&lt;/a&gt;']
)
def test_extracted_links_are_decoded(link):
    assert shown(from_extracted(f"By {link},<br>2 &lt; 3.")) == [
        ("By it, 2 < 3.", [("it", "Old Quäy")])
    ]


@pytest.mark.parametrize("seed", range(30))
def test_no_markup_gets_through_whatever_the_source(seed):
    rng = random.Random(seed)
    whole = [
        "[[a]]",
        "[[b|c. D]]",
        "{{t|[[e]]}}",
        "<b>x</b>",
        "''",
        " ",
        " ",
        "Word. ",
        "( )",
        "\n",
        ",",
    ]
    parts = whole + ["[[", "]]", "{{", "<ref>", "|", "\ue001", "[[f| ]]"] * (seed % 3 == 0)
    try:
        paragraphs = from_wikitext("Go " + "".join(rng.choices(parts, k=30)))
    except UnreadableError:
        assert seed % 3 == 0
        return
    for paragraph in paragraphs:
        sentences = list(linked_sentences(paragraph))
        assert " ".join(s.text for s in sentences) == paragraph.text
        assert not re.search(r"\[\[|\]\]|\{\{|<\w|''|[\ue000-\ue003]", paragraph.text)
        assert [link for _, links in shown(sentences) for link in links] == shown([paragraph])[0][1]


@pytest.mark.parametrize(
    ("title", "text", "query"),
    [
        (
            "Ash (tree)",
            "The ash is a tree. Ash trees wash ashore.",
            "it is a tree. it trees wash ashore.",
        ),
        ("Oda Fenwright", "Oda M. Fenwright Fenwright built.", "Oda M. it built."),
        ("C++", "C++ is not C.", "it is not C."),
    ],
)
def test_a_query_hides_its_title(title, text, query):
    assert anonymise(text, title) == query


def test_a_definition_stops_at_30_words_or_10_sentences():
    assert len(definition(["a " * 14 + "b."] * 5).split()) == 30
    assert len(definition(["Yes."] * 50).split()) == 10


def test_a_dump_and_its_extraction_give_the_same_examples():
    ours, extracted = (
        Anchors([f], AnchorSettings()) for f in (DUMP, SAMPLES / "articles.wikiextractor.txt")
    )
    examples = list(ours)
    assert examples == list(extracted) == list(ours)
    assert ours.summary["redirects"] == ours.summary["dropped"]["disambiguation page"] == 1
    train, dev = ({e.entity for e in examples if e.is_dev == side} for side in (False, True))
    assert dev and train.isdisjoint(dev)
    for example in examples:
        assert len({example.context[a:b] for a, b in example.answers}) <= 1
        assert example.entity not in example.query + example.context * (not example.answers)
    assert any(len(example.answers) > 1 for example in examples)


def test_what_is_kept_and_dropped_is_counted(tmp_path, capsys):
    pages = {
        "Ey": "Ey is an isle. It has [[Ey|itself]], [[nothing]] and [[boats]].",
        "Oy": "Oy is a rock. A [[boat]] sank here, by a boat shed. It faces [[ey]].",
        "Uy": "Uy is a reef with [[kelp]].",
        "Boats": "#REDIRECT [[Vessel]]",
        "Vessel": "#REDIRECT [[Boat]]",
        "Loop": "#REDIRECT [[Loop]]",
        "Bad": "Bad {{is never closed. [[Ey]]",
    }
    defined = written(
        tmp_path, json.dumps({"title": "Boat", "text": 'A boat floats by <a href="Ey">Ey</a>.'})
    )
    flags = ["--corpus", written(tmp_path, dump(pages)), "--definitions", defined]
    flags += ["--queries", "definition", "--negatives", 1]
    summary, said = command(capsys, "anchors", *flags, "--output", tmp_path / "out", errors=True)
    assert "line 8: skipped 1 page of broken markup" in said
    assert (summary["links"], summary["entities"], summary["positives"]) == (6, 2, 3)
    assert summary["dropped"]["link to its own page, or to none with a definition"] == 3
    rows = [json.loads(line) for line in (tmp_path / "out").read_text("utf-8").splitlines()]
    assert sorted(r["answers"]["text"] for r in rows if r["answers"]["text"]) == [
        ["boat"] * 2,
        ["boats"],
        ["ey"],
    ]
    assert {r["context"] for r in rows if not r["answers"]["text"]} == {"Uy is a reef with kelp."}
    assert command(capsys, "check", tmp_path / "out", "--json")["records"] == len(rows)
    with pytest.raises(SystemExit, match="Fewer than two entities"):
        command(capsys, "anchors", *flags, "--min-anchors", 2)


@pytest.mark.parametrize("kind", ["plain", "between pages", "in a character", "bzip2", "jsonl"])
def test_a_cut_off_file_gives_its_whole_pages_and_is_reported(tmp_path, capsys, kind):
    text = DUMP.read_bytes()
    half = text[: text.index(b"<page>", len(text) // 2)]
    (tmp_path / "cut").write_bytes(
        {
            "plain": half + b"<page><title>",
            "between pages": half,
            "in a character": half + b"<page>\xe2\x82",
            "bzip2": bz2.compress(half) + bz2.compress(text)[:300],
            "jsonl": b'{"title": "A", "text": "B."}\n{"tit',
        }[kind]
    )
    *whole, last = read_pages(tmp_path / "cut")
    assert last.dropped == CUT_SHORT and whole and not any(page.dropped for page in whole)
    for _ in range(2):  # from the cache too
        Anchors([tmp_path / "cut"], AnchorSettings())
        assert "is cut short here" in capsys.readouterr().err


def test_bad_xml_spoils_one_page_only(tmp_path):
    text = dump({"A": "One.", "B": "Two.", "C": "Three."}).replace("Two.", "&bad;")
    assert [page.dropped for page in read_pages(written(tmp_path, text))] == ["", BROKEN, ""]


def test_plain_text_is_refused():
    with pytest.raises(sl.InputError, match="neither a MediaWiki"):
        Anchors([SAMPLES / "articles.txt"], AnchorSettings())


def test_memory_does_not_grow_with_the_text(tmp_path):
    def peak(pages):
        text = "A long sentence" + " " + "o" * 10_000 + ' leads to <a href="P{}">it</a>.'
        rows = (json.dumps({"title": f"P{k}", "text": text.format(k + 1)}) for k in range(pages))
        file = written(tmp_path, "\n".join(rows))
        tracemalloc.start()
        assert sum(1 for _ in Anchors([file], AnchorSettings(anchors_per_entity=1))) >= pages - 1
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(210) - peak(10) < 500_000  # of 2 MB more text
