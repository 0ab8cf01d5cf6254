import json
import signal
from itertools import count

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForQuestionAnswering, AutoTokenizer

import spanbert_lite as sl
from spanbert_lite.cli.main import main
from spanbert_lite.tasks.finetune import FinetuningJob
from spanbert_lite.tasks.qa.data import QaSettings
from spanbert_lite.tasks.qa.model import QaModel
from spanbert_lite.training.schedule import by_length
from tests.helpers import FAMILIES, LINES, QUESTIONS, as_flags, qa_row, weights

HEADS = ["start-end", "crf"]


def harbour_rows(seed, n):
    """Easy questions: the answer is "Port Halden" wherever it is, if it is there at all."""
    rng = np.random.default_rng(seed)
    for i in range(n):
        words = rng.choice(["the", "sea", "of", "and", "island"], rng.integers(3, 40)).tolist()
        answer = "Port Halden" if i % 3 else ""
        words.insert(rng.integers(len(words)), answer)
        yield qa_row(" ".join(words), answer, id=f"{seed}-{i}", question="the")


@pytest.fixture(scope="module", params=HEADS)
def run(request, bert, tmp_path_factory):
    files = {"train_file": list(harbour_rows(0, 200)), "dev_file": list(harbour_rows(1, 30))}
    sizes = {"max_seq_length": 32, "doc_stride": 12, "max_steps": 200, "learning_rate": 3e-3}
    folder = tmp_path_factory.mktemp("qa")
    return sl.finetune(
        "qa", model=bert, output_dir=folder, head=request.param, precision="fp32", **files, **sizes
    )


@pytest.fixture
def brief(bert, tmp_path):
    files = {"train_file": QUESTIONS, "dev_file": QUESTIONS, "output_dir": tmp_path / "run"}
    return {"model": bert, "max_steps": 8, "max_seq_length": 128, "device": "cpu", **files}


def printed(capsys, *arguments):
    capsys.readouterr()
    main([str(argument) for argument in arguments])
    return json.loads(capsys.readouterr().out)


def test_it_learns_to_answer_and_to_abstain(run):
    assert run.metrics["has_answer_f1"] == run.metrics["no_answer_f1"] == 100
    reader = sl.load(run)
    assert reader.threshold == run.metrics["threshold"]
    context = "the sea  of " * 400 + "Port Halden" + " and the island" * 50
    answer = reader(question="the", context=context)
    assert (answer.text, answer.start, answer.end) == ("Port Halden", 4800, 4811)
    assert ">Port Halden</mark>" in answer._repr_html_()
    assert not reader("the", "the sea of the island")
    reader.threshold = None
    assert reader("the", "the sea of the island")


def test_many_questions_top_k_and_empty_contexts(run):
    reader = sl.load(run, batch_size=2)
    contexts = ["of Port Halden", "", " \n", "\u200b\u00ad", "the sea " * 30 + "Port Halden"]
    answers = reader("the", contexts)
    assert [answer.text for answer in answers] == ["Port Halden", "", "", "", "Port Halden"]
    assert all(0 < answer.score <= 1 for answer in answers)
    ranked = reader("the", contexts[0], top_k=50)
    assert len({answer.text for answer in ranked}) == len(ranked) > 3
    assert ranked[0].score == pytest.approx(answers[0].score, abs=1e-4)
    assert sum(answer.score for answer in ranked) == pytest.approx(1)
    assert "<script>" not in reader("the", "<script> Port Halden")._repr_html_()
    for question, context in [
        ("", "x"),
        (None, "x"),
        (["a", "b"], ["x"]),
        ("a", [7]),
        ("a", {"b": "c"}),
    ]:
        with pytest.raises(sl.InputError):
            reader(question, context)


