"""Every token is in a window, every label round-trips, and decoding finds the best span."""

import numpy as np
import pytest

from spanbert_lite.tasks.qa.data import QaSettings, Question
from spanbert_lite.tasks.qa.decoding import best_spans
from spanbert_lite.tasks.qa.task import QaTask
from spanbert_lite.text.spans import cut_windows, most_context
from spanbert_lite.text.tokenizer import structural_ids
from tests.helpers import LINES


def task_for(tokenizer, head="start-end", **options):
    sizes = {
        "max_seq_length": 64,
        "doc_stride": 16,
        "max_query_length": 64,
        "max_answer_length": 30,
    }
    return QaTask(tokenizer, QaSettings.for_inference({"head": head, **sizes, **options}), {})


def round_trip(task, example):
    """Decode the labels themselves, as a perfect model's outputs."""
    features, outputs = task.features(example), []
    for feature in features:
        start, end = 10.0 * np.eye(len(feature.inputs["input_ids"]))[feature.inputs["span"]]
        outputs.append([start, end, start + end, start[0] + end[0]])
    return task.decode(example, features, outputs).spans[0][:2]


def test_windows():
    assert cut_windows(164, 54, 32) == [(0, 54), (32, 86), (64, 118), (96, 150), (128, 164)]
    assert cut_windows(0, 54, 32) == [(0, 0)]
    assert most_context([(0, 6), (3, 9)]).tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 1]
    for tokens, size, step in np.random.default_rng(0).integers(1, 60, (500, 3)).tolist():
        windows = cut_windows(tokens, size, step)
        assert {i for start, end in windows for i in range(start, end)} == set(range(tokens))
        assert all(end - start == size and end < tokens for start, end in windows[:-1])


@pytest.mark.parametrize("head", ["start-end", "crf"])
def test_random_labels_round_trip(tokenizer, head):
    task, rng = task_for(tokenizer, head), np.random.default_rng(0)
    words = " ".join(LINES[:3]).replace(",", " ,").replace(".", " .").split()
    context = " ".join(words)
    for first in [0, len(words) - 2, *rng.integers(len(words) - 2, size=60)]:
        start = len(" ".join(words[:first])) + bool(first)
        span = (start, start + len(" ".join(words[first : first + rng.integers(1, 3)])))
        example = Question("q", "Which?", context, ("x",), span)
        assert round_trip(task, example) == span


@pytest.mark.parametrize(
    ("context", "answer"),
    [
        ("  Two  spaces\nlead   this  text.", "lead   this"),
        ("Cafe\u0301 by\u00a0the zero\u200bwidth soft\u00adhy sea", "zero\u200bwidth"),
        ("Cafe\u0301 by the sea", "Cafe\u0301"),
        ("灯台は1851年に建った。", "1851年"),
        ("A sign says [SEP] and </s> and [PAD] in red", "[SEP]"),
        ("🦀🦀 the (1851-1890) tide", "1851"),
    ],
    ids=range(6),
)
def test_awkward_text_round_trips_to_a_slice_that_covers_the_answer(tokenizer, context, answer):
    task, start = task_for(tokenizer), context.index(answer)
    example = Question("q", "Is [MASK] <mask>?", context, (answer,), (start, start + len(answer)))
    a, b = round_trip(task, example)
    assert answer in context[a:b] and len(context[a:b].split()) == len(answer.split())
    for feature in task.features(example):
        assert np.isin(
            feature.inputs["input_ids"], structural_ids(tokenizer)
        ).sum() == task.frame.size(2)


def test_an_answer_across_a_windows_edge_is_never_clipped(wordpiece, capsys):
    context = " ".join(["the"] * 100)
    example = Question("q", "the", context, ("x",), (4 * 57, 4 * 63 - 1))  # tokens 57 to 62
    features = task_for(wordpiece, doc_stride=32).features(example)
    assert [f.inputs["span"].tolist() for f in features] == [[0, 0], [28, 33], [0, 0]]
    no_overlap = task_for(wordpiece, doc_stride=60)
    assert [f.counts["qa"] for f in no_overlap.features(example)] == [0, 0]
    no_overlap.check_inputs([example])
    assert "no window holds the whole answer to 1 question" in capsys.readouterr().err


def test_any_answer_that_a_window_holds_can_be_predicted(wordpiece):
    task, context = task_for(wordpiece, doc_stride=55), " ".join(["the"] * 180)  # overlap 5
    for first in range(175):
        span = (4 * first, 4 * (first + 6) - 1)
        assert round_trip(task, Question("q", "the", context, ("x",), span)) == span


def test_a_long_question_is_shortened_and_reported(wordpiece, capsys):
    task, example = task_for(wordpiece, doc_stride=128), Question("long", LINES[1], LINES[0])
    task.check_inputs([example])
    assert "shortened 1 question to 30 tokens (the first is id long)" in capsys.readouterr().err
    rows = [f.inputs for f in task.features(example)]
    assert max(len(row["input_ids"]) for row in rows) == 64
    tokens = np.concatenate([row["input_ids"][slice(*row["context"])] for row in rows])
    assert tokens.tolist() == wordpiece(LINES[0], add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize("seed", range(20))
def test_decoding_equals_brute_force(seed):
    rng, context = np.random.default_rng(seed), "".join(map(chr, range(65, 95)))
    windows = cut_windows(30, 12, 5)
    scores = [[*rng.normal(size=(3, end - start)), rng.normal()] for start, end in windows]
    owner, every = most_context(windows), []
    for w, ((first, stop), (start, end, single, _)) in enumerate(zip(windows, scores, strict=True)):
        for s in range(stop - first):
            for e in range(s, min(s + 4, stop - first)):
                if owner[first + s] == w or first + e >= windows[owner[first + s]][1]:
                    score = single[s] if s == e else start[s] + end[e]
                    every.append((first + s, first + e + 1, score))
    found = best_spans(context, [(i, i + 1) for i in range(30)], windows, scores, 4, 5, True)
    assert found.spans == sorted(every, key=lambda span: -span[2])[:5]
    assert found.null == min(window[3] for window in scores)
    assert found.log_total == pytest.approx(np.logaddexp.reduce([span[2] for span in every]))
