"""Named entities, multiple choice, and the matrix head on every task."""

import json

import numpy as np
import pytest
import transformers

import spanbert_lite as sl
from spanbert_lite.cli.main import main
from spanbert_lite.tasks.choice.data import ChoiceExample
from spanbert_lite.tasks.classify.data import TextExample
from spanbert_lite.tasks.load import new_task
from spanbert_lite.tasks.ner.data import NerReader
from spanbert_lite.tasks.qa.data import QuestionReader
from tests.helpers import (
    QUESTIONS,
    SAMPLES,
    as_flags,
    command,
    qa_row,
    through_the_commands,
    written,
)

FLAT, NESTED = SAMPLES / "entities.conll", SAMPLES / "entities.nested.conll"
CHOICES, REVIEWS = SAMPLES / "choices.dream.json", SAMPLES / "reviews.csv"
FIT = {"max_steps": 120, "learning_rate": 5e-3, "word_embeddings": "trained", "batch_size": 24}
ODD = [
    {
        "tokens": ["#", "\u200b", "Old\xa0Quay", "[SEP]", "Ey", "Oy"],
        "tags": ["O", "O", "B-A", "O", "B-B", "B-B"],
    }
]


def perfect_bands(features):
    outputs = []
    for feature in features:
        band = np.full((len(feature.inputs["input_ids"]), 30), -np.inf)
        for s, e in feature.inputs["answers"].reshape(-1, 2):
            band[s, e - s] = 5
        outputs.append([band, 0.0])
    return outputs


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
    outputs, words = perfect_bands(features), features[0].notes[2]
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
    for (s, e), logit in zip(feature.notes[2].values(), [-2, -5], strict=True):
        band[feature.inputs["context"][0] + s, e - s] = logit
    found = [task.decode(sentences[0], features, outputs)]
    assert task.score(sentences, found)["f1"] == 0
    task.calibrate(sentences, found)
    assert -5 < task.threshold < -2 and task.score(sentences, found)["f1"] == 100
    task.calibrate(sentences, [found[0][1:]])  # with nothing right, it stays the paper's
    assert task.threshold == 0


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_matrix_answer_is_found_in_any_window_and_widened_to_words(family_folder, family):
    task = new_task(
        "qa", family_folder(family), {"head": "matrix", "max_seq_length": 48, "doc_stride": 16}, {}
    )
    for context in [
        "Zqxj rowed. " + "The sea is cold. " * 30,
        "The sea is cold. " * 30 + "So Zqxj rowed.",
    ]:
        [question] = QuestionReader([qa_row(context, "qx")]).checked()
        features = task.features(question)
        [(a, b)] = task.decode(question, features, perfect_bands(features)).answer
        assert context[a:b] == "Zqxj"


@pytest.mark.parametrize(
    ("task", "head", "file", "metric"),
    [
        ("ner", "tags", FLAT, "ner"),
        ("ner", "crf", FLAT, "ner"),
        ("ner", "matrix", NESTED, "ner"),
        ("choice", "cls", CHOICES, "choice"),
        ("choice", "matrix", CHOICES, "choice"),
        ("classify", "matrix", REVIEWS, "glue"),
        ("qa", "matrix", QUESTIONS, "squad"),
    ],
)
def test_each_head_fits_a_few_examples(tune, family_folder, capsys, task, head, file, metric):
    more = {"max_steps": 300, "learning_rate": 3e-3} if task == "choice" else {}
    if task == "classify":  # "does this label fit this text?" is XOR, which stalls small weights
        sizes = {"initializer_range": 0.2, "num_hidden_layers": 2, "hidden_dropout_prob": 0.0}
        bert = family_folder("bert")  # a new folder, as other tests share the usual one
        config = transformers.AutoConfig.from_pretrained(bert, **sizes)
        config.attention_probs_dropout_prob, more = 0.0, {"learning_rate": 3e-3, "model": bert}
        transformers.set_seed(0)
        transformers.BertModel(config).save_pretrained(bert)
    run = tune(task, file, head=head, **FIT | more)
    figures = through_the_commands(capsys, run, file, metric)
    assert figures.get("accuracy", figures.get("f1")) > 80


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