def test_evaluate_predict_and_score_agree(run, tmp_path, capsys):
    scores = printed(capsys, "evaluate", "--model", run.path, "--input", QUESTIONS)
    rows = map(json.loads, QUESTIONS.with_name("questions.jsonl").read_bytes().splitlines())
    bare = tmp_path / "bare.json"
    unlabelled = [{key: row[key] for key in ("id", "question", "context")} for row in rows]
    bare.write_text(json.dumps(unlabelled), encoding="utf-8")
    output = tmp_path / "out.json"
    main(["predict", "--model", str(run.path), "--input", str(bare), "--output", str(output)])
    del scores["threshold"]
    assert scores.pop("baseline_f1") == pytest.approx(100 * 10 / 41)  # by never answering
    assert printed(capsys, "score", "squad", QUESTIONS, output) == scores
    for taken in (bare, run.path / "config.json"):
        with pytest.raises(SystemExit, match="is an input"):
            main(
                ["predict", "--model", str(run.path), "--input", str(bare), "--output", str(taken)]
            )


def test_a_question_over_a_folder_names_the_file(run, tmp_path, capsys):
    (tmp_path / "a.txt").write_text("the sea of the island", encoding="utf-8")
    (tmp_path / "b.txt").write_text("the sea\nof Port Halden", encoding="utf-8")
    found = printed(
        capsys, "predict", "--model", run.path, "--input", tmp_path, "--question", "the"
    )
    assert (found[0]["text"], found[0]["line"]) == ("Port Halden", 2)
    assert {answer["file"] for answer in found} == {str(tmp_path / "b.txt")}


@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_gives_the_same_logits_in_plain_transformers(brief, family_folder, family):
    run = sl.finetune("qa", **brief | {"model": family_folder(family), "max_steps": 1})
    task = sl.load(run, device="cpu").task
    [example] = task.read([qa_row(LINES[0][:90], "five")], labelled=True, options={})
    ours = task.model(**task.collate(task.features(example)).inputs)["outputs"]
    inputs = AutoTokenizer.from_pretrained(run.path)("Which?", example.context, return_tensors="pt")
    theirs = AutoModelForQuestionAnswering.from_pretrained(run.path)(**inputs)
    ours = tuple(logits[:, : inputs["input_ids"].shape[1]] for logits in ours[:2])  # less padding
    torch.testing.assert_close(ours, (theirs.start_logits, theirs.end_logits))


def test_a_hub_reader_loads_but_an_untrained_head_does_not(family_folder, bert, capsys):
    reader = sl.load(family_folder("distilbert", "AutoModelForQuestionAnswering"))
    assert reader.threshold is None and reader("Where?", LINES[0])
    with pytest.raises(SystemExit, match="not fine-tuned"):
        main(["evaluate", "--model", str(bert), "--input", str(QUESTIONS)])


@pytest.mark.parametrize("head", HEADS)
def test_the_best_weights_are_kept_through_a_resume(brief, head, monkeypatch, tmp_path):
    """Dev F1 is made to peak at step 2, and the run is stopped at step 5."""
    measure, batch, peak, batches = FinetuningJob.measure, FinetuningJob.batch, {}, count(1)

    def peaked(job, *arguments):
        if len(job.best.scores) == 1:
            peak.update({key: t.clone() for key, t in job.model.state_dict().items()})
        return measure(job, *arguments) | {"f1": 90.0 if len(job.best.scores) == 1 else 10.0}

    def stopping(job, *arguments):
        if next(batches) == 5:
            signal.raise_signal(signal.SIGINT)
        return batch(job, *arguments)

    monkeypatch.setattr(FinetuningJob, "measure", peaked)
    monkeypatch.setattr(FinetuningJob, "batch", stopping)
    with pytest.raises(KeyboardInterrupt):
        sl.finetune("qa", **brief, head=head)
    run = sl.finetune("qa", **brief, head=head, resume=True)
    assert (run.metrics["best_step"], run.metrics["steps"]) == (2, 8)
    torch.testing.assert_close(
        sl.load(run, device="cpu").task.model.state_dict(), peak, atol=0, rtol=0
    )
    unbroken = sl.finetune("qa", **brief | {"output_dir": tmp_path / "unbroken"}, head=head)
    assert unbroken.history == run.history
    assert not any("best" in key for key in weights(run.path))
    assert type(AutoModel.from_pretrained(run.path)).__name__ == "BertModel"


