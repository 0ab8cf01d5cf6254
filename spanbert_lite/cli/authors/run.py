"""Carry out one of the authors' commands with `finetune` and the shared inference."""

import json
import math
import re
import shutil
from pathlib import Path
from typing import Any

import spanbert_lite
from spanbert_lite.cli.authors.flags import RETIRED, AuthorsFlags
from spanbert_lite.report import InputError, is_main_process, say, shown, warn
from spanbert_lite.storage import make_writable, write_text

SWEEP = (1e-6, 2e-6, 3e-6, 5e-6, 1e-5, 2e-5, 3e-5, 5e-5)
_AT_LEAST_ONE = ("eval_batch_size", "eval_per_epoch", "gradient_accumulation_steps")


def hub_name(model: str) -> str:
    if not Path(model).exists():
        if re.fullmatch(r"spanbert-(base|large)-cased", model):
            return f"SpanBERT/{model}"
        if re.fullmatch(r"bert-(base|large)-[a-z-]+", model):
            return f"google-bert/{model}"
    return model


def translated(flags: AuthorsFlags, has_gpu: bool) -> dict[str, Any]:
    """The keywords of `finetune`, but for its files."""
    return {
        "model": hub_name(flags.model),
        "output_dir": flags.output_dir,
        "batch_size": flags.train_batch_size,
        "micro_batch_size": math.ceil(flags.train_batch_size / flags.gradient_accumulation_steps),
        "learning_rate": flags.learning_rate,
        "epochs": flags.num_train_epochs,
        "warmup": flags.warmup_proportion,
        "max_seq_length": flags.max_seq_length,
        "evaluations": math.ceil(flags.eval_per_epoch * flags.num_train_epochs),
        "dev_examples": 10**9,
        "seed": flags.seed,
        "device": "cuda" if has_gpu else "cpu",
        "precision": "fp16" if flags.fp16 and has_gpu else "fp32",
        "dropout": "always",
        "word_embeddings": "trained",
        "resume": flags.resume,
        "overwrite": flags.overwrite,
        **flags.settings(),
    }


def run(flags: AuthorsFlags) -> None:
    if not (flags.do_train or flags.do_eval):
        raise InputError("There is nothing to do. Add --do_train, --do_eval or both.")
    for name in _AT_LEAST_ONE:
        if getattr(flags, name) < 1:
            raise InputError(f"--{name} must be 1 or more, not {getattr(flags, name)}.")
    for name, reason in RETIRED.items():
        if getattr(flags, name, None) is not None and getattr(flags, name) is not False:
            warn(f"--{name} no longer applies: {reason}.")

    from spanbert_lite.tasks.registry import task_class
    from spanbert_lite.training.hardware import choose_device

    keywords = translated(flags, has_gpu=not flags.no_cuda and choose_device() == "cuda")
    if flags.fp16 and keywords["precision"] != "fp16":
        warn("--fp16 does not apply without a GPU, so this runs in fp32.")
    split = "test" if flags.eval_test else "dev"
    # Read now, so that a bad test file shows before the training.
    examples = task_class(flags.task).read(flags.file(split), False, {}) if flags.do_eval else []
    if flags.do_train:
        files = {"train_file": flags.file("train"), "dev_file": flags.file("valid")}
        figures = (_train if flags.learning_rate is not None else _sweep)(
            flags.task, keywords | files
        )
    if is_main_process():
        print(json.dumps(_evaluate(flags, keywords, split, examples) if examples else figures))


def _train(task: str, keywords: dict[str, Any]) -> dict[str, float]:
    return spanbert_lite.finetune(task, **keywords).metrics


def _sweep(task: str, keywords: dict[str, Any]) -> dict[str, float]:
    from spanbert_lite.tasks.registry import task_class, task_settings
    from spanbert_lite.training.folders import claim
    from spanbert_lite.training.runs import replacing_run

    settings = task_settings(task).from_keywords(keywords)
    folder, kind = settings.output_dir, task_class(task)
    claim(folder, "--output_dir", settings)
    say(f"With no --learning_rate, this trains {len(SWEEP)} times, as the authors' script does.")
    runs = {
        rate: spanbert_lite.finetune(
            task, **keywords | {"learning_rate": rate, "output_dir": folder / f"lr-{rate:g}"}
        )
        for rate in SWEEP
    }
    metric = kind.main_metric(kind.read(settings.train_file, True, {}), vars(settings))
    rate = max(runs, key=lambda rate: runs[rate].metrics[metric])
    if is_main_process():
        with replacing_run(folder) as scratch:
            for file in filter(Path.is_file, runs[rate].path.iterdir()):
                shutil.copy(file, scratch)
    say(f"The best rate on dev was {rate:g}. That run is now in {shown(folder)}.")
    return runs[rate].metrics


def _evaluate(
    flags: AuthorsFlags, keywords: dict[str, Any], split: str, examples: list[Any]
) -> dict[str, float]:
    from spanbert_lite.loading import new_task, with_weights
    from spanbert_lite.tasks.inference import infer
    from spanbert_lite.text.hub import model_folder
    from spanbert_lite.training.runs import read_manifest

    folder = model_folder(flags.output_dir)
    manifest = read_manifest(folder)
    if manifest and manifest.get("task") != flags.task:
        raise InputError(f"holds no {flags.task} model. Add --do_train, or name another.", folder)
    make_writable(folder, "The predictions go beside the model.")
    has_vocabulary = (folder / "vocab.txt").exists() or (folder / "tokenizer.json").exists()
    learned = manifest["learned"] if manifest else flags.rebuilt()
    for name, given in flags.settings().items():
        if name in learned and given not in (learned[name], getattr(type(flags), name)):
            warn(f"--{name} is ignored: this model was trained with {learned[name]}.")
    options = manifest.get("settings", {}) | keywords
    task = new_task(flags.task, folder if has_vocabulary else keywords["model"], options, learned)
    with_weights(task, folder, keywords["device"], keywords["precision"])

    task.report(examples)
    predictions = infer(task, examples, flags.eval_batch_size).predictions
    labelled = all(getattr(e, "answers", getattr(e, "label", None)) is not None for e in examples)
    if labelled and split == "dev" and "threshold" in learned and not manifest:
        task.calibrate(examples, predictions)  # the authors' best_f1
    figures = task.score(examples, predictions) if labelled else {}
    write_text(folder / flags.predictions_file, task.official(examples, predictions))
    say(f"Wrote {shown(folder / flags.predictions_file)}.")
    if figures:
        lines = "".join(f"{name} = {value}\n" for name, value in sorted(figures.items()))
        write_text(folder / f"{split.replace('dev', 'eval')}_results.txt", lines)
    else:
        say("Not every example has a label, so there are no scores.")
    return figures
