"""`evaluate` and `predict`: a fine-tuned model applied to files."""

import json
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, Literal

from spanbert_lite.cli.outputs import claim_output, write_output
from spanbert_lite.cli.plain_text import found_in, is_plain_text, text_files
from spanbert_lite.formats.files import as_csv, is_spreadsheet, list_files, with_guards
from spanbert_lite.report import InputError
from spanbert_lite.tasks.classify.data import COLUMN_SETTINGS
from spanbert_lite.tasks.classify.settings import ColumnSettings
from spanbert_lite.tasks.examples import to_score
from spanbert_lite.tasks.recognise import task_of
from spanbert_lite.tasks.registry import MATRIX_TASKS
from spanbert_lite.training.settings import Device, Precision, flag

_TABLES = ("classify", "relation", "pronoun", "choice", "ner")
_NO_TABLE = "these predictions are not a table. Choose a name that does not end in .csv or .tsv."
_THRESHOLDS = {"pronoun": (-inf, 0, "a log-probability"), "doc-relation": (0, 1, "a probability")}
_OPTIONS = {"answers": ["qa"], "pages": ["verify"], "max_evidence": ["verify"]}
_OPTIONS |= {n: ["classify"] for n in COLUMN_SETTINGS}
_ONLY_FOR = {"threshold": ["qa", "pronoun", "doc-relation", "ner"], "question": ["qa"], **_OPTIONS}


@dataclass(kw_only=True)
class ApplySettings(ColumnSettings):
    model: str
    """A run, a folder or a hub name."""
    input: Path
    """The file of examples. To predict coref or ner, also a text file or a folder of them."""
    task: Literal["qa", "ner", "classify", "choice"] | None = None
    """What to use a matrix head for. None is its own task, or else what the input looks like."""
    labels: Path | None = None
    """For a matrix head, the labels to look for: `label: description` on each line."""
    threshold: float | None = None
    """In place of the model's own: see the page of its task. For qa, abstain above this margin."""
    answers: Literal["auto", "any", "all"] | None = None
    """Whether any one of a question's answers is right, or all are required. None is as trained."""
    pages: Path | None = None
    """FEVER's wiki-pages, for claims that give evidence only by page and line."""
    max_evidence: int | None = None
    """How many of a claim's sentences are read. None is as trained."""
    max_seq_length: int | None = None
    """Cut each input, or each window, to this many tokens. None is as trained."""
    batch_size: int = 16
    """Inputs in one forward pass."""
    device: Device = "auto"
    """auto is a CUDA GPU if there is one, otherwise the CPU."""
    precision: Precision = "auto"
    """auto is the fastest that the hardware has natively."""


@dataclass(kw_only=True)
class EvaluateSettings(ApplySettings):
    """Score a fine-tuned model on a labelled file, or a masked language model on pronouns."""

    train_file: Path | None = None
    """The model's training examples: for the baseline and IgnF1, and to leave out copies."""


@dataclass(kw_only=True)
class PredictSettings(ApplySettings):
    """Write a fine-tuned model's predictions, or ask one question of text files."""

    output: Path | None = None
    """Where to write. None is standard output."""
    overwrite: bool = False
    """Replace an --output file even if predict did not write it."""
    question: str | None = None
    """Ask this of --input, which is then a text file or a folder of them."""
    top_k: int = 3
    """With --question, how many answers to list."""


def _task(settings: ApplySettings) -> Any:
    from spanbert_lite.loading import load_task, tasks_on_offer
    from spanbert_lite.models.encoders import max_positions
    from spanbert_lite.tasks.arguments import with_labels

    for name, least in {"batch_size": 0, "max_evidence": 0, "max_seq_length": 15}.items():
        if (value := getattr(settings, name)) is not None and value <= least:
            raise InputError(f"{flag(name)} must be above {least}, not {value}.")
    is_file = settings.input.is_file() and getattr(settings, "question", None) is None
    wanted: str | None = settings.task
    if is_file and not wanted and (offered := tasks_on_offer(settings.model)):
        seen = "classify" if settings.text_column else task_of(settings.input)
        is_prose = seen == "qa" and is_plain_text(settings.input, seen)  # so the model chooses
        wanted = seen if seen in offered and not is_prose else None
    task = load_task(settings.model, settings.device, settings.precision, wanted)
    task = with_labels(task, settings.labels)
    if settings.threshold is not None and task.name == "ner" and task.options["head"] != "matrix":
        raise InputError("For ner, --threshold needs a model with a matrix head.")
    for name, kinds in _ONLY_FOR.items():
        if getattr(settings, name, None) is not None and task.name not in kinds:
            kind = " or ".join(kinds)
            raise InputError(f"{flag(name)} is for a {kind} model, and this one is {task.name}.")
    task.options |= {name: value for name in _OPTIONS if (value := getattr(settings, name))}
    if length := settings.max_seq_length:
        if length > (limit := max_positions(task.model.encoder)):
            raise InputError(f"--max-seq-length must be at most {limit} for this model.")
        if (task.options.get("overlap") or 0) >= length // 2 - 2:
            task.options["overlap"] = length // 4
        task.options["max_seq_length"], task.learned["reads_all"] = length, False
    if settings.threshold is not None:
        low, high, what = _THRESHOLDS.get(task.name, (-inf, inf, "a margin"))
        if not low <= settings.threshold <= high:
            raise InputError(f"For {task.name}, --threshold is {what}, from {low} to {high}.")
        never_abstains = task.name != "ner" and settings.threshold == inf
        task.learned["threshold"] = None if never_abstains else settings.threshold
    return task