def test_descriptions_are_checked_kept_and_replaced_for_one_call(tune, tmp_path):
    with pytest.raises(sl.InputError, match="'organisation' has no description"):
        tune("ner", FLAT, head="matrix", labels={"person": "someone"})
    with pytest.raises(sl.InputError, match="Only --head matrix"):
        tune("ner", FLAT, labels={"person": "someone"})
    labels = written(tmp_path, "good: praise\nbad: blame\n")
    run = tune("classify", REVIEWS, head="matrix", labels=labels)
    labels.write_text("good: fine\nbad: blame\n", "utf-8")
    with pytest.raises(sl.InputError, match="wording changed"):
        tune("classify", REVIEWS, head="matrix", labels=labels, resume=True)
    classify = sl.load(run)
    assert classify.task.learned["descriptions"] == {"bad": "blame", "good": "praise"}
    assert classify("Calm.", labels={"x": "one", "y": "two"}).scores.keys() == {"x", "y"}
    assert classify("Calm.").scores.keys() == {"bad", "good"}


def test_a_pairs_rationale_lies_in_one_of_its_texts(tune):
    classify = sl.load(tune("classify", SAMPLES / "pairs.tsv", head="matrix"))
    pairs = [("The ferry is blue.", "It sails."), ("", "Snow lies on it."), ("Oda left.", "")]
    for pair in pairs:
        why = classify(*pair).rationale
        assert why.text == pair[why.in_pair][why.start : why.end] != ""
    feature = classify.task.features(TextExample("0", "the sea", "the ferry"))[0]
    context = classify.task.hf_tokenizer.decode(
        feature.inputs["input_ids"][slice(*feature.inputs["context"])]
    )
    assert context.replace(" ", "").replace("[UNK]", ":") == "hypothesis:theferrypremise:thesea"


def test_a_questions_scores_do_not_depend_on_its_batch(tune):
    rows = [
        {"context": "The sea.", "question": "What?", "options": ["a", "sea", "b"][:n], "label": 1}
        for n in (2, 3)
    ]
    task = sl.load(tune("choice", rows)).task
    examples, infer = task.read(rows, True, {}), sl.tasks.inference.infer
    assert infer(task, examples, 2).predictions[0].scores == pytest.approx(
        infer(task, examples, 1).predictions[0].scores
    )


def test_one_model_learns_two_tasks_and_tries_a_third(bert, tmp_path, capsys):
    flags = as_flags(
        FIT | {"model": bert, "output_dir": tmp_path, "max_seq_length": 64, "max_steps": 300}
    )
    files = ["--train-file", FLAT, CHOICES, "--dev-file", FLAT, CHOICES, "--precision", "fp32"]
    metrics = command(capsys, "finetune", "multi", *flags, *files)
    assert min(metrics["ner_f1"], metrics["choice_accuracy"]) > 70
    given = ["evaluate", "--model", tmp_path, "--input"]
    assert command(capsys, *given, FLAT)["f1"] == pytest.approx(metrics["ner_f1"])
    assert command(capsys, *given, CHOICES)["accuracy"] == pytest.approx(metrics["choice_accuracy"])
    assert "exact_match" in command(capsys, *given, QUESTIONS)
    assert sl.load(tmp_path).labels == ["organisation", "person", "place"]


