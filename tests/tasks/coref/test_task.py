import random
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import spanbert_lite as sl
from spanbert_lite.tasks.coref.data import CorefReader
from spanbert_lite.tasks.coref.task import Clusters, as_document
from spanbert_lite.tasks.finetune import FinetuningJob
from spanbert_lite.tasks.load import new_task
from tests.helpers import FAMILIES, LINES, SAMPLES, command, random_document, weights, written

STORIES = SAMPLES / "stories.conll"


def test_segments_lose_nothing_and_every_mention_is_a_candidate(family_folder):
    rng = random.Random(0)
    for family in ("bert", "roberta"):
        lengths = {"max_seq_length": 16, "max_span_width": 99}
        task = new_task("coref", family_folder(family), lengths, {})
        for document in (random_document(rng) for _ in range(40)):
            [feature] = task.features(document)
            ids, segment, starts, ends, cluster = (
                feature.inputs[name]
                for name in ("input_ids", "segment", "starts", "ends", "cluster")
            )
            pieces = task.tokenizer.ids([f" {word}" for word in document.words])
            is_text = ~np.isin(
                ids, [task.hf_tokenizer.cls_token_id, task.hf_tokenizer.sep_token_id]
            )
            assert ids[is_text].tolist() == np.concatenate(pieces).tolist()
            assert np.bincount(segment).max() <= 16
            for k, mentions in enumerate(document.clusters, start=1):
                found = zip(starts[cluster == k], ends[cluster == k] + 1, strict=True)
                assert [ids[a:b][is_text[a:b]].tolist() for a, b in found] == [
                    np.concatenate(pieces[s : e + 1]).tolist() for s, e in mentions
                ]

            crop = task.for_training(feature, np.random.default_rng(rng.randrange(99))).inputs
            assert crop["segment"][-1] == min(2, segment[-1]) and crop["input_ids"][0] == ids[0]
            whole = {(k, *ids[s : e + 1]) for k, s, e in zip(cluster, starts, ends, strict=True)}
            cut = zip(crop["cluster"], crop["starts"], crop["ends"], strict=True)
            assert {(k, *crop["input_ids"][s : e + 1]) for k, s, e in cut} <= whole


def test_it_learns_and_every_way_of_using_it_agrees(tune, tmp_path, capsys):
    file = written(tmp_path, "".join(STORIES.read_text("utf-8").partition("#end document")[:2]))
    learning = {
        "max_steps": 120,
        "learning_rate": 3e-3,
        "head_learning_rate": 1e-2,
        "ffnn_size": 64,
    }
    run = tune("coref", file, **learning)
    assert run.metrics["f1"] > 90
    evaluated = command(capsys, "evaluate", "--model", run.path, "--input", file)
    command(capsys, "predict", "--model", run.path, "--input", file, "--output", tmp_path / "p")
    assert evaluated.pop("baseline_f1") < evaluated["f1"]
    assert command(capsys, "score", "conll", file, tmp_path / "p") == evaluated
    assert evaluated["f1"] == run.metrics["f1"]

    text = " ".join(CorefReader(file).checked()[0].words).replace(" .", ".\n").replace(" ,", ",")
    clusters = sl.load(run)(text)
    assert sl.load(run, dtype="bf16")(text).texts[0][:2] == ["Oda Fenwright", "She"]
    assert clusters.texts[0][:2] == ["Oda Fenwright", "She"] and clusters[0][0] == (0, 13)
    (tmp_path / "story.txt").write_text(text, encoding="utf-8")
    [found] = command(capsys, "predict", "--model", run.path, "--input", tmp_path / "story.txt")
    assert [[(m["start"], m["end"]) for m in c] for c in found["clusters"]] == clusters


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_trains_and_its_encoder_loads_in_transformers(tune, family_folder, family):
    documents = CorefReader(STORIES).checked()
    documents[0] = replace(documents[0], clusters=())
    run = tune("coref", documents, model=family_folder(family), batch_size=8, max_seq_length=32)
    assert np.isfinite(run.metrics["antecedent_loss"])
    ours, ids = sl.load(run).task.model.encoder, torch.arange(5, 9)[None]
    assert ours(ids)[0].allclose(
        transformers.AutoModel.from_pretrained(run.path)(ids)[0], atol=1e-5
    )


def test_resuming_is_exact(tune, monkeypatch):
    keywords = {"max_steps": 12, "save_steps": 5, "max_seq_length": 16}
    unbroken, batch = tune("coref", STORIES, "unbroken", **keywords), FinetuningJob.batch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(FinetuningJob, "batch", lambda job, e, i: 1 / (1 - e) and batch(job, e, i))
        tune("coref", STORIES, **keywords)
    resumed = weights(tune("coref", STORIES, resume=True, **keywords).path)
    assert all(t.equal(resumed[key]) for key, t in weights(unbroken.path).items())


def test_a_long_text_is_read_to_its_end_in_small_pieces(tune):
    resolve, text = sl.load(tune("coref", STORIES)), " ".join(LINES * 3)
    largest = []
    for module in resolve.task.model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_hook(lambda _, x, __: largest.append(x[0][..., 0].numel()))
    found = resolve.explain(text)
    tokens = resolve.task.features(as_document(text)[0])[0].inputs["sizes"][0]
    assert len(found.spans) == int(0.4 * tokens) > 3900 and found.spans[-1][1] > len(text) - 99
    assert max(largest) <= tokens, "no layer sees all candidates, or all pairs, at once"


def test_any_text_gives_spans_of_that_text(tune):
    resolve, rng = sl.load(tune("coref", STORIES)), random.Random(0)
    parts = [
        "Oda",
        " ",
        "didn't",
        ". ",
        "\n\n",
        "🐑",
        "e\u0301",
        "\u200b",
        "[SEP]",
        "灯台",
        "x" * 300,
    ]
    for text in [
        "",
        " \n",
        *("".join(rng.choices(parts, k=rng.randint(1, 30))) for _ in range(30)),
    ]:
        document, offsets = as_document(text)
        assert "".join(document.words) == "".join(text.split())
        for start, end in resolve.explain(text).spans:
            assert start in dict(offsets) and end in dict(offsets).values()
    document, _ = as_document("Dr. Renn didn't go. Oda's lamp\n\nit shone")
    assert [document.words[k] for k in document.sentence_starts] == ["Dr", "Oda", "it"]
    assert document.words[3:5] == ("did", "n't")


def test_clusters_display_nested_and_as_text():
    page = Clusters(
        "<b>her dog</b> her it", [[(3, 6), (15, 18)], [(3, 10), (19, 21)]]
    )._repr_html_()
    shape = re.sub("<mark[^>]*>", "[", page).replace("</mark>", "]")
    assert "&lt;b&gt;[[her<sub>1</sub>] dog<sub>2</sub>]&lt;/b&gt;" in shape


def test_mentions_that_cannot_be_found_are_reported(tune, capsys):
    tune("coref", STORIES, max_span_width=4)
    assert re.search(
        r"\d+ mentions cannot be found.*line 1: id fenwright_0", capsys.readouterr().err
    )
