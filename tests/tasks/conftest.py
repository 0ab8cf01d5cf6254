import pytest

import spanbert_lite as sl


@pytest.fixture
def tune(bert, tmp_path):
    """A function that fine-tunes a tiny model on one file, which is its dev file too."""

    def finetune(task, file, name="run", **keywords):
        files = {"train_file": file, "dev_file": file, "output_dir": tmp_path / name}
        quick = {"max_steps": 2, "evaluations": 1, "device": "cpu", "precision": "fp32"}
        return sl.finetune(task, **{"model": bert, "max_seq_length": 64} | files | quick | keywords)

    return finetune
