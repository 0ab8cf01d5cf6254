import json
import re
import sys

import nbformat
import papermill
import pytest
import torch

from scripts.lessons import repository, synced
from spanbert_lite import InputError, pretrain
from spanbert_lite.course.lesson import Lesson
from spanbert_lite.storage import workspace
from tests.course.notebooks import PATHS, defined, moving_every_control, read, solutions, tagged
from tests.helpers import tiny_stock, without_network

every_lesson = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)


def execute(notebook, folder, **parameters):
    nbformat.write(notebook, folder / "in.ipynb")
    done = papermill.execute_notebook(
        folder / "in.ipynb",
        None,
        {"SIZE": "smoke", **parameters},
        cwd=folder,
        progress_bar=False,
    )
    return "".join(out.get("text", "") for cell in done.cells for out in cell.get("outputs", []))


@pytest.mark.lesson
@every_lesson
def test_run_all_with_no_exercise_attempted(path, tmp_path):
    notebook = read(path)
    notebook.cells.append(moving_every_control())
    output = execute(notebook, tmp_path)
    assert f"0 of {len(solutions(notebook))} exercises passed" in output
    assert "processes failed" not in output or sys.platform != "linux"


@pytest.mark.lesson
@every_lesson
def test_run_all_with_the_solutions_and_no_network(path, tmp_path, monkeypatch):
    for name, value in without_network(tmp_path).items():
        monkeypatch.setenv(name, value)
    notebook = read(path)
    answers = {name: code for other in PATHS for name, code in solutions(read(other)).items()}
    for cell in notebook.cells:
        if cell.cell_type == "code" and "NotImplementedError" in cell.source:
            names = defined(cell.source)
            cell.source = "".join(f"{answers[name]}\nlesson.check({name})\n" for name in names)
    output = execute(notebook, tmp_path)
    count = len(solutions(notebook))
    assert f"{count} of {count} exercises passed" in output
    assert "hub cannot be reached" in output
    assert re.search("No (Wikipedia text|SQuAD questions|LitBank documents|GAP|Re-DocRED)", output)
    assert "ready-made" not in output


@pytest.mark.lesson
def test_lesson_08_compares_spanbert_and_the_learners_encoder(wordpiece, quick, tmp_path):
    """As released: a bare encoder in a .bin file, and a cased vocab.txt with no settings."""
    folder = tmp_path / "SpanBERT" / "spanbert-base-cased"
    encoder = tiny_stock("bert", wordpiece, "AutoModel", positions=512)
    encoder.config.save_pretrained(folder)
    state = {f"bert.{key}": t for key, t in encoder.state_dict().items() if "pooler" not in key}
    torch.save(state, folder / "pytorch_model.bin")
    vocabulary = wordpiece.convert_ids_to_tokens(list(range(len(wordpiece))))
    (folder / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    mine = {"model": folder, "output_dir": workspace() / "05-pretraining", "overwrite": True}
    pretrain(**quick | mine)

    notebook = read(next(path for path in PATHS if path.name.startswith("08")))
    for cell in notebook.cells:
        cell.source = cell.source.replace('lesson.size == "gpu"', "True")
        cell.source = cell.source.replace("# encoders[", "encoders[")
    notebook.cells.append(nbformat.v4.new_code_cell("print(*scores)"))
    output = execute(notebook, tmp_path)
    assert "SpanBERT, fine-tuned" in output and "mine, fine-tuned" in output


@pytest.mark.lesson
def test_an_unknown_parameter_or_size_is_an_error(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Unknown parameter size"):
        execute(read(PATHS[0]), tmp_path, size="gpu")
    with pytest.raises(InputError, match="SIZE must be"):
        Lesson(0, "huge")


@every_lesson
def test_the_saved_notebook_is_fit_to_publish(path):
    notebook = read(path)
    nbformat.validate(notebook)
    assert synced(read(path), path.name, repository()) == notebook, "run scripts/lessons.py sync"
    addressed = json.dumps(synced(read(path), path.name, "owner/name"))
    assert f"github/owner/name/blob/main/notebooks/{path.name}" in addressed
    assert "git+https://github.com/owner/name" in addressed
    assert len(tagged(notebook, "setup")) == len(tagged(notebook, "parameters")) == 1
    assert "widgets" not in notebook.metadata

    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell.outputs]
    assert all(o.output_type != "error" and o.get("name") != "stderr" for o in outputs)
    figures = [o for o in outputs if "image/png" in o.get("data", {})]
    assert figures and all(figure.metadata["image/png"]["alt"] for figure in figures)
    text = json.dumps([[o.get("text"), o.get("data", {}).get("text/plain")] for o in outputs])
    assert "at laptop size" in text and "CC BY" in text
    assert not re.search(r"(?<![\w~])/\w+/|[A-Z]:\\\\", text), "a path of the machine that ran it"
