"""No score counts examples that the model has trained on."""

import json
from dataclasses import replace

import pytest

import spanbert_lite as sl
from spanbert_lite.pretraining.data import prepare_data
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.tasks.registry import task_class
from tests.helpers import LINES, SAMPLES, command, written

WORDS = ["ferry", "tide", "train", "post", "rain", "crew", "bread", "news", "dawn"]
FILES = {
    "qa": "questions.jsonl",
    "relation": "relations.csv",
    "classify": "pairs.tsv",
    "coref": "stories.conll",
    "pronoun": "pronouns.txt",
    "doc-relation": "facts.docred.json",
    "verify": "claims.jsonl",
    "ner": "entities.conll",
    "choice": "choices.csv",
}


@pytest.mark.parametrize("name", FILES)
def test_a_copy_is_left_out_under_any_id(tune, name):
    first, second, third, *rest = task_class(name).read(SAMPLES / FILES[name], True, {})
    dev = [replace(first, id="other"), third]
    run = tune(name, [first, second, *rest], dev_file=dev)
    alone = tune(name, [first, second, *rest], "alone", dev_file=[third])
    assert run.metrics["dev_copies"] == 1 and "dev_copies" not in alone.metrics
    assert run.history["dev"] == alone.history["dev"]


def test_one_file_for_both_gives_a_training_score(tune, capsys):
    assert tune("classify", SAMPLES / "reviews.csv").metrics["dev_copies"] == 20
    assert "Training score" in capsys.readouterr().err
    tune("multi", [SAMPLES / "reviews.csv", SAMPLES / "questions.jsonl"], "multi")
    assert "Training score" in capsys.readouterr().err


def test_a_test_file_chooses_nothing_and_loses_its_copies(tune, tmp_path, capsys):
    rows = [{"text": f"The {word} was late.", "label": "ab"[k % 2]} for k, word in enumerate(WORDS)]
    recased = [row | {"text": row["text"].upper().replace(" ", "  ")} for row in rows[:2]]
    plain = tune("classify", rows[:4], "plain", dev_file=rows[4:6])
    assert "Validation score" in capsys.readouterr().err
    run = tune("classify", rows[:4], dev_file=rows[4:6], test_file=recased + rows[5:])
    assert run.history == plain.history and run.metrics["test_copies"] == 3
    found = sl.load(run)([row["text"] for row in rows[6:]])
    right = [label.label == row["label"] for label, row in zip(found, rows[6:], strict=True)]
    assert run.metrics["test_accuracy"] == pytest.approx(100 * sum(right) / len(right))

    files = {"train": rows[:4], "test": recased + rows[6:]}
    train, test = (written(tmp_path, "\n".join(map(json.dumps, own))) for own in files.values())
    figures = command(
        capsys, "evaluate", "--model", run.path, "--input", test, "--train-file", train
    )
    assert (figures["copies"], figures["accuracy"]) == (2, run.metrics["test_accuracy"])


def test_pretraining_keeps_equal_documents_on_one_side(quick, tmp_path):
    (corpus := tmp_path / "text.txt").write_text("\n\n".join(LINES[:40] * 3), encoding="utf-8")
    settings = PretrainSettings.from_keywords(quick | {"corpus": corpus})
    data = prepare_data([corpus], [], sl.load_tokenizer(quick["model"]), settings)
    train, dev = (
        {part[k]["input_ids"].tobytes() for k in range(len(part))}
        for part in (data.train, data.dev)
    )
    assert dev and len(train) > len(dev) and train.isdisjoint(dev)


@pytest.mark.parametrize(
    ("task", "row", "listed"),
    [
        ("choice", {"context": "It is.", "question": "What?", "answer": "sea"}, "options"),
        (
            "pronoun",
            {"text": "The sea met the town as it rose.", "pronoun": "it", "answer": "sea"},
            "candidates",
        ),
        ("verify", {"claim": "It is.", "label": "yes"}, "evidence"),
    ],
)
def test_a_copy_may_have_its_list_in_another_order(tune, task, row, listed):
    train = [row | {listed: ["sea", "town"]}, row | {listed: ["sea", "fog"], "label": "no"}]
    dev = [row | {listed: ["town", "sea"]}, row | {listed: ["sea", "bridge"]}]
    assert tune(task, train, dev_file=dev).metrics["dev_copies"] == 1
