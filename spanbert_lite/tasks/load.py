"""`sl.load`: open a run or a hub model, ready to use on text."""

from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import torch

from spanbert_lite.models.encoders import read_config
from spanbert_lite.models.families import tokenizer_for
from spanbert_lite.models.folder import read_manifest, warn_if_superseded
from spanbert_lite.models.hub import model_folder
from spanbert_lite.pmr.model import has_extractor
from spanbert_lite.pretraining.fill import SpanFiller
from spanbert_lite.pretraining.model import SpanBertForPreTraining
from spanbert_lite.report import InputError, briefly
from spanbert_lite.storage import read_json
from spanbert_lite.tasks.base import Task
from spanbert_lite.tasks.predict import with_labels
from spanbert_lite.tasks.registry import matrix_tasks, task_class, task_settings
from spanbert_lite.text.tokenizer import load_tokenizer
from spanbert_lite.training.devices import choose_device, choose_precision
from spanbert_lite.training.run import Run

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

_TASK_OF_ARCHITECTURE = {
    "ForQuestionAnswering": "qa",
    "ForSequenceClassification": "classify",
    "ForTokenClassification": "ner",
    "ForMultipleChoice": "choice",
}


def load(
    model: Run | str | Path,
    *,
    task: Literal["pronoun", "qa", "ner", "classify", "choice"] | None = None,
    labels: Any = None,
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "fp32",
    batch_size: int = 16,
) -> Any:
    """Open a run, a model folder or a hub model. What comes back depends on its task.

    load("runs/mine")("The ferry leaves the harbour at dawn.", "the harbour")
    load("runs/qa")(question="When does it leave?", context="The ferry leaves at dawn.")
    load("runs/relation")("The storm caused a flood.", (4, 9), (19, 24))
    load("runs/classify")("A fine crossing.")
    load("runs/coref")("Oda built a tower, and she lit it.")
    load("runs/verify")("The ferry is blue.", ["Its ships are painted blue."])

    Any masked language model can also resolve pronouns, with no fine-tuning:

    load("runs/mine", task="pronoun")("Oda paid Ilse, as she was owed.", "she", ["Oda", "Ilse"])

    A model with PMR's extractor does any of four tasks, with labels in your own words:

    load("runs/pmr", task="ner", labels={"ship": "the name of a boat"})("Oda sailed the Petrel.")
    """
    name = model.path if isinstance(model, Run) else model
    if not (isinstance(batch_size, Integral) and batch_size > 0):
        raise InputError(f"batch_size must be a whole number above 0, not {batch_size!r}.")
    if task not in (None, "pronoun", *matrix_tasks()):
        raise InputError(f"task must be one of pronoun, {', '.join(matrix_tasks())}, not {task!r}.")
    folder = model_folder(name)
    if task or labels is not None or _task_name(folder) != "pretrain" or has_extractor(folder):
        return with_labels(load_task(name, device, dtype, task), labels).predictor(batch_size)
    place = placement(device, dtype)
    with briefly():
        network = SpanBertForPreTraining.from_pretrained(name)
    if "mlm" in network.new_heads:
        raise InputError(
            "has no trained MLM head, so its guesses would be random. Pre-train it first, or "
            "for longer: spanbert-lite pretrain --model …",
            name,
        )
    if "sbo" in network.new_heads:
        network.sbo = None
    return SpanFiller(network.to(*place), tokenizer_for(name, len(network.embeddings)))


def load_task(
    name: str | Path, device: str | torch.device, dtype: str | torch.dtype, task: str | None = None
) -> Task:
    """Load a model for its own task, or for `task`. One from elsewhere gets default settings."""
    folder = model_folder(name)
    trained_for, manifest = _task_name(folder), read_manifest(folder)
    wanted = task or trained_for
    settings, learned = manifest.get("settings", {}), manifest.get("learned", {})
    if not any(folder.glob("*")) and folder.is_dir():
        raise InputError("holds no model. Did its training end with an error?", name)
    if not manifest and trained_for == "qa":  # see QaTask.save_model
        learned = dict(getattr(read_config(folder), "spanbert_lite", {}))

    if task != "pronoun" and has_extractor(folder):  # a span matrix can do several tasks
        if wanted not in matrix_tasks():
            wanted = next(iter(learned), "qa")  # for a `multi` run, the first of its tasks
        if trained_for == "multi":
            all_labels = {label for part in learned.values() for label in part.get("labels", ())}
            learned = learned.get(wanted, {})
            learned["longest_rationale"] = settings.get("max_answer_length")
            learned["other_tasks_labels"] = all_labels - set(learned.get("labels", ()))
        elif wanted != trained_for or not manifest:
            settings, learned = {"head": "matrix"}, {}
    elif task == "pronoun" and trained_for == "pretrain":  # its MLM head scores the candidates
        settings = {}
    elif trained_for == "pretrain":
        raise InputError("is not fine-tuned for a task. Run `spanbert-lite finetune` first.", name)
    elif wanted != trained_for:
        head = "trained MLM head" if task == "pronoun" else "span matrix"
        raise InputError(f"is a {trained_for} model, so it has no {head} for {task}.", name)
    warn_if_superseded(folder)
    return with_weights(new_task(wanted, name, settings, learned), name, device, dtype)


def tasks_on_offer(name: str | Path) -> list[str]:
    """The tasks that a pre-trained or `multi` model can do. For any other model, it is empty."""
    folder = model_folder(name)
    if _task_name(folder) not in ("pretrain", "multi"):
        return []
    return ["pronoun", *(matrix_tasks() if has_extractor(folder) else ())]


def new_task(
    name: str,
    tokenizer: str | Path,
    values: dict[str, Any],
    learned: dict[str, Any],
    earlier: dict[str, Any] | None = None,
) -> Task:
    """A task that has no model yet. `values` replace the defaults of its settings."""
    settings = task_settings(name).for_inference(values)
    return task_class(name, settings.head)(load_tokenizer(tokenizer), settings, learned, earlier)


def with_weights(
    task: Task, name: str | Path, device: str | torch.device, dtype: str | torch.dtype
) -> Task:
    place = placement(device, dtype)
    task.start(model_folder(name))
    if not task.model.had_head:
        raise InputError(
            f"is not fine-tuned for this {task.name} task: it has no head that fits. "
            "Run `spanbert-lite finetune` first.",
            name,
        )
    task.model.to(*place).eval()
    return task


def _task_name(folder: Path) -> str:
    """Read a run's task from its manifest, and another model's from its transformers class."""
    if manifest := read_manifest(folder):
        return manifest.get("task", "pretrain")
    config = read_json(folder / "config.json") if (folder / "config.json").is_file() else {}
    for suffix, task in _TASK_OF_ARCHITECTURE.items():
        if suffix in str(config.get("architectures")):
            return task
    return "pretrain"


def placement(device: str | torch.device, dtype: str | torch.dtype) -> tuple[str, torch.dtype]:
    dtype = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}.get(str(dtype), dtype)
    if dtype not in ("auto", *_DTYPES, *_DTYPES.values()):
        raise InputError(f"dtype must be one of auto, {', '.join(_DTYPES)}, not {dtype!r}.")
    device = choose_device(str(device))
    if isinstance(dtype, str):
        return device, _DTYPES[choose_precision(device.partition(":")[0], dtype)[0]]
    return device, dtype
