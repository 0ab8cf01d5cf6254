"""`sl.finetune`: a task and its settings in, a finished run out."""

from pathlib import Path
from typing import Any

from accelerate import Accelerator

from spanbert_lite.formats.labels import read_descriptions
from spanbert_lite.models.cards import inherited_licence, lineage
from spanbert_lite.models.encoders import max_positions, read_config, require_embeddings
from spanbert_lite.models.families import tokenizer_for
from spanbert_lite.models.hub import model_folder
from spanbert_lite.pmr.model import has_extractor
from spanbert_lite.report import say, shown, warn
from spanbert_lite.storage import digest
from spanbert_lite.tasks.earlier import (
    learned_before,
    settings_before,
    take_over_settings,
    with_earlier_head,
)
from spanbert_lite.tasks.examples import examples_digest, to_score
from spanbert_lite.tasks.job import FinetuningJob
from spanbert_lite.tasks.registry import matrix_tasks, task_class, task_settings
from spanbert_lite.tasks.task import Task
from spanbert_lite.text.tokenizer import load_tokenizer
from spanbert_lite.training.backups import back_up
from spanbert_lite.training.loop import train
from spanbert_lite.training.progress import describe
from spanbert_lite.training.runs import Run, finish_run, read_manifest
from spanbert_lite.training.start import (
    begin,
    changes_between,
    has_same_flags,
    manifest_to_resume,
    settings_for,
    starting_point,
)


def finetune(task: str, **keywords: Any) -> Run:
    """Fine-tune an encoder. The keywords are the flags of `spanbert-lite finetune TASK`.

    run = finetune("qa", model="runs/mine", train_file=…, dev_file=…, output_dir="runs/qa")
    """
    kind_of_settings = task_settings(task)
    settings = settings_for(kind_of_settings, with_earlier_head(task, kind_of_settings, keywords))
    take_over_settings(settings, task, Path(settings.model).expanduser())
    kind = task_class(task, settings.head)
    files = settings.train_file, settings.dev_file, settings.test_file
    examples: list[Any] = [
        [] if file is None else kind.read(file, True, vars(settings)) for file in files
    ]
    with begin(settings) as accelerator:
        return _finetune(kind, settings, accelerator, *examples)


def _finetune(
    kind: type[Task],
    settings: Any,
    accelerator: Accelerator,
    training: list[Any],
    dev: list[Any],
    test: list[Any],
) -> Run:
    folder = model_folder(settings.model)
    data = _data_identity(kind, settings, training, dev)
    if settings.tokenizer:
        tokenizer = tokenizer_for(
            settings.model, read_config(folder).vocab_size, settings.tokenizer
        )
    else:
        tokenizer = load_tokenizer(settings.model)
    task = kind(tokenizer, vars(settings), _learned_so_far(settings, data))
    task.earlier = learned_before(folder, kind.name, settings.head)
    training = task.respelled(training)
    if not task.learned:
        task.learn(training, dev)
    task.note_training(training)
    dev, test = task.respelled(dev), task.respelled(test)
    had_head = _load_model(task, settings, folder)
    task.choose_lengths([*training, *dev], settings_before(folder, kind.name))
    task.report([*training, *dev, *test])
    task.report_unknown(training)
    copies = {}
    if test:
        test, copies["test_copies"] = to_score(task, test, [*training, *dev], "test")
    all_dev = len(dev)
    dev, copies["dev_copies"] = to_score(task, dev, training, "dev")

    origin = lineage(settings.model, folder), inherited_licence(settings.model, folder)
    job = FinetuningJob(task, training, dev, settings, origin, had_head)
    job.identity |= data
    start = starting_point(job, settings, accelerator)
    if isinstance(start, Run):
        return start
    progress = train(job, settings, accelerator, checkpoint=start)
    best = progress.dev[job.best.index]
    if best["step"]:
        say(f"Kept the weights of step {best['step']:,}.")
    else:
        warn(f"training only lowered the dev {job.metric}, so the run keeps the starting weights.")

    def headline(figures: dict[str, float]) -> str:
        return describe({name: figures[name] for name in best if name in figures})

    figures = job.finish(accelerator)
    name = "Training" if copies["dev_copies"] == all_dev else "Validation"
    say(f"{name} score, on all dev examples: {headline(figures)}")
    figures |= task.report_baseline(training, dev, figures)
    if test:
        with accelerator.autocast():
            tested = job.measure(test, accelerator, calibrate=False)
        say(f"Test score: {headline(tested)}")
        tested |= task.report_baseline(training, test, tested)
        figures |= {f"test_{name}": value for name, value in tested.items()}
    figures |= {name: count for name, count in copies.items() if count}
    run = finish_run(settings.output_dir, job, progress, {**figures, "best_step": best["step"]})
    back_up(settings)
    return run


def _data_identity(
    kind: type[Task], settings: Any, training: list[Any], dev: list[Any]
) -> dict[str, str | None]:
    wording = None
    if getattr(settings, "labels", None) is not None:
        wording = digest(ascii(read_descriptions(settings.labels)), [])
    return {"#labelled examples": examples_digest(kind, training, dev), "#labels' wording": wording}


def _learned_so_far(settings: Any, data: dict[str, str | None]) -> dict[str, Any]:
    """A run that goes on keeps what it first made of the data, even if the rules have changed."""
    manifest = manifest_to_resume(settings)
    if has_same_flags(manifest, settings) and not changes_between(
        manifest.get("identity", {}), data
    ):
        return manifest.get("learned", {})
    return {}


def _load_model(task: Task, settings: Any, folder: Path) -> bool:
    """Load it, fit the settings to it, and say whether it had this head."""
    had_head = task.load_model(folder)
    say(f"Model: {shown(settings.model)}; {settings.head} head {'loaded' if had_head else 'new'}.")
    if not had_head and (manifest := read_manifest(folder)).get("task") == task.name:
        [head] = manifest["heads"]
        why = "it has other labels or sizes" if head == settings.head else f"it is a {head} head"
        warn(f"its trained head is not used: {why}.", folder)
    elif task.name in matrix_tasks() and settings.head != "matrix" and has_extractor(folder):
        say("Its pre-trained extractor is not used. For that, add --head matrix.")
    encoder = task.model.encoder
    require_embeddings(encoder, task.tokenizer, settings.model)
    if (settings.max_seq_length or 0) > (limit := max_positions(encoder)):
        settings.refuse("max_seq_length", f"at most {limit} for this model")
    encoder.get_input_embeddings().requires_grad_(settings.word_embeddings == "trained")
    if settings.learning_rate is None:  # 5e-4 at width 128, 1.2e-4 at 384, 4.9e-5 at 768
        settings.learning_rate = float(f"{5e-4 * (128 / encoder.config.hidden_size) ** 1.3:.2g}")
    return had_head
