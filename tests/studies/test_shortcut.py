from itertools import combinations

import numpy as np

import spanbert_lite as sl
from spanbert_lite.studies import shortcut
from spanbert_lite.studies.shortcut_language import Language, language_tokenizer
from tests.helpers import command


def test_the_language_has_the_shortcut_and_the_control_does_not():
    rng = np.random.default_rng(0)
    language, control = Language.invent(rng), Language.invent(rng, place_words=1)
    words = " ".join(language.places).split()
    assert len(set(words)) == len(words) == 3 * 12
    assert [len(place.split()) for place in control.places] == [1] * 12
    for i, j in combinations(range(3), 2):
        assert len({(name.split()[i], name.split()[j]) for name in language.homes}) == 120
    text = " ".join(language.document(rng) for _ in range(200))
    assert language_tokenizer().tokenize(text) == text.split()


def test_the_tasks_read_the_positions_that_they_are_named_for():
    tokens = language_tokenizer().convert_ids_to_tokens(
        shortcut.token_ids(["Ada Bo Fry from ."])[0]
    )
    read = {name: tokens[position] for name, position in shortcut.POSITIONS.items()}
    assert read == {"task_at_from": "from", "task_at_name": "Ada", "task_at_cls": "[CLS]"}


def test_without_pre_training_the_test_people_cannot_be_known():
    language = Language.invent(np.random.default_rng(0))
    encoder = shortcut.new_model(len(language_tokenizer())).bert
    answers = shortcut.task_answers(encoder, language, position=4, seed=0)
    assert len(answers) == 40 and shortcut.accuracy(answers, language) < 30


def test_every_row_gets_the_same_budget(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(shortcut, "DOCUMENTS", 100)
    monkeypatch.setattr(shortcut, "TASK_STEPS", 1)
    flags = "--output-dir", tmp_path, "--seeds", 2, "--max-steps", 2
    result = command(capsys, "shortcut-study", *flags)
    assert result == sl.Comparison.open(tmp_path).result and len(result["runs"]) == 6
    runs = [sl.Run.open(tmp_path / row / "seed-0/run") for row in shortcut.OBJECTIVES]
    assert len({run.metrics["tokens"] for run in runs}) == 1
    assert ["sbo_loss" in run.metrics for run in runs] == [False, False, True]
