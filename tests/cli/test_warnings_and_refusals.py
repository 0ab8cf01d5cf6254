"""A doubtful guess is announced, and a refusal names its true cause."""

import os

import pytest
import torch

import spanbert_lite as sl
from spanbert_lite.cli.main import main
from spanbert_lite.studies.comparison import described, interval
from tests.helpers import SAMPLES, command, written

TABLE = "My Review,Stars,Score\n" + "".join(f"Trip {k}.,{k % 2},{k % 3}\n" for k in range(8))
COLUMNS = ["--text-column", "My Review", "--label-column", "Stars"]


@pytest.fixture
def tagger(tune):
    return tune("ner", SAMPLES / "entities.conll", head="matrix").path


def test_a_column_named_score_is_not_silently_the_label(tune, tmp_path, capsys):
    table = written(tmp_path, TABLE)
    tune("classify", table, text_column="My Review")
    assert "from the column 'score'" in capsys.readouterr().err
    assert (
        "from the column" not in command(capsys, "check", table, "--json", *COLUMNS, errors=True)[1]
    )


def test_a_model_says_which_columns_it_remembers(tune, tmp_path, capsys):
    run = tune("classify", written(tmp_path, TABLE), text_column="My Review")
    with pytest.raises(SystemExit, match="The model remembers --text-column 'My Review'"):
        command(capsys, "evaluate", "--model", run.path, "--input", SAMPLES / "reviews.csv")
    with pytest.raises(SystemExit, match="is a folder"):
        command(capsys, "predict", "--model", run.path, "--input", tmp_path)


def test_few_shot_and_multi_take_columns(bert, tune, tmp_path, capsys):
    table = written(tmp_path, TABLE)
    given = ["--model", bert, "--train-file", table, "--test-file", table, "--sizes", 1]
    given += ["--splits", 1, "--min-steps", 1, "--epochs", 1, "--output-dir", tmp_path / "few"]
    assert command(capsys, "few-shot", "classify", *given, *COLUMNS)["scores"][table.name]["1"]
    columns = {"text_column": "My Review", "label_column": "Stars"}
    run = tune("multi", [table], tasks=["classify"], **columns)
    assert sl.load(run, task="classify").labels == ["0", "1"]


def test_files_left_out_of_a_folder_are_counted(tagger, tmp_path, capsys):
    (folder := tmp_path / "notes").mkdir()
    for name in ("a.txt", "b.md", "C.TXT", "d.log"):
        (folder / name).write_text("Oda sailed home.", encoding="utf-8")
    found, said = command(capsys, "predict", "--model", tagger, "--input", folder, errors=True)
    assert [entry["file"][-5:] for entry in found] == ["C.TXT", "a.txt", f"{os.sep}b.md"]
    assert "left out 1 file not named .txt or .md (the first is d.log)" in said
    with pytest.raises(SystemExit, match=r"a name that ends in \.txt"):
        command(capsys, "predict", "--model", tagger, "--input", folder / "d.log")


def test_what_is_written_is_what_its_name_says(tagger, tmp_path, capsys):
    given = ["--model", tagger, "--input", SAMPLES / "entities.conll"]
    assert "threshold" not in command(capsys, "evaluate", *given, "--threshold", "inf")
    command(capsys, "predict", *given, "--output", tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text(encoding="utf-8").splitlines()[0].count('","') == 1


def test_an_unfinished_run_is_called_so(tmp_path):
    (tmp_path / "checkpoints" / "step-00000002").mkdir(parents=True)
    with pytest.raises(sl.InputError, match=r"unfinished run.*--resume"):
        sl.load(tmp_path)


def test_a_refused_setting_gets_our_own_sentence():
    files = ["--model", "m", "--train-file", "t", "--dev-file", "d", "--output-dir", "o"]
    with pytest.raises(SystemExit, match=r"^Error: Only --head matrix uses --labels"):
        main(["finetune", "ner", *files, "--labels", "labels.txt"])


def test_seeds_that_tie_give_no_interval():
    assert described(interval([0.1, 0.1, 0.1])) == "+0.10 with every seed, so it has no interval"
    assert described(interval([0, 0])).endswith("no difference seen")


def test_a_dtype_may_have_its_usual_name(bert):
    assert sl.load(bert, dtype="bfloat16").model.embeddings.dtype == torch.bfloat16
