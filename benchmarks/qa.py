"""Time question answering on a CPU in fp32, each side of a comparison taking turns.

    python benchmarks/qa.py SQUAD_DEV_FILE [RECORD.json]

1. A training step with the CRF head against one with the start/end head, on MiniLM.
2. Our reader against the same model under the recipe of transformers' example script.
3. One question over 20,000 and 200,000 words.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import record
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import spanbert_lite as sl
from spanbert_lite.models.hub import model_folder
from spanbert_lite.pretraining.settings import TINY_MODEL
from spanbert_lite.tasks.load import new_task
from spanbert_lite.tasks.qa.data import Question, QuestionReader

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
READER = "distilbert/distilbert-base-cased-distilled-squad"
BATCH = 16


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def spread(ratios: list[float]) -> dict[str, Any]:
    low, middle, high = (round(f(ratios), 2) for f in (min, statistics.median, max))
    return {"ratio": middle, "ratio_range": [low, high]}


def untrained_task(model: str, head: str) -> Any:
    lengths = {"max_seq_length": 384, "max_query_length": 64, "max_answer_length": 30}
    task = new_task("qa", model, {"head": head, **lengths}, {})
    task.start(model_folder(model))
    return task


def crf_cost(questions: list[Question]) -> dict[str, Any]:
    def stepper(head: str) -> Callable[[], None]:
        task = untrained_task(MINILM, head)
        batch = task.collate([task.features(question)[0] for question in questions[:BATCH]])
        optimizer = torch.optim.AdamW(task.model.train().parameters(), 1e-5, fused=True)

        def step() -> None:
            task.model(**batch.inputs)["qa"].backward()
            optimizer.step()
            optimizer.zero_grad()

        return step

    crf, start_end = stepper("crf"), stepper("start-end")
    return spread([timed(crf)[0] / timed(start_end)[0] for _ in range(8)][1:])


@torch.no_grad()
def example_recipe(model: Any, tokenizer: Any, questions: list[Question]) -> list[str]:
    """Windows of 384 that overlap by 128, all padded to 384; then the top 20 starts and ends."""
    windows = tokenizer(
        [q.question.strip() for q in questions],
        [q.context for q in questions],
        truncation="only_second",
        max_length=384,
        stride=128,
        padding="max_length",
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
        return_tensors="pt",
    )
    best = [(-np.inf, "")] * len(questions)
    for rows in torch.arange(len(windows["input_ids"])).split(BATCH):
        logits = model(windows["input_ids"][rows], attention_mask=windows["attention_mask"][rows])
        for row, start, end in zip(
            rows.tolist(), logits[0].numpy(), logits[1].numpy(), strict=True
        ):
            index, side = int(windows["overflow_to_sample_mapping"][row]), windows.sequence_ids(row)
            offsets = windows["offset_mapping"][row].tolist()
            for s in np.argsort(start)[-20:]:
                for e in np.argsort(end)[-20:]:
                    if side[s] == side[e] == 1 and 0 <= e - s < 30:
                        text = questions[index].context[offsets[s][0] : offsets[e][1]]
                        best[index] = max(best[index], (start[s] + end[e], text))
    return [text for _, text in best]


def reading_speed(questions: list[Question]) -> dict[str, Any]:
    reader, folder = sl.load(READER, device="cpu", batch_size=BATCH), model_folder(READER)
    peer = (
        AutoModelForQuestionAnswering.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )
    ratios, same = [], 0
    for first in range(0, 300, 100):
        some = questions[first : first + 100]
        ours, answers = timed(reader, [q.question for q in some], [q.context for q in some])
        theirs, texts = timed(example_recipe, *peer, some)
        ratios.append(theirs / ours)
        same += sum(answer.text == text for answer, text in zip(answers, texts, strict=True))
    return {**spread(ratios), "questions": 300, "same_answers": same}


def long_context(questions: list[Question]) -> dict[str, Any]:
    task, sizes = untrained_task(TINY_MODEL, "start-end"), []
    task.model.hf_model.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].numel()))
    words = " ".join(dict.fromkeys(q.context for q in questions)).split()
    result = {}
    for count in (20_000, 200_000):
        sizes.clear()
        seconds, _ = timed(task.predictor(BATCH), "Who won?", " ".join(words[:count]))
        result[str(len(words[:count]))] = {"seconds": round(seconds, 2), "most_tokens": max(sizes)}
    return result


def main(dev_file: str, file: str | None = None) -> None:
    everything = QuestionReader(dev_file).checked()
    questions = [everything[i] for i in np.random.default_rng(0).permutation(len(everything))]
    result = {
        "seed": 0,
        "crf_step_over_start_end": crf_cost(questions),
        "our_reader_over_the_example_recipe": reading_speed(questions),
        "by_words_of_context": long_context(questions),
    }
    record(file, f"qa.py {Path(dev_file).name}", result)


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else sys.exit(__doc__)
