import re
from types import SimpleNamespace

import pytest

from spanbert_lite.cli.main import main
from spanbert_lite.course.workshop import doctor, lab
from tests.course.notebooks import PATHS
from tests.helpers import ROOT


def test_this_machine_is_ready(capsys):
    main(["doctor"])
    output = capsys.readouterr().out
    assert "A training step runs" in output and output.endswith("This machine is ready.\n")


def test_each_fault_comes_with_its_fix(monkeypatch, tmp_path, capsys):
    def version(name):
        if name == "ipywidgets":
            raise doctor.PackageNotFoundError(name)
        return "1.0" if name == "transformers" else "999"

    monkeypatch.setattr(doctor, "version", version)
    monkeypatch.setattr(doctor, "_TRAINING_STEP", "raise OSError('[WinError 126] c10.dll')")
    monkeypatch.setattr(doctor.shutil, "disk_usage", lambda _: SimpleNamespace(free=1e8))
    monkeypatch.setenv("SPANBERT_LITE_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match="4 problems"):
        main(["doctor"])
    output = capsys.readouterr().out
    for hint in (
        '"transformers>=',
        "Visual C++",
        "pip install jupyterlab",
        "another disk",
    ):
        assert hint in output
    assert re.search("^note .*data --download laptop", output, re.MULTILINE)


def test_damaged_materials_are_named(site, tmp_path):
    main(["data", "--download", "laptop"])  # the site's weights are no safetensors file
    data = tmp_path / "data/set/text.gz"
    data.write_bytes(data.read_bytes()[:-9])
    found = str(list(doctor.materials()))
    assert (
        "text.gz is damaged" in found and "safetensors is damaged" in found and "'ok'" not in found
    )


def test_an_install_from_a_stick_goes_back_to_it(site, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    (clean := tmp_path / "spanbert-lite-lessons").mkdir()
    (clean / "00.ipynb").write_text("the instructor's", encoding="utf-8")
    main(["lab", "--folder", str(tmp_path / "mine"), "--no-open"])
    assert [file.name for file in (tmp_path / "mine").iterdir()] == ["00.ipynb"]
    [(level, message)] = doctor.materials()
    assert level == "FAIL" and "start.py" in message


def test_a_kernel_of_another_environment_is_found(monkeypatch, tmp_path):
    (folder := tmp_path / "kernels" / "python3").mkdir(parents=True)
    program = (tmp_path / "other" / "python").as_posix()
    (folder / "kernel.json").write_text(f'{{"argv": ["{program}"]}}', encoding="utf-8")
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    level, message = next(doctor.jupyter())
    assert level == "FAIL" and "ipykernel install" in message


def test_lab_never_replaces_a_learners_work(tmp_path, monkeypatch):
    main(["lab", "--folder", str(tmp_path), "--no-open"])
    mine, deleted = (tmp_path / path.name for path in PATHS[:2])
    mine.write_text("my answers", encoding="utf-8")
    deleted.unlink()
    opened = []
    ended = SimpleNamespace(poll=lambda: 0, returncode=0)
    monkeypatch.setattr(lab.subprocess, "Popen", lambda _, cwd, env: opened.append(cwd) or ended)
    main(["lab", "--folder", str(tmp_path)])
    assert mine.read_text(encoding="utf-8") == "my answers"
    assert deleted.read_bytes() == PATHS[1].read_bytes()
    assert opened == [tmp_path] and len(list(tmp_path.iterdir())) == len(PATHS)


def test_the_instructors_guide_has_a_row_for_each_lesson():
    guide = (ROOT / "docs/teaching.md").read_text(encoding="utf-8")
    assert re.findall(r'^\| (\d\d) \| "', guide, re.MULTILINE) == [path.name[:2] for path in PATHS]
