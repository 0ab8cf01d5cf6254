"""Settings from Python are checked as the command line checks them, and then cannot change."""

from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest

import spanbert_lite as sl
from spanbert_lite.pretraining.settings import PretrainSettings

REQUIRED = {"corpus": "text.txt", "output_dir": "run"}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"batch_size": 0}, "--batch-size must be greater than 0, not 0."),
        ({"batch_size": 2.5}, "--batch-size must be a valid integer, not 2.5."),
        ({"max_steps": "many"}, "--max-steps must be a valid integer, not 'many'."),
        ({"minutes": float("nan")}, "--minutes must be a finite number, not nan."),
        ({"warmup": 1}, "--warmup must be less than 1, not 1."),
        ({"keep": "all"}, "--keep must be 'last', 'best' or 'average', not 'all'."),
        ({"corpus": [3]}, "--corpus must be a valid path, not 3."),
        ({"corpus": []}, "--corpus needs at least one value."),
        ({"model": 3}, "--model must be a valid string, not 3."),
        ({"epoch": 1}, "There is no setting 'epoch'. Did you mean 'epochs'?"),
    ],
)
def test_a_wrong_value_gets_one_sentence_that_names_its_flag(keywords, message):
    with pytest.raises(sl.InputError) as error:
        PretrainSettings.from_keywords(REQUIRED | keywords)
    assert str(error.value) == message


def test_a_misspelt_name_is_reported_before_the_setting_that_it_leaves_missing():
    with pytest.raises(sl.InputError, match="Did you mean 'corpus'"):
        PretrainSettings.from_keywords({"corpos": "text.txt", "output_dir": "run"})
    with pytest.raises(sl.InputError, match="corpus is required"):
        PretrainSettings.from_keywords({"output_dir": "run"})


def test_numpy_numbers_runs_and_single_paths_become_plain_values():
    run = sl.Run(Path("runs/mine"), {}, {})
    settings = PretrainSettings.from_keywords(REQUIRED | {"seed": np.int64(3), "model": run})
    assert (settings.corpus, settings.model) == ([Path("text.txt")], Path("runs/mine"))
    assert type(settings.seed) is int


def test_choosing_the_learning_rates_makes_a_copy():
    settings = PretrainSettings.from_keywords(REQUIRED)
    assert settings.with_learning_rates(128).learning_rate == 1e-3
    assert settings.learning_rate is None
    with pytest.raises(FrozenInstanceError):
        settings.learning_rate = 1e-3