@pytest.mark.parametrize("head", HEADS)
def test_empty_contexts_train_with_a_finite_loss(brief, head):
    rows = [qa_row(context, "", id=i) for i, context in enumerate(["", " ", "\u200b"])]
    rows.append(qa_row("the sea", "sea", id="ok"))
    run = sl.finetune("qa", **brief | {"train_file": rows, "dev_file": rows}, head=head)
    assert np.isfinite(list(run.metrics.values())).all()
    assert (run.metrics["total"], run.metrics["no_answer_f1"]) == (4, 100)


def test_batching_by_length_keeps_every_example_and_saves_padding():
    rng = np.random.default_rng(0)
    lengths = rng.integers(50, 384, 1005)
    order = by_length(rng.permutation(1005), lengths, 10, rng)
    assert sorted(order) == list(range(1005))
    batches = lengths[order[:1000]].reshape(100, 10)
    assert batches.sum() > 0.97 * 10 * batches.max(1).sum()
    assert (np.diff(batches.max(1)) < 0).sum() > 30  # the batches themselves are shuffled


def test_a_stop_in_the_last_evaluation_loses_no_training(brief, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(FinetuningJob, "finish", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            sl.finetune("qa", **brief)
    assert sl.finetune("qa", **brief, resume=True).metrics["total"] == 41
    assert "Resuming from step 8" in capsys.readouterr().err


@pytest.mark.parametrize(("dropout", "first"), [("always", True), ("after-first-epoch", False)])
def test_dropout_can_wait_for_the_second_epoch(brief, monkeypatch, dropout, first):
    seen, loss_sums = [], QaModel.loss_sums

    def watched(model, **inputs):
        if torch.is_grad_enabled():  # an update, and not an evaluation
            seen.append(model.encoder.training)
        return loss_sums(model, **inputs)

    monkeypatch.setattr(QaModel, "loss_sums", watched)
    sl.finetune("qa", **brief | {"max_steps": None}, epochs=2, dropout=dropout)
    assert seen and seen == [first] * (len(seen) // 2) + [True] * (len(seen) // 2)


def test_a_reader_pads_no_input_by_16_or_more(family_folder):
    reader = sl.load(family_folder("bert", "AutoModelForQuestionAnswering"))
    masks = []
    reader.task.model.register_forward_pre_hook(
        lambda _, __, inputs: masks.append(inputs["attention_mask"]), with_kwargs=True
    )
    reader("the", ["the " * n for n in range(1, 100, 3)])
    assert sum(map(len, masks)) == 33
    assert all((mask == 0).sum(1).max() < 16 for mask in masks)


def test_a_stride_beats_a_presets_overlap_but_not_a_given_one(brief):
    assert (
        QaSettings.from_keywords(brief | {"preset": "crf-report", "doc_stride": 9}).overlap is None
    )
    with pytest.raises(sl.InputError, match="Give only one"):
        QaSettings.from_keywords(brief | {"overlap": 20, "doc_stride": 9})


def test_a_warm_up_share_beats_a_presets_steps(brief):
    keywords = brief | {"preset": "crf-report", "overlap": 20}
    assert QaSettings.from_keywords(keywords).warmup_steps == 500
    assert QaSettings.from_keywords(keywords | {"warmup": 0.3}).warmup_steps is None


def test_a_run_may_live_in_a_folder_named_checkpoints(brief, tmp_path):
    run = sl.finetune("qa", **brief | {"output_dir": tmp_path / "checkpoints"})
    assert not (run.path / "best.safetensors").exists()


def test_a_flag_overrides_its_preset(brief, capsys):
    printed(capsys, "finetune", "qa", *as_flags(brief), "--overlap=20", "--preset", "crf-report")
    settings = json.loads((brief["output_dir"] / "spanbert_lite.json").read_bytes())["settings"]
    assert (settings["overlap"], settings["batch_size"], settings["warmup_steps"]) == (20, 8, 500)
