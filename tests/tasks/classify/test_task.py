from itertools import product

import pytest
import transformers

import spanbert_lite as sl
from spanbert_lite.text.spans import trimmed_lengths
from tests.helpers import GLUE, SAMPLES, command, glue_file, weights, written

REVIEWS = SAMPLES / "reviews.csv"
METRICS = {"CoLA": "matthews_correlation", "STS-B": "pearson_and_spearman"}
METRICS |= dict.fromkeys(["MRPC", "QQP"], "f1_and_accuracy")


def test_pairs_are_trimmed_as_if_a_piece_at_a_time():
    for a, b, room in product(range(12), range(12), range(1, 14)):
        lengths = [a, b]
        while sum(lengths) > room:
            lengths[lengths[0] <= lengths[1]] -= 1
        assert trimmed_lengths(a, b, room) == tuple(lengths)


@pytest.mark.parametrize("task", GLUE)
def test_each_glue_task_trains_and_scores_by_its_own_metric(tune, tmp_path, capsys, task):
    file, metric = written(tmp_path, glue_file(task)), METRICS.get(task, "accuracy")
    run = tune("classify", file, max_steps=40, learning_rate=5e-3)
    assert metric in run.history["dev"][-1] and run.metrics[metric] > 90
    command(capsys, "predict", "--model", run.path, "--input", file, "--output", tmp_path / "p")
    scored = command(capsys, "score", "glue", file, tmp_path / "p")
    assert scored[metric] == pytest.approx(run.metrics[metric], abs=1e-3)


def test_named_columns_are_saved_with_the_model(tune, tmp_path, capsys):
    text = REVIEWS.read_text(encoding="utf-8").replace("id,text,label", "id,Review,Mood")
    file = written(tmp_path, text)
    run = tune("classify", file, text_column="review", label_column="Mood")
    wanted = command(capsys, "evaluate", "--model", run.path, "--input", file)
    other = ["--input", REVIEWS, "--text-column", "text", "--label-column", "label"]
    assert command(capsys, "evaluate", "--model", run.path, *other) == wanted


def test_a_run_is_a_stock_classifier_and_a_stock_classifier_loads(tune):
    run = tune("classify", SAMPLES / "pairs.tsv")
    pipeline = transformers.pipeline("text-classification", str(run.path), device="cpu")
    theirs = pipeline({"text": "Fog came.", "text_pair": "It was clear."})
    with pytest.raises(sl.InputError, match="one text, but the model is for pairs"):
        sl.load(run)("Fog came.")
    (run.path / "spanbert_lite.json").unlink()
    [ours] = sl.load(run.path)(["Fog came."], ["It was clear."])
    assert (ours.label, ours.score) == (theirs["label"], pytest.approx(theirs["score"], abs=1e-5))


def test_a_head_is_kept_only_for_its_own_labels(tune):
    first, still = tune("classify", REVIEWS), {"learning_rate": 1e-12, "seed": 1}
    same = tune("classify", REVIEWS, "same", model=first.path, **still)
    other = tune("classify", SAMPLES / "pairs.tsv", "other", model=first.path, **still)
    a, b, c = (weights(run.path)["classifier.weight"] for run in (first, same, other))
    assert a.allclose(b) and not a.allclose(c, atol=1e-3)


@pytest.mark.parametrize(
    ("labels", "keywords", "message"),
    [
        ("aa", {}, "two or more"),
        ("1b", {"target": "number"}, "id 1 has the label 'b', not a number"),
        ("ab", {"select_by": "speed"}, "--select-by must be one of accuracy"),
    ],
)
def test_mistakes_stop_it_before_training(tune, labels, keywords, message):
    with pytest.raises(sl.InputError, match=message):
        tune("classify", [{"text": "sea", "label": label} for label in labels], **keywords)


@pytest.mark.parametrize("slip", ["Good", "good.", "ｇｏｏｄ", "fair"])
def test_labels_that_are_nearly_alike_are_one(tune, slip):
    rows = [{"text": "sea", "label": label} for label in (slip, "good", "good", "bad")]
    assert sl.load(tune("classify", rows)).labels == ["bad", *["fair"] * (slip == "fair"), "good"]


def test_a_cut_input_is_reported(tune, capsys):
    classify = sl.load(tune("classify", REVIEWS))
    capsys.readouterr()
    classify(["sea", "sea " * 99])
    assert "shortened 1 input to 64 tokens (the first is Input 1)" in capsys.readouterr().err


@pytest.mark.parametrize("labels", [["1.5", "2", "N/A"], ["1", "2", "2,5"]])
def test_a_slip_among_numbers_does_not_make_them_classes(tune, labels):
    rows = [{"text": "fog", "label": label} for label in labels]
    with pytest.raises(sl.InputError, match=f"row 3.*{labels[2]}.*--target class"):
        tune("classify", rows)
    assert sl.load(tune("classify", rows, target="class")).labels == sorted(labels)
