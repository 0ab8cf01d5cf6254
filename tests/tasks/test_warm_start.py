"""Training a fine-tuned run further."""

import pytest

import spanbert_lite as sl
from spanbert_lite.models.folder import read_manifest
from tests.helpers import ARTICLES, SAMPLES, written

ENTITIES, LABELS = SAMPLES / "entities.conll", SAMPLES / "entities.labels.txt"
RELATIONS = SAMPLES / "relations.tacred.json"
OWN_TABLE = "My Review,Stars,Score\nA fine trip.,5,1\nLate again.,1,0\n"


def learned(run):
    return read_manifest(run.path)["learned"]


def test_descriptions_pass_between_single_and_multi_task_runs(tune):
    first = tune("ner", ENTITIES, "a", head="matrix", labels=LABELS)
    second = tune("ner", ENTITIES, "b", head="matrix", model=first)
    multi = tune("multi", [ENTITIES], "c", model=second)
    last = tune("ner", ENTITIES, "d", head="matrix", model=multi)
    wanted = learned(first)["descriptions"]
    assert all(wanted.values()) and learned(last)["descriptions"] == wanted
    assert second.history["dev"][0]["span_loss"] == pytest.approx(first.metrics["span_loss"])

    reworded = dict.fromkeys(wanted, "a name")
    again = tune("ner", ENTITIES, "e", head="matrix", model=first, labels=reworded)
    assert learned(again)["descriptions"] == reworded


def test_a_relation_model_keeps_its_mode_and_negative_label(tune, capsys):
    negative = learned(tune("relation", RELATIONS))["labels"][1]
    first = tune("relation", RELATIONS, "a", feature_mode="text", negative_label=negative)
    assert learned(tune("relation", RELATIONS, "b", model=first)) == learned(first)
    assert "was trained with" not in capsys.readouterr().err
    tune("relation", RELATIONS, "c", model=first, feature_mode="ner")
    assert "was trained with --feature-mode text, and now has ner" in capsys.readouterr().err


def test_columns_are_kept_only_for_a_file_that_has_them(tune, tmp_path, capsys):
    table = written(tmp_path, OWN_TABLE)
    own = {"text_column": "My Review", "label_column": "Stars", "target": "number"}
    first = tune("classify", table, "a", **own)
    second = tune("classify", table, "b", model=first)
    assert read_manifest(second.path)["settings"].items() >= own.items()
    assert "As in the earlier run: --target number, --text-column" in capsys.readouterr().err

    other = tune("classify", SAMPLES / "reviews.csv", "c", model=first, target="class")
    assert read_manifest(other.path)["settings"]["text_column"] is None
    assert "was trained with --target number, and now has class" in capsys.readouterr().err


def test_a_run_serves_as_its_folder(quick, tmp_path):
    run = sl.pretrain(**quick)
    assert len(sl.load_tokenizer(run)) == len(sl.load_tokenizer(run.path))
    further = sl.pretrain(**quick | {"model": run, "output_dir": tmp_path / "further"})
    assert further.metrics["initial_mlm_loss"] == pytest.approx(run.metrics["mlm_loss"])
    plan = {"pretrain": {"evaluations": 1, "max_seq_length": 48}, "rows": {"a": {}}}
    own = {"corpus": ARTICLES, "max_tokens": 200, "seeds": 2, "output_dir": tmp_path / "study"}
    assert len(sl.compare(model=run, plan=plan, **own).values("start", "span_recovery")) == 2
