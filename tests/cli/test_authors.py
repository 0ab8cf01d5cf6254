import json
import shutil

import pytest
import torch

import spanbert_lite as sl
from spanbert_lite.cli import authors
from spanbert_lite.cli.authors import TacredFlags
from tests.helpers import QUESTIONS, SAMPLES, command, glue_file, tiny_stock

TRAIN = "--do_train --do_eval --train_batch_size 32 --eval_batch_size 32 --learning_rate 2e-5"
TRAIN += " --num_train_epochs 1 --max_seq_length 128 --eval_per_epoch 2 --fp16 --no_cuda"
MRQA = SAMPLES / "questions.mrqa.jsonl"


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    for split in ("train", "dev", "test"):
        shutil.copy(SAMPLES / "relations.tacred.json", folder / f"{split}.json")
        shutil.copy(SAMPLES / "pairs.tsv", folder / f"{split}.tsv")
    return folder


@pytest.mark.parametrize(
    ("words", "score"),
    [
        (
            "run_squad --train_file {squad} --dev_file {squad} --doc_stride 128 "
            "--eval_metric best_f1 --version_2_with_negative",
            "squad {squad} {out}/predictions.json",
        ),
        ("run_mrqa --train_file {mrqa} --dev_file {mrqa}", "mrqa {mrqa} {out}/predictions.json"),
        ("run_tacred --data_dir {data}", "tacred {data}/dev.json {out}/predictions.txt"),
        ("run_glue --task_name RTE --data_dir {data}", "glue {data}/dev.tsv {out}/predictions.tsv"),
    ],
)
def test_each_command_runs_end_to_end(bert, data, tmp_path, capsys, words, score):
    names = {"squad": QUESTIONS, "mrqa": MRQA, "data": data, "out": tmp_path / "out"}
    words, score = ([w.format(**names) for w in text.split()] for text in (words, score))
    words += ["--model", bert, "--output_dir", names["out"]]
    found, errors = command(capsys, *words, *TRAIN.split(), "--train_mode", "sorted", errors=True)
    assert "--train_mode no longer applies" in errors and "--fp16 does not apply" in errors
    assert command(capsys, "score", *score).items() <= found.items()
    assert command(capsys, *words, "--do_eval", "--max_seq_length", 128, "--no_cuda") == found
    assert " = " in (names["out"] / "eval_results.txt").read_text(encoding="utf-8")
    with pytest.raises(SystemExit, match="holds a finished run"):
        command(capsys, *words, *TRAIN.split())


def test_flags_keep_their_meanings(tmp_path):
    flags = TacredFlags(
        model="spanbert-large-cased",
        output_dir=tmp_path,
        data_dir=tmp_path,
        gradient_accumulation_steps=4,
        num_train_epochs=10,
        fp16=True,
    )
    wanted = {"model": "SpanBERT/spanbert-large-cased", "batch_size": 32, "micro_batch_size": 8}
    wanted |= {"evaluations": 100, "seed": 42, "precision": "fp16", "feature_mode": "ner"}
    assert authors.finetune_keywords(flags, has_gpu=True).items() >= wanted.items()
    assert authors.hub_name("bert-base-cased") == "google-bert/bert-base-cased"


