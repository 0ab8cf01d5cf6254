"""`pretrain --objective pmr`: linked pages in, a reader out."""

from pathlib import Path

from accelerate import Accelerator

from spanbert_lite.models.encoders import max_positions
from spanbert_lite.models.families import tokenizer_for
from spanbert_lite.models.hub import model_folder
from spanbert_lite.pmr.anchors import Anchors
from spanbert_lite.pmr.data import load_readings
from spanbert_lite.pmr.job import PmrJob
from spanbert_lite.pmr.model import PmrModel
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.report import say, shown, warn
from spanbert_lite.training.backups import back_up
from spanbert_lite.training.loop import train
from spanbert_lite.training.runs import Run, finish_run
from spanbert_lite.training.start import starting_point


def pretrain_reader(settings: PretrainSettings, files: list[Path], accelerator: Accelerator) -> Run:
    name = str(settings.model)
    model = PmrModel(model_folder(settings.model or ""), settings.matrix_loss)
    say(f"Model: {shown(name)}; extractor {'loaded' if model.had_head else 'new'}.")
    pieces = model.encoder.get_input_embeddings().num_embeddings
    tokenizer = tokenizer_for(name, pieces, settings.tokenizer)
    if settings.max_seq_length > (limit := max_positions(model.encoder)):
        settings.refuse("max_seq_length", f"at most {limit} for this model")
    settings.choose_rates(model.encoder.config.hidden_size)

    anchors = Anchors(files, settings)
    data = load_readings(anchors, tokenizer, settings.max_seq_length, settings.max_query_length)
    job = PmrJob(model, tokenizer, data, settings)
    start = starting_point(job, settings, accelerator)
    if isinstance(start, Run):
        return start
    progress = train(job, settings, accelerator, checkpoint=start)
    figures = job.finish(progress) | {"examples": len(job.train)}
    run = finish_run(settings.output_dir, job, progress, figures)
    back_up(settings)
    if not run.metrics["span_f1"]:
        cure = "--matrix-loss softmax" if model.loss == "bce" else "more links"
        warn(f"no dev answer has a cell above 0. Train for longer, or try {cure}.")
    return run
