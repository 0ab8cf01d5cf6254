"""Whatever a reader is given, the result is records or our own error."""

import bz2
import gzip
import random
import re
from contextlib import suppress

import pytest

from spanbert_lite import InputError
from spanbert_lite.cli.check import CheckSettings, check
from spanbert_lite.formats import files
from spanbert_lite.formats.corpus import read_corpus
from spanbert_lite.formats.files import BadJsonError, parse_json
from spanbert_lite.formats.labels import read_descriptions
from spanbert_lite.formats.predictions import read_label_list
from spanbert_lite.formats.wikitext import read_pages
from spanbert_lite.tasks.choice.data import ChoiceReader
from spanbert_lite.tasks.classify.data import TextReader
from spanbert_lite.tasks.coref.data import CorefReader
from spanbert_lite.tasks.doc_relation.data import DocRelationReader
from spanbert_lite.tasks.doc_relation.data import read_predictions as read_facts
from spanbert_lite.tasks.ner.data import NerReader
from spanbert_lite.tasks.pronoun.data import PronounReader, read_gap_predictions
from spanbert_lite.tasks.qa.data import QuestionReader, read_predictions
from spanbert_lite.tasks.relation.data import RelationReader
from spanbert_lite.tasks.verify.data import ClaimReader, page_sentences
from spanbert_lite.tasks.verify.data import read_predictions as read_verdicts
from tests.helpers import GLUE, SAMPLES

READERS = {  # by a pattern for the names of their samples
    "labels": read_descriptions,
    "wiki-pages": lambda path: page_sentences(path, {("Skerrow", 0)}),
    "articles": lambda path: list(read_corpus([path])),
    "linked": lambda path: list(read_pages(path)),
    "questions|several": QuestionReader,
    "relations": RelationReader,
    "reviews|pairs|glue": TextReader,
    "stories": CorefReader,
    "pronouns": PronounReader,
    "facts": DocRelationReader,
    "claims": ClaimReader,
    "entities": NerReader,
    "choices": ChoiceReader,
    "answers": read_predictions,
    "triples": read_facts,
    "verdicts": lambda path: read_verdicts(path, ["1", "2"]),
    "classes": lambda path: read_label_list(path, ["a", "b"]),
    "truths": read_gap_predictions,
}
TEXTS = {
    "answers": '{\n"a": "one",\n"b": "two"\n}',
    "triples": '[\n{"title": "A", "h_idx": 0, "t_idx": 1, "r": "P1"}\n]',
    "verdicts": "".join(
        f'{{"id": {k}, "predicted_label": "SUPPORTS", "predicted_evidence": [["A", 0]]}}\n'
        for k in (1, 2)
    ),
    "classes": "a\tgood\nb\tbad\n",
    "truths": "a\tTRUE\tFALSE\nb\tFALSE\tFALSE\n",
    "glue": "\n".join([GLUE["MRPC"][0], *(f"{k % 2}\t1\t2\tOne.\tTwo." for k in range(4))]),
} | {
    path.name: path.read_text(encoding="utf-8")
    for path in sorted(SAMPLES.iterdir())
    if path.name != "choices.mctest.ans"
}
ODD = ["", "\n", "\t", '"', ",", "9", "-1", "1e999", "null", "[]", "{}", "true", "(", "<", "²"]


def damaged(text, rng):
    lines, parts = text.splitlines(keepends=True), re.split(r"(\"[^\"\n]*\"|\w+)", text)
    a, b = sorted(rng.choices(range(len(text)), k=2))
    i, j = (rng.randrange(1, len(parts), 2) for _ in range(2))
    swapped, replaced = list(parts), list(parts)
    swapped[i], swapped[j], replaced[i] = parts[j], parts[i], rng.choice(ODD)
    return rng.choice(
        [
            text[:a],
            text[a:],
            text[:a] + text[b:],
            text[:a] + rng.choice(ODD) + text[a + 1 :],
            "".join(rng.sample(lines, len(lines))),
            "".join(lines[:1] + rng.choices(lines, k=len(lines))),
            "".join(swapped),
            "".join(replaced),
        ]
    )


@pytest.mark.parametrize("name", TEXTS)
def test_a_cut_or_shuffled_file(name, tmp_path):
    read = next(read for pattern, read in READERS.items() if re.search(pattern, name))
    rng, file, refused = random.Random(0), tmp_path / "file", set()
    for turn in range(60):
        file.write_text(damaged(TEXTS[name], rng) if turn else TEXTS[name], "utf-8")
        try:
            read(file)
            refused.add(False)
        except InputError as error:
            assert turn and "file" in str(error)
            refused.add(True)
        with suppress(InputError):
            rng.choice([*READERS.values()])(file)  # a file for another task
        if turn % 6 == 0:
            with suppress(InputError, SystemExit):
                check(CheckSettings(file=file, fixed=tmp_path / f"fixed-{turn}"))
    assert False in refused


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("depth", [101, 900, 10**5])
def test_deep_nesting(name, depth, tmp_path):
    file = tmp_path / "file"
    for text in [
        '{"text": ' + "[" * depth + "]" * depth + "}",
        "<page><text>" + "<a>" * depth + "</a>" * depth + "</text></page>",
        "<collection><schema><text><txt1>"
        + ("<a>" * depth + "</a>" * depth)
        + "</txt1></text></schema></collection>",
    ]:
        file.write_text(text, "utf-8")
        try:
            found = READERS[name](file)
        except InputError:
            continue
        assert not any(example.label for example in getattr(found, "examples", []))


def test_json_that_is_nested_too_deeply_for_python_is_refused():
    assert parse_json("[[]," + "[" * 100 + "]" * 101)[0] == []
    with pytest.raises(BadJsonError, match="nested too deeply"):
        parse_json("[" * 10**6 + "]" * 10**6)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
@pytest.mark.parametrize("unit", [b"a", b"a" * 999 + b"\n"], ids=["one line", "many"])
def test_the_limit_on_unpacking(compress, unit, tmp_path):
    megabyte = compress(unit * (10**6 // len(unit)))
    (file := tmp_path / "file").write_bytes(megabyte * 9)
    assert sum(len(text) for _, text in files.read_lines(file)) > 8 * 10**6
    file.write_bytes(megabyte * 40)
    with pytest.raises(InputError, match=r"line \d+: unpacks to over 200 times"):
        list(files.read_lines(file))


def test_the_limit_on_a_line(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "memory_gb", lambda: 5.5 / files.CHARACTERS_PER_GB)
    (file := tmp_path / "file").write_text("four\nfive!", "utf-8")
    assert list(files.read_lines(file)) == [(1, "four"), (2, "five!")]
    file.write_text("four\nsixsix", "utf-8")
    with pytest.raises(InputError, match="line 2: has over 5 characters"):
        list(files.read_lines(file))


@pytest.mark.parametrize(
    ("name", "label"), [("reviews.csv", ",good"), ("entities.conll", "-place")]
)
def test_check_warns_of_a_label_that_is_nearly_another(name, label, tmp_path, capsys):
    (file := tmp_path / "file").write_text(TEXTS[name].replace(label, label.title(), 1), "utf-8")
    check(CheckSettings(file=file))
    assert "differ only in case" in capsys.readouterr().err