def _read(task: Any, settings: ApplySettings, labelled: bool) -> list[Any]:
    try:
        examples = task.read(settings.input, labelled, task.options)
    except InputError as error:
        # task_of guesses qa or classify for a file that it does not know.
        kind = task_of(settings.input) if settings.input.is_file() else task.name
        if kind in (task.name, "qa", "classify"):
            raise InputError(f"{error}{_advice(task, settings)}") from None
        problem = f"This looks like a file for {kind}, and the model is for {task.name}."
        if task.options["head"] == "matrix" and kind in MATRIX_TASKS:
            problem += f" Add --task {kind}."
        raise InputError(f"{problem} Read as such: {error}") from None
    return task.respelled(examples)


def _predictions(task: Any, examples: list[Any], settings: ApplySettings) -> list[Any]:
    from spanbert_lite.tasks.inference import infer

    task.report(examples)
    task.report_unknown(examples)
    return infer(task, examples, settings.batch_size).predictions


def _advice(task: Any, settings: ApplySettings) -> str:
    """What the reader of a file that it refused could not know."""
    remembered = [n for n in COLUMN_SETTINGS if task.options.get(n) and not getattr(settings, n)]
    if remembered:
        flags = ", ".join(f"{flag(name)} {task.options[name]!r}" for name in remembered)
        return f" The model remembers {flags}."
    is_prose = task.name == "ner" and isinstance(settings, PredictSettings)
    return " If it is prose, give it a name that ends in .txt." * is_prose


def evaluate(settings: EvaluateSettings) -> None:
    task = _task(settings)
    examples, train, copies = _read(task, settings, labelled=True), [], 0
    if settings.train_file:
        train = task.respelled(task.read(settings.train_file, True, task.options))
        task.note_training(train)
        examples, copies = to_score(task, examples, train, "input")
    figures = task.score(examples, _predictions(task, examples, settings))
    if copies:
        figures["copies"] = copies
    figures |= task.report_baseline(train, examples, figures)
    if figures.get("threshold") in (inf, -inf):  # JSON has no such number
        del figures["threshold"]
    print(json.dumps(figures))


def predict(settings: PredictSettings) -> None:
    from spanbert_lite.training.runs import RUN_FILES

    task = _task(settings)
    is_text = settings.question is not None or is_plain_text(settings.input, task.name)
    if is_text and task.name == "qa" and settings.question is None:
        problem = "holds text, not questions. Ask one with --question."
        problem += " To find entities, add --task ner." * (task.options["head"] == "matrix")
        raise InputError(problem, settings.input)
    files = text_files(settings.input) if is_text else [settings.input]
    if settings.output:
        if is_spreadsheet(settings.output) and (is_text or task.name not in _TABLES):
            raise InputError(_NO_TABLE, settings.output)
        own = [Path(settings.model).expanduser() / name for name in RUN_FILES]
        own += list_files(filter(None, (settings.labels, settings.pages)))
        claim_output(settings.output, "predict", files + own, settings.overwrite)
    if is_text:
        text = found_in(files, task, settings.batch_size, settings.question, settings.top_k)
    else:
        examples = _read(task, settings, labelled=False)
        text = task.official(examples, _predictions(task, examples, settings))
    if settings.output:
        if is_spreadsheet(settings.output):
            text = _for_spreadsheet(text, task.name, settings.output)
        write_output(settings.output, "predict", [text])
    else:
        print(text, end="")


def _for_spreadsheet(text: str, task: str, path: Path) -> str:
    if "\t" not in text:  # entities in prose
        raise InputError(_NO_TABLE, path)
    table = with_guards(text) if task == "ner" else text  # a list of labels always has guards
    return as_csv(table) if path.suffix.lower() == ".csv" else table