def test_with_no_rate_it_keeps_the_best_of_a_sweep(bert, data, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(authors, "LEARNING_RATES", (1e-9, 5e-3, 2e-9))
    words = [
        "run_glue",
        "--task_name",
        "rte",
        "--do_train",
        "--train_batch_size",
        "2",
        "--num_train_epochs",
        "6",
        "--eval_per_epoch",
        "1",
    ]
    found = command(capsys, *words, "--data_dir", data, "--model", bert, "--output_dir", tmp_path)
    assert found == sl.Run.open(tmp_path).metrics == sl.Run.open(tmp_path / "lr-0.005").metrics


def test_mnli_predicts_its_other_sets(bert, data, tmp_path, capsys):
    for name in ("train", "dev_matched"):
        (data / f"{name}.tsv").write_text(glue_file("MNLI"), encoding="utf-8")
    (data / "diagnostic.tsv").write_text("index\tsentence1\tsentence2\n0\ta\tb\n", encoding="utf-8")
    words = ["run_glue", "--task_name", "MNLI", "--data_dir", data, "--model", bert, *TRAIN.split()]
    words += ["--output_dir", tmp_path, "--eval_set"]
    with pytest.raises(SystemExit, match=r"dev_mismatched\.tsv: there is no such file"):
        command(capsys, *words, "MNLI-mm")
    assert command(capsys, *words, "AX", "--eval_test") == {}
    assert (tmp_path / "predictions.tsv").read_text("utf-8").startswith("index\tprediction\n0\t")


def released(folder, wordpiece, head, labels=2):
    """A folder as the authors' scripts leave it: no model_type, no labels and no tokenizer."""
    vocabulary = wordpiece.convert_ids_to_tokens(list(range(len(wordpiece))))
    vocabulary[-12:] = [f"[unused{k}]" for k in range(1, 13)]
    model = tiny_stock("bert", wordpiece, head, positions=512, num_labels=labels).eval()
    unknown = ("model_type", "id2label", "label2id", "architectures")
    config = {key: value for key, value in model.config.to_dict().items() if key not in unknown}
    for name in ("tuned", "base"):
        (folder / name).mkdir()
    (folder / "tuned" / "config.json").write_text(json.dumps(config), encoding="utf-8")
    torch.save(model.state_dict(), folder / "tuned" / "pytorch_model.bin")
    (folder / "base" / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    return model, [
        "--do_eval",
        "--no_cuda",
        "--model",
        folder / "base",
        "--output_dir",
        folder / "tuned",
    ]


def test_a_released_squad_folder_evaluates(wordpiece, tmp_path, capsys):
    _, words = released(tmp_path, wordpiece, "AutoModelForQuestionAnswering")
    words = ["run_squad", *words, "--dev_file", QUESTIONS]
    assert command(capsys, *words, "--version_2_with_negative")["f1"] >= 100 * 10 / 41
    assert "threshold" not in command(capsys, *words)


def test_a_released_tacred_folder_gets_its_maps_from_the_data(wordpiece, data, tmp_path, capsys):
    rows = json.loads((data / "dev.json").read_text(encoding="utf-8"))
    (data / "dev.json").write_text(json.dumps(rows[6:8]), encoding="utf-8")
    learned = TacredFlags(model="", output_dir=tmp_path, data_dir=data).learned_from_data()
    assert learned["labels"] == ["no_relation", "born_in", "founded_by", "based_in", "worked_for"]
    types = ["SUBJ=ORGANIZATION", "OBJ=PERSON", "SUBJ=PERSON", "OBJ=LOCATION", "OBJ=ORGANIZATION"]
    assert [learned["markers"][name] for name in types] == [f"[unused{k}]" for k in range(5, 10)]

    model, words = released(tmp_path, wordpiece, "AutoModelForSequenceClassification", labels=5)
    model.classifier.bias.data[2] = 50
    torch.save(model.state_dict(), tmp_path / "tuned" / "pytorch_model.bin")
    assert command(capsys, "run_tacred", *words, "--data_dir", data)["f1"] == 100
    (data / "train.json").write_text(json.dumps(rows[:9]), encoding="utf-8")
    with pytest.raises(SystemExit, match="no head that fits"):
        command(capsys, "run_tacred", *words, "--data_dir", data)


def test_flags_that_contradict_the_data_or_the_model_are_reported(bert, data, tmp_path, capsys):
    words = ["--data_dir", data, "--model", bert, "--output_dir", tmp_path / "out"]
    with pytest.raises(SystemExit, match="another task than --task_name SST-2"):
        command(capsys, "run_glue", *words, "--task_name", "SST-2", *TRAIN.split())
    command(capsys, "run_tacred", *words, *TRAIN.split())
    other = ["--do_eval", "--feature_mode", "text"]
    _, errors = command(capsys, "run_tacred", *words, *other, errors=True)
    assert "--feature_mode is ignored" in errors and "--negative_label" not in errors
