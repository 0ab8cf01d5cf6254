"""Named entities with the tags, crf and matrix heads."""

import pytest
import transformers

import spanbert_lite as sl
from spanbert_lite.tasks.load import new_task
from spanbert_lite.tasks.ner.data import NerReader
from tests.helpers import SAMPLES, command, through_the_commands
from tests.tasks.helpers import FIT, FLAT, NESTED, perfect_bands

ODD = [
    {
        "tokens": ["#", "\u200b", "Old\xa0Quay", "[SEP]", "Ey", "Oy"],
        "tags": ["O", "O", "B-A", "O", "B-B", "B-B"],
    }
]


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("head", ["tags", "matrix"])
@pytest.mark.parametrize("length", [80, 128])
def test_gold_targets_decode_to_the_gold_entities(family_folder, family, head, length):
    short = NerReader(FLAT if head == "tags" else NESTED).checked()
    words = [s.text[a:b] for s in short for a, b in s.words]
    tags = [line.split("\t")[1] for line in FLAT.read_text("utf-8").splitlines() if line]
    sentences = [*short, *NerReader([*ODD, {"tokens": words, "tags": tags}]).checked()]
    task = new_task(
        "ner", folder := family_folder(family), {"head": head, "max_seq_length": length}, {}
    )
    task.learn(sentences, sentences)
    task.load_model(folder)
    for sentence in sentences:
        features = task.features(sentence)
        outputs = (
            perfect_bands(features)
            if head == "matrix"
            else [[f.inputs["tags"]] * 2 for f in features]
        )
        assert (
            tuple(found[:3] for found in task.decode(sentence, features, outputs)) == sentence.label
        )
    assert len(features) > 3


def test_flat_data_keeps_the_best_of_overlapping_cells_and_whole_words_only(bert):
    [sentence] = NerReader([{"text": "Oxs Halden", "entities": []}]).checked()
    task = new_task("ner", bert, {"head": "matrix", "max_seq_length": 192}, {})
    task.describe({"a": "one", "b": "two"})
    features = task.features(sentence)
    outputs, words = perfect_bands(features), features[0].notes.words
    (s, middle), (second, e) = words.values()
    assert middle > s
    for feature, (band, _), cells in zip(
        features, outputs, [{(s, e): 1, (middle, e): 9}, {(second, e): 2}], strict=True
    ):
        for (i, j), logit in cells.items():
            band[feature.inputs["context"][0] + i, j - i] = logit
    assert [found[:3] for found in task.decode(sentence, features, outputs)] == [(4, 10, "b")]
    task.learned["nested"] = True
    assert [found[:3] for found in task.decode(sentence, features, outputs)] == [
        (0, 10, "a"),
        (4, 10, "b"),
    ]


def test_dev_chooses_the_threshold_for_entities(bert):
    sentences = NerReader([{"tokens": ["Oda", "rowed"], "tags": ["B-a", "O"]}]).checked()
    task = new_task("ner", bert, {"head": "matrix", "max_seq_length": 192}, {})
    task.learn(sentences, sentences)
    [feature] = features = task.features(sentences[0])
    [(band, _)] = outputs = perfect_bands(features)
    for (s, e), logit in zip(feature.notes.words.values(), [-2, -5], strict=True):
        band[feature.inputs["context"][0] + s, e - s] = logit
    found = [task.decode(sentences[0], features, outputs)]
    assert task.score(sentences, found)["f1"] == 0
    task.calibrate(sentences, found)
    assert -5 < task.threshold < -2 and task.score(sentences, found)["f1"] == 100
    task.calibrate(sentences, [found[0][1:]])  # with nothing right, it stays the paper's
    assert task.threshold == 0


def test_long_spans_do_not_crowd_out_an_entity(bert):
    task = new_task("ner", bert, {"head": "matrix", "max_seq_length": 192}, {})
    task.describe({"a": "b"})
    [sentence] = NerReader([{"tokens": ["a"] * 8, "tags": ["O"] * 8}]).checked()
    [feature] = task.features(sentence)
    [[band, _]] = outputs = perfect_bands([feature])
    first = feature.inputs["context"][0]
    for s in range(7):
        band[first + s, : 7 - s] = 2  # 28 spans within the first seven words
    band[first + 7, 0] = 1
    assert (14, 15, "a") in [found[:3] for found in task.decode(sentence, [feature], outputs)]


def test_a_tagger_on_raw_text(tune, tmp_path, capsys):
    run = tune("ner", FLAT, **FIT)
    assert transformers.AutoModelForTokenClassification.from_pretrained(run.path).num_labels == 7
    (run.path / "spanbert_lite.json").unlink()  # as a tagger from the hub is
    text = "Ilse Maddern drew the first chart of the Marrow Sea. <b>"
    found = sl.load(run.path)(text)
    assert (found[0].text, found[0].start, found[0].label) == ("Ilse Maddern", 0, "person")
    assert "<b>" not in found._repr_html_() and "<sub>person</sub>" in found._repr_html_()
    assert sl.load(run.path)(["", "\u200b"]) == [[], []]
    (tmp_path / "a.txt").write_text(text, "utf-8")
    [file] = command(capsys, "predict", "--model", run.path, "--input", tmp_path / "a.txt")
    assert file["entities"][0]["text"] == "Ilse Maddern"
    assert through_the_commands(capsys, run, SAMPLES / "entities.jsonl", "ner")["precision"] > 80
    with pytest.raises(sl.InputError, match="Only a matrix head"):
        sl.load(run.path)(text, labels={"ship": "a boat"})


def test_tags_cannot_nest_and_say_so(tune, capsys):
    tune("ner", NESTED)
    assert "tags cannot nest" in capsys.readouterr().err
