"""`sl.finetune`: a task and its settings in, a finished run out."""

from pathlib import Path
from typing import Any

import torch

from spanbert_lite.pretraining.pmr.model import has_extractor
from spanbert_lite.report import say, shown, warn
from spanbert_lite.tasks.earlier import learned_before, take_over_settings
from spanbert_lite.tasks.job import FinetuningJob
from spanbert_lite.tasks.registry import MATRIX_TASKS, task_class, task_settings
from spanbert_lite.text.hub import model_folder
from spanbert_lite.text.tokenizer import load_tokenizer
from spanbert_lite.training.backups import back_up
from spanbert_lite.training.cards import inherited_licence, lineage
from spanbert_lite.training.inputs import max_positions
from spanbert_lite.training.loop import train
from spanbert_lite.training.progress import describe
from spanbert_lite.training.runs import Run, finish_run, read_manifest
from spanbert_lite.training.start import begin, settings_for, starting_point


def finetune(task: str, **keywords: Any) -> Run:
    """Fine-tune an encoder. The keywords are the flags of `spanbert-lite finetune TASK`.

    run = finetune("qa", model="runs/mine", train_file=…, dev_file=…, output_dir="runs/qa")
    """
    settings = settings_for(task_settings(task), keywords)
    take_over_settings(settings, task, Path(settings.model).expanduser())
    kind, files = task_class(task, settings.head), (settings.train_file, settings.dev_file)
    examples = [kind.read(file, labelled=True, options=vars(settings)) for file in files]
    accelerator = begin(settings)

    torch.manual_seed(settings.seed)
    folder = model_folder(settings.model)
    learner = kind(load_tokenizer(settings.model), vars(settings), learned={})
    learner.earlier = learned_before(folder, task)
    learner.learn(*examples)
    learner.report_copies(*examples)
    had_head = learner.load_model(folder)
    say(f"Model: {shown(settings.model)}; {settings.head} head {'loaded' if had_head else 'new'}.")
    if not had_head and (manifest := read_manifest(folder)).get("task") == task:
        [head] = manifest["heads"]
        why = (
            "it has other labels or sizes" if head == settings.head else f"add --head {head} for it"
        )
        warn(f"its trained head is not used: {why}.", folder)
    elif task in MATRIX_TASKS and settings.head != "matrix" and has_extractor(folder):
        say("Its pre-trained extractor is not used. For that, add --head matrix.")
    encoder = learner.model.encoder
    if settings.max_seq_length > (limit := max_positions(encoder)):
        settings.refuse("max_seq_length", f"at most {limit} for this model")
    encoder.get_input_embeddings().requires_grad_(settings.word_embeddings == "trained")
    if settings.learning_rate is None:  # 5e-4 at width 128, 1.2e-4 at 384, 4.9e-5 at 768
        settings.learning_rate = float(f"{5e-4 * (128 / encoder.config.hidden_size) ** 1.3:.2g}")
    learner.report([*examples[0], *examples[1]])
    learner.report_unknown(examples[0])

    origin = lineage(settings.model, folder), inherited_licence(settings.model, folder)
    job = FinetuningJob(learner, examples[0], examples[1], settings, origin)
    start = starting_point(job, settings, accelerator)
    if isinstance(start, Run):
        return start
    progress = train(job, settings, accelerator, checkpoint=start)
    best = max(reversed(progress.dev[1:]), key=lambda point: point[job.metric])
    figures = job.finish(accelerator)
    headline = describe({name: figures[name] for name in best if name in figures})
    say(f"Kept the weights of step {best['step']:,}. On all dev examples: {headline}")
    figures |= learner.report_baseline(examples[0], examples[1], figures)
    run = finish_run(settings.output_dir, job, progress, {**figures, "best_step": best["step"]})
    back_up(settings)
    return run
