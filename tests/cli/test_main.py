import json
import os
import subprocess
import sys
import zipfile

import pytest

from spanbert_lite.cli.main import main
from tests.helpers import ROOT, as_flags, without_network


def test_pretrain_prints_one_json_object(quick, capsys):
    main(["pretrain", *as_flags(quick)])
    output = capsys.readouterr()
    assert json.loads(output.out)["steps"] == 6
    assert "left" in output.err


def test_a_mistake_is_one_sentence(quick):
    with pytest.raises(SystemExit, match=r"^Error: nowhere\.txt: there is no such file"):
        main(["pretrain", *as_flags(quick | {"corpus": "nowhere.txt"})])
    with pytest.raises(SystemExit, match="no command 'train'"):
        main(["train"])


def test_the_usage_keeps_its_longest_name_apart_from_the_description(capsys):
    main(["--help"])
    assert "\n  finetune doc-relation  Fine-tune an encoder" in capsys.readouterr().out


def test_help_starts_without_torch():
    command = [sys.executable, "-X", "importtime", "-m", "spanbert_lite", "pretrain", "--help"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert "--corpus" in done.stdout and "tyro" in done.stderr
    assert not {"torch", "transformers"} & {line.split()[-1] for line in done.stderr.splitlines()}


@pytest.mark.system
def test_the_wheel_runs_the_demo_with_no_checkout_data_or_hub(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, capture_output=True, check=True)
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    assert (site / "spanbert_lite/_bundled/notebooks/01_tour.ipynb").is_file()
    done = subprocess.run(
        [sys.executable, "-m", "spanbert_lite", "demo", "--minutes", "0.03"],
        cwd=site,  # which puts the unpacked wheel first on the path
        env=os.environ | without_network(tmp_path),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "The demo on real text cannot run" in done.stderr
    assert "subword masking" in done.stdout and done.stdout.count("% right") == 2