def test_a_run_of_several_tasks_keeps_their_labels_apart(bert, tmp_path, capsys):
    labels = dict.fromkeys(["organisation", "person", "place", "good", "bad"], "a thing")
    files = {"train_file": [FLAT, REVIEWS], "dev_file": [FLAT, REVIEWS]}
    given = {"model": bert, "labels": labels, "max_steps": 1, "max_seq_length": 64, **files}
    run = sl.finetune("multi", output_dir=tmp_path / "run", evaluations=1, **given)
    assert sl.load(run, task="classify", labels=labels).labels == ["good", "bad"]
    assert sl.load(run, labels=labels | {"ship": "a boat"}).labels == [*[*labels][:3], "ship"]
    assert sl.load(run, labels={"good": "praise"}).labels == ["good"]
    with pytest.raises(sl.InputError, match="--task ner"):
        sl.load(run, task="qa", labels=labels)
    note = tmp_path / "note.txt"
    note.write_text("Oda Marsh sailed to Port Halden.", encoding="utf-8")
    main(["predict", "--model", str(run.path), "--input", str(note)])
    assert "entities" in capsys.readouterr().out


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


def test_few_shot_runs_resumes_and_keeps_no_models(bert, tmp_path, capsys, monkeypatch):
    reworded = written(tmp_path, "person: who\nplace: where\norganisation: which body\n")
    given = {"model": bert, "train_file": FLAT, "output_dir": tmp_path / "study", "splits": 2}
    given |= {
        "epochs": 1,
        "min_steps": 2,
        "max_seq_length": 64,
        "device": "cpu",
        "reworded": reworded,
    }
    flags = ["few-shot", "ner", *as_flags(given), "--test-file", FLAT, NESTED, "--sizes", 0, 2]
    result = command(capsys, *flags)
    assert len(result["scores"]) == 4 and not list(tmp_path.rglob("*.safetensors"))
    row = result["scores"][f"entities.conll with {reworded.name}"]["2"]
    assert len(row["values"]) == 2 and row["deviation"] == pytest.approx(np.std(row["values"]))
    assert json.loads((tmp_path / "study/few_shot.json").read_text("utf-8")) == result
    monkeypatch.setattr(sl.studies.few_shot, "finetune", None)
    assert command(capsys, *flags) == result
    for more, problem in [(["--min-steps", 3], "--min-steps was 2"), (["--sizes", 9], "too few")]:
        with pytest.raises(SystemExit, match=problem):
            command(capsys, *flags, *more)
    reworded.write_text("person: who\nplace: where\norganization: which body\n", encoding="utf-8")
    with pytest.raises(SystemExit, match=r"describes organization, .* organisation"):
        command(capsys, *flags)


def test_few_shot_splits_are_disjoint_and_have_every_type(bert, tmp_path):
    from spanbert_lite.studies.few_shot import FewShot
    from spanbert_lite.studies.settings import FewShotSettings

    given = {"model": bert, "test_file": [FLAT], "output_dir": tmp_path, "sizes": [2], "splits": 1}
    study = FewShot(FewShotSettings(task="ner", train_file=FLAT, **given))
    train, dev = study.sample(2, 42)
    assert len({*train, *dev}) == 12 and study.sample(2, 42)[0] == train != study.sample(2, 43)[0]
    assert all(
        sum(any(k == kind for *_, k in s.label) for s in train) >= 2 for kind in ("person", "place")
    )
    rows = [qa_row("The sea.", "sea", id=str(k), question=f"Which {k}?") for k in range(4)]
    (tmp_path / "2-42").write_text("\n".join(map(json.dumps, rows[:2])), "utf-8")
    given |= {"test_file": [QUESTIONS], "split_files": f"{tmp_path}/{{size}}-{{seed}}"}
    parts = FewShot(FewShotSettings(task="qa", train_file=rows, **given)).sample(2, 42)
    assert [sorted(q.id for q in part) for part in parts] == [["0", "1"], ["2", "3"]]


def test_min_steps_lengthens_a_short_run(tune):
    assert tune("ner", FLAT, max_steps=None, epochs=1, min_steps=5).metrics["steps"] == 5


def test_a_copy_of_the_right_option_is_no_negative(tune):
    task = sl.load(tune("choice", CHOICES, head="matrix")).task
    twice = ChoiceExample(
        id="0", context="Oda left.", question="Who?", options=("Oda", "Ilse", "Oda"), label=0
    )
    assert [f.inputs["relevant"][0] for f in task.features(twice)] == [1, 0, 1]
