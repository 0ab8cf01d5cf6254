import re
from types import SimpleNamespace

import pytest

from spanbert_lite.cli.main import main
from spanbert_lite.workshop import doctor, lab
from tests.course.notebooks import PATHS
from tests.helpers import ROOT


def test_this_machine_is_ready(capsys):
    main(["doctor"])
    output = capsys.readouterr().out
    assert "A training step runs" in output and output.endswith("This machine is ready.\n")


def test_each_fault_comes_with_its_cure(monkeypatch, tmp_path, capsys):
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
    for cure in (
        'pip install "transformers>=',
        "Visual C++",
        "pip install jupyterlab",
        "another disk",
    ):
        assert cure in output
    assert re.search("^note .*data --download laptop", output, re.MULTILINE)


def test_a_kernel_of_another_environment_is_found(monkeypatch, tmp_path):
    (folder := tmp_path / "kernels" / "python3").mkdir(parents=True)
    program = (tmp_path / "other" / "python").as_posix()
    (folder / "kernel.json").write_text(f'{{"argv": ["{program}"]}}', encoding="utf-8")
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    [(level, message)] = doctor.jupyter()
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
