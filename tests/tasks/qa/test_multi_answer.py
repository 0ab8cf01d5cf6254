import json

import numpy as np
import pytest
import transformers

import spanbert_lite as sl
from spanbert_lite.tasks.load import load_task
from spanbert_lite.tasks.qa.data import QuestionReader
from spanbert_lite.tasks.qa.decoding import answer_count, distinct_spans
from tests.helpers import SAMPLES, command, through_the_commands, written

QUOREF = SAMPLES / "several-answers.quoref.json"
TEXT = "Oda met Ilse and Piet in the town."


def row(*answers, id="q"):
    return {"id": id, "context": TEXT, "question": "Who?", "answers": {"text": list(answers)}}


@pytest.mark.parametrize("head", ["multi-span", "crf"])
def test_it_fits_a_few_questions(tune, capsys, head):
    questions = QuestionReader(QUOREF).checked()[:3]
    fit = {"max_steps": 120, "learning_rate": 5e-3, "max_seq_length": 128, "dropout": "always"}
    run = tune("qa", questions, head=head, **fit)
    assert run.metrics["exact_match"] == run.metrics["multi_span_exact_match"] == 100
    reader = sl.load(run)
    answer, *others = reader(questions[0].question, questions[0].context, top_k=3)
    assert answer.texts == ["Greta", "Lars"] and answer._repr_html_().count("<mark") == 2
    assert answer.text in answer.texts and not {other.text for other in others} & {"Greta", "Lars"}
    assert "texts=['Greta', 'Lars']" in repr(answer)
    through_the_commands(capsys, run, QUOREF, "quoref")
    transformers.AutoModel.from_pretrained(run.path)


def test_a_reader_of_one_span_is_scored_on_quoref_by_quorefs_rules(tune, capsys):
    run = tune("qa", SAMPLES / "questions.mrqa.jsonl")
    assert through_the_commands(capsys, run, QUOREF, "quoref")["multi_span_total"] == 7


@pytest.mark.parametrize(
    ("answers", "keywords", "wanted"),
    [
        (["Oda", "Ilse"], {"head": "multi-span"}, True),
        (["the town", "town"], {"head": "multi-span"}, False),
        (["Oda", "Ilse"], {"head": "crf"}, False),
        (["Oda", "Ilse"], {"head": "crf", "answers": "all"}, True),
        (["Oda", "Ilse"], {"head": "multi-span", "answers": "any"}, False),
    ],
)
def test_whether_all_answers_are_required(tune, answers, keywords, wanted):
    assert ("multi_span_f1" in tune("qa", [row(*answers)], **keywords).metrics) == wanted


@pytest.mark.parametrize("answers", ["auto", "any", "all"])
def test_only_a_guess_about_the_answers_is_announced(tune, capsys, answers):
    tune("qa", [row("Oda", "Ilse")], answers=answers)
    assert ("Answers:" in capsys.readouterr().err) == (answers == "auto")


def test_what_it_predicts_does_not_depend_on_the_labels(tune, tmp_path, capsys):
    run = tune("qa", [row("Oda", "Ilse", "Piet")], head="multi-span")
    assert "More than --max-answers, which is 2: 2 questions" in capsys.readouterr().err
    given = ["--model", run.path, "--input", written(tmp_path, json.dumps(row("the town", "town")))]
    predicted, said = command(capsys, "predict", *given, errors=True)
    assert isinstance(predicted["q"], list) and "--answers any" in said
    assert isinstance(command(capsys, "predict", *given, "--answers", "any")["q"], str)


def test_each_window_has_the_answers_that_lie_whole_in_it(tune):
    task = load_task(tune("qa", QUOREF, head="multi-span", doc_stride=9).path, "cpu", "fp32")
    for question in QuestionReader(QUOREF).checked():
        found = set()
        for feature in task.features(question):
            (start, _), offsets = feature.notes
            spans = feature.inputs["span"].reshape(-1, 2)
            for s, e in spans[spans[:, 1] > 0] + start - feature.inputs["context"][0]:
                found.add(question.context[offsets[s][0] : offsets[e][1]])
            assert len(task.for_training(feature, np.random.default_rng(0)).inputs["span"]) <= 4
        assert found == set(question.answers)


def test_a_question_with_a_part_missing_is_scored_and_not_learned(tune, capsys):
    run = tune("qa", [row("Oda", "Ilse"), row("Piet", "Runa", id="lost")], head="multi-span")
    assert run.metrics["total"] == 2
    assert "id lost" in (said := capsys.readouterr().err) and "2 examples, 1 input" in said


def test_an_offset_one_too_small_is_repaired(tmp_path, capsys):
    whole = json.loads(QUOREF.read_text(encoding="utf-8"))
    whole["data"][0]["paragraphs"][0]["qas"][0]["answers"][1]["answer_start"] -= 1
    file = written(tmp_path, json.dumps(whole))
    report = command(capsys, "check", file, "--json")
    assert (report["format"], report["repaired"][0]["id"]) == ("quoref", "story-1-1")
    assert QuestionReader(file).checked() == QuestionReader(QUOREF).checked()


def test_spans_that_overlap_or_repeat_are_skipped():
    text = "Oda Marsh met Oda and Ilse"
    ranked = [(0, 9, 5.0), (4, 13, 4.0), (14, 17, 3.0), (22, 26, 2.0), (18, 21, 1.0)]
    assert distinct_spans(text, ranked, 2) == [ranked[0], ranked[3]]
    assert answer_count([np.array([9, 2, 1]), np.array([9, 0, 1])]) == 2
