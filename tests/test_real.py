"""Checks on public data and hub models. They skip when those are absent."""

import json

import numpy as np
import pytest

import spanbert_lite as sl
from spanbert_lite.cli.main import main
from spanbert_lite.course.catalogue import catalogue, fetch
from spanbert_lite.models.hub import model_folder
from spanbert_lite.pretraining.settings import TINY_MODEL
from spanbert_lite.storage import data_folder
from spanbert_lite.text.words import WordStarts
from tests.helpers import LINES, command, unavailable

pytestmark = pytest.mark.real


def need(get, *arguments):
    try:
        return get(*arguments)
    except sl.InputError as error:
        unavailable(str(error))


@pytest.mark.parametrize("name", [TINY_MODEL, "google-bert/bert-base-cased"])
def test_word_starts_match_a_real_wordpiece(name):
    tokenizer = sl.load_tokenizer(need(model_folder, name, False))
    text = " ".join(LINES[:6]) + " Café—naïve 灯台 isn't 🐑 (3.5°C) $4 e-mail…"
    encoding = tokenizer(text, add_special_tokens=False)
    expected = np.diff(encoding.word_ids(), prepend=-1) != 0
    assert WordStarts(tokenizer)(encoding["input_ids"]).tolist() == expected.tolist()


def test_word_starts_in_a_real_byte_level_bpe():
    tokenizer = sl.load_tokenizer(need(model_folder, "FacebookAI/roberta-base", False))
    ids = np.array(
        tokenizer("Fenwright (an engineer) left.", add_special_tokens=False)["input_ids"]
    )
    words = np.split(ids, np.flatnonzero(WordStarts(tokenizer)(ids))[1:])
    expected = ["Fenwright", " (", "an", " engineer", ")", " left", "."]
    assert [tokenizer.decode(word) for word in words] == expected


def test_the_tiny_model_learns_sbo_on_wikipedia(tmp_path):
    corpus = need(fetch, "wikipedia-1")
    need(model_folder, TINY_MODEL)
    run = sl.pretrain(
        preset="paper",
        corpus=corpus,
        output_dir=tmp_path,
        max_steps=50,
        dev_blocks=128,
        evaluations=1,
    )
    assert run.metrics["sbo_loss"] < run.metrics["unigram_loss"] - 0.1
    assert run.metrics["mlm_loss"] < run.metrics["initial_mlm_loss"]
    assert "license: apache-2.0" in (tmp_path / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("gold", "predictions", "expected"),
    [
        ("dev-v1.1", "v1.1-bert-ensemble", (86.206, 92.196)),
        ("dev-v1.1", "v1.1-logistic-regression", (40.142, 50.982)),
        ("dev-v2.0-rebuilt", "v2.0-bert-single", (78.742, 81.775)),
        ("dev-v2.0-rebuilt", "v2.0-bidaf-elmo", (65.704, 67.876)),
    ],
)
def test_published_predictions_get_their_scores(gold, predictions, expected, capsys):
    folder = data_folder() / "squad"
    files = [folder / f"{gold}.json.gz", folder / "predictions" / f"{predictions}.json"]
    if not all(file.exists() for file in files):
        unavailable("SQuAD's published predictions are not in the data folder")
    main(["score", "squad", *map(str, files)])
    figures = json.loads(capsys.readouterr().out)
    assert (figures["exact_match"], figures["f1"]) == pytest.approx(expected, abs=0.001)


def test_the_coreference_scorer_matches_the_reference_scorers_cases(capsys):
    folder = data_folder() / "coref_scorer_cases"
    if not folder.is_dir():
        unavailable("the reference scorer's test cases are not in the data folder")
    cases = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    assert len(cases) == 36
    for case in cases:
        found = command(capsys, "score", "conll", folder / case["key"], folder / case["response"])
        for theirs, ours in {"muc": "muc", "bcub": "b_cubed", "ceafe": "ceaf_e"}.items():
            for name, value in case["expected"].get(theirs, {}).items():
                assert found[f"{ours}_{name}"] == pytest.approx(100 * value, abs=0.01), case["id"]


def test_the_fever_scorer_matches_the_official_scorers_test(capsys):
    files = [data_folder() / f"fever/scorer_{x}.jsonl.gz" for x in ("actual", "predictions")]
    if not all(file.exists() for file in files):
        unavailable("the FEVER scorer's test files are not in the data folder")
    found = command(capsys, "score", "fever", *files)
    del found["macro_f1"]
    assert [*found.values()] == pytest.approx(
        [32.573257, 52.085209, 10.438044, 44.224422, 16.889705]
    )


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("semeval-train", {"format": "semeval", "records": 6500}),
        ("semeval-test", {"format": "semeval", "records": 2717}),
        ("sst2-dev", {"format": "glue", "labels": {"0": 428, "1": 444}}),
        ("litbank", {"format": "conll", "records": 80, "mentions": 23150}),
        ("quoref-dev", {"format": "quoref", "records": 2418, "rejected": []}),
        ("gap-test", {"format": "gap", "records": 2000, "neither": 227, "repaired": []}),
        ("dpr-train", {"format": "winograd", "records": 1316}),
        ("redocred-test", {"format": "docred", "records": 350}),
        ("climate-fever", {"format": "climate-fever", "records": 1228}),
    ],
)
def test_real_files_are_read_whole(capsys, name, wanted):
    file = data_folder() / catalogue()[name]["file"]
    if not file.is_file():
        unavailable(f"{name} is not in the data folder")
    assert command(capsys, "check", file, "--json").items() >= wanted.items()


def test_the_winning_wnut_system_scores_as_published(capsys):
    gold, submission = (
        need(fetch, "wnut17-test"),
        data_folder() / "wnut17/submission_uh_ritual.conll",
    )
    if not submission.is_file():
        unavailable("the data folder has no WNUT-17 submission")
    assert command(capsys, "score", "ner", gold, submission)["f1"] == pytest.approx(
        41.86, abs=0.005
    )


def test_a_tagger_from_the_hub():
    found = sl.load(need(model_folder, "dslim/bert-base-NER"))("Mary Brown sailed to Oslo.")
    assert [(e.text, e.label) for e in found] == [("Mary Brown", "PER"), ("Oslo", "LOC")]


def test_a_new_label_is_learned_and_an_absent_one_is_not_forgotten(tune):
    texts = {"food": "The soup was cold", "noise": "The engine is loud", "price": "It costs a lot"}
    texts["weather"] = "It rained all day"

    def rows(*labels):
        ends = ["on Monday", "at sea", "again", "this year", "I think", "on board"]
        return [{"text": f"{texts[y]} {end}.", "label": y} for y in labels for end in ends]

    old = rows("food", "noise", "price")
    first = tune("classify", old, model=need(model_folder, TINY_MODEL), max_steps=80)
    run = tune("classify", rows("food", "weather"), "next", model=first, max_steps=80)
    everything = old + rows("weather")
    found = sl.load(run)([row["text"] for row in everything])
    assert [each.label for each in found] == [row["label"] for row in everything]
