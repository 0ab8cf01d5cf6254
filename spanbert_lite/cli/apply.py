"""`evaluate` and `predict`: a fine-tuned model applied to files."""

import json
from dataclasses import dataclass
from math import inf, log
from pathlib import Path
from typing import Any

from spanbert_lite.formats.files import list_files, read_lines
from spanbert_lite.report import InputError, say, shown
from spanbert_lite.storage import claim_file, write_text
from spanbert_lite.training.settings import Device, Precision


@dataclass(kw_only=True)
class EvaluateSettings:
    """Score a fine-tuned model on a labelled file."""

    model: str
    """A run, a folder or a hub name."""
    input: Path
    """The file of examples."""
    threshold: float | None = None
    """Abstain above this null margin. None is the model's own, if it has one."""
    batch_size: int = 16
    """Inputs in one forward pass."""
    device: Device = "auto"
    """auto is a CUDA GPU if there is one, otherwise the CPU."""
    precision: Precision = "auto"
    """auto is the fastest that the hardware has natively."""


@dataclass(kw_only=True)
class PredictSettings(EvaluateSettings):
    """Write a fine-tuned model's predictions, or ask one question of text files."""

    output: Path | None = None
    """Where to write. None is standard output."""
    question: str | None = None
    """Ask this of --input, which is then a text file or a folder of .txt files."""
    top_k: int = 3
    """With --question, how many answers to list."""


def _task(settings: EvaluateSettings) -> Any:
    from spanbert_lite.loading import load_task

    if settings.batch_size < 1:
        raise InputError(f"--batch-size must be above 0, not {settings.batch_size}.")
    task = load_task(settings.model, settings.device, settings.precision)
    if settings.threshold is not None:
        task.learned["threshold"] = None if settings.threshold == inf else settings.threshold
    return task


def _apply(settings: EvaluateSettings, labelled: bool) -> tuple[Any, list[Any], list[Any]]:
    from spanbert_lite.tasks.inference import infer

    task = _task(settings)
    examples = task.read(settings.input, labelled)
    task.report(examples)
    return task, examples, infer(task, examples, settings.batch_size).predictions


def evaluate(settings: EvaluateSettings) -> None:
    task, examples, predictions = _apply(settings, labelled=True)
    print(json.dumps(task.score(examples, predictions)))


def predict(settings: PredictSettings) -> None:
    from spanbert_lite.training.runs import RUN_FILES

    if settings.question is None and (settings.input.is_dir() or settings.input.suffix == ".txt"):
        raise InputError("holds text, not questions. Ask one with --question.", settings.input)
    files = [settings.input] if settings.question is None else _text_files(settings.input)
    if settings.output:
        own = [Path(settings.model).expanduser() / name for name in RUN_FILES]
        claim_file(settings.output, inputs=files + own)
    if settings.question is None:
        task, examples, predictions = _apply(settings, labelled=False)
        text = task.official(examples, predictions)
    else:
        text = json.dumps(_ask(settings, files), ensure_ascii=False, indent=1) + "\n"
    if settings.output:
        write_text(settings.output, text)
        say(f"Wrote {shown(settings.output)}.")
    else:
        print(text, end="")


def _text_files(path: Path) -> list[Path]:
    files = [f for f in list_files([path]) if not path.is_dir() or ".txt" in f.name.lower()]
    if not files:
        raise InputError("holds no .txt files.", path)
    return files


def _ask(settings: PredictSettings, files: list[Path]) -> list[dict[str, Any]]:
    """The best answers over all files. `score` is a share within one file, so it cannot rank
    files against each other; the margin over giving no answer can."""
    texts = ["\n".join(line for _, line in read_lines(file)) for file in files]
    reader = _task(settings).predictor(settings.batch_size)
    found = []
    for file, answers in zip(files, reader(settings.question, texts, settings.top_k), strict=True):
        for answer in answers:
            if not answer:  # what follows is less likely than no answer
                break
            margin = log(answer.score / answers[0].score or 1e-300) - answer.null_margin
            place = {"line": answer.context.count("\n", 0, answer.start) + 1}
            place |= {"start": answer.start, "end": answer.end}
            found.append({"text": answer.text, "file": str(file), **place, "margin": margin})
    if not found:
        say("The reader found no answer. To see its best guesses anyway, add --threshold inf.")
    return sorted(found, key=lambda answer: -answer["margin"])[: settings.top_k]
