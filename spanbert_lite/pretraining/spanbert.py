"""`sl.pretrain`: settings in, a finished run out."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from torch import nn
from transformers import BertForMaskedLM, PreTrainedTokenizerBase

from spanbert_lite.formats.corpus import corpus_files
from spanbert_lite.masking.spans import Sampler
from spanbert_lite.models.encoders import SIZES, bert_config, max_positions, weights_digest
from spanbert_lite.models.families import tokenizer_for
from spanbert_lite.pmr.pretrain import pretrain_reader
from spanbert_lite.pretraining.data import prepare_data
from spanbert_lite.pretraining.job import PretrainingJob
from spanbert_lite.pretraining.model import SpanBertForPreTraining
from spanbert_lite.pretraining.new_words import add_words, can_have_new_words, choose_words
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.report import InputError, briefly, counted, say, warn
from spanbert_lite.storage import digest
from spanbert_lite.text.corpus import load_corpus
from spanbert_lite.text.tokenizer import load_tokenizer
from spanbert_lite.text.vocabulary import train_vocabulary
from spanbert_lite.training.backups import back_up
from spanbert_lite.training.checkpoints import recovery_advice
from spanbert_lite.training.loop import train
from spanbert_lite.training.runs import Run, finish_run
from spanbert_lite.training.start import begin, settings_for, starting_point


def pretrain(
    *,
    sampler: Sampler | None = None,
    sbo_head: Callable[[int, int], nn.Module] | None = None,
    **keywords: Any,
) -> Run:
    """Pre-train on a corpus. The keywords are the flags of `spanbert-lite pretrain`.

        run = pretrain(corpus="my_text/", output_dir="runs/mine", minutes=5)

    Two more swap in your own code: `sampler(word_starts, rng)` returns inclusive spans, and
    `sbo_head(hidden_size, vocab_size)` makes a head with the layers of `SboHead`.
    """
    settings = settings_for(PretrainSettings, keywords)
    files, dev_files = corpus_files(settings.corpus, settings.dev_corpus)
    require_outside_corpus(settings)
    if settings.objective == "pmr" and (sampler or sbo_head):
        raise InputError("pmr masks nothing, so it takes no sampler or sbo_head.")
    with begin(settings) as accelerator:
        if settings.objective == "pmr":
            return pretrain_reader(settings, files, accelerator)
        return _pretrain(settings, files, dev_files, accelerator, sampler, sbo_head)


def _pretrain(
    settings: PretrainSettings,
    files: list[Path],
    dev_files: list[Path],
    accelerator: Accelerator,
    sampler: Sampler | None,
    sbo_head: Callable[[int, int], nn.Module] | None,
) -> Run:
    model, tokenizer = (_new_model if settings.from_scratch else _trained_model)(settings, files)
    if settings.max_seq_length > (limit := max_positions(model.encoder)):
        settings.refuse("max_seq_length", f"at most {limit} for this model")
    origin = {} if settings.from_scratch else {"#starting model": weights_digest(model.encoder)}
    words = {}
    if can_have_new_words(model, tokenizer, settings):
        ids = load_corpus(files, tokenizer, settings.text_field).ids
        if words := choose_words(ids, tokenizer, settings):
            add_words(model, tokenizer, words)
    if sbo_head and model.sbo is not None:
        model.sbo = _in_place_of(
            model.sbo, sbo_head(model.config.hidden_size, len(model.embeddings))
        )
    settings.choose_rates(model.config.hidden_size)

    data = prepare_data(files, dev_files, tokenizer, settings)
    job = PretrainingJob(model, tokenizer, data, settings, sampler)
    if settings.softmax_samples and accelerator.device.type == "cpu":
        # An update touches few rows. Between processes, only whole gradients can be averaged.
        model.encoder.get_input_embeddings().sparse = accelerator.num_processes == 1
    job.identity |= origin
    job.identity["#sampler's code"] = sampler and _code_digest(sampler)
    job.identity["#sbo_head's code"] = sbo_head and model.sbo and _code_digest(model.sbo.forward)
    start = starting_point(job, settings, accelerator)
    if isinstance(start, Run):
        return start
    baseline = job.baseline()
    if "unigram_loss" in baseline:
        say(f"Piece frequencies alone score {baseline['unigram_loss']:.3f} on the SBO targets.")
    if "frequent_noun_accuracy" in baseline:
        share = baseline["frequent_noun_accuracy"]
        say(f"A block's most frequent noun is right for {share:.1f}% of the hidden mentions.")
    progress = train(job, settings, accelerator, checkpoint=start)
    kept = job.finish(accelerator, progress)
    final_loss = (kept or progress.dev[-1])["mlm_loss"]
    _refuse_if_diverged(job, progress.dev[0]["mlm_loss"], final_loss)
    job.judge_new_mlm_head(final_loss)
    if words and kept.get("trained_share") == 0:  # the new words go too, as nothing trained them
        say("The new words are taken out again. The dev losses were measured with them.")
        with briefly():
            job.model, job.tokenizer = _trained_model(settings, files)
    run = finish_run(settings.output_dir, job, progress, baseline | kept)
    back_up(settings)
    _warn_of_doubts(run, job)
    return run


def _code_digest(function: Any) -> str:
    """So that a run is not resumed with an edited function."""
    if isinstance(function, partial):
        return _code_digest(function.func) + ascii([function.args, function.keywords])
    try:
        return digest(inspect.getsource(function), [])
    except (OSError, TypeError):  # an object, or code that was typed at a prompt
        return type(function).__name__


def _refuse_if_diverged(job: PretrainingJob, first: float, final: float) -> None:
    blind = math.log(len(job.model.embeddings))
    if final > max(first, 2 * blind):  # overfitting alone does not go so far
        raise InputError(
            f"The run diverged: its dev mlm_loss ended at {final:.4g}, far above a blind "
            f"guess ({blind:.1f}). Use a --learning-rate below {job.settings.learning_rate:g}. "
            + recovery_advice(job.settings.output_dir)
        )


def _warn_of_doubts(run: Run, job: PretrainingJob) -> None:
    if "copy" in job.model.new_heads:
        warn("no block repeated a noun, so there was nothing to copy. The rest has trained.")
    final = run.metrics["mlm_loss"]
    best = min(point["mlm_loss"] for point in run.history["dev"])
    blind = math.log(len(job.model.embeddings))
    targets = sum(batch.counts["mlm"] for batch in job.dev_batches)
    if final > blind + 0.5:
        warn(
            f"dev mlm_loss ended at {final:.4g}, no better than a blind guess ({blind:.1f}). "
            "Use more text, a longer run or a lower --learning-rate, or check the starting model."
        )
    elif targets < 500:
        warn(f"the dev text has only {counted(targets, 'masked piece')}, so its losses are rough.")
    elif final > best + 0.1 and job.settings.keep == "last":
        warn(
            f"dev mlm_loss ended at {final:.2f}, above its best of {best:.2f}. If the training "
            "loss kept falling, use more text or a shorter run; if not, a lower --learning-rate."
        )


def require_outside_corpus(settings: PretrainSettings) -> None:
    for path in (Path(path).expanduser() for path in [*settings.corpus, *settings.dev_corpus]):
        if settings.output_dir.resolve().is_relative_to(path.resolve()):
            raise InputError(
                "holds the output folder, whose files would be read as text. "
                "Choose an --output-dir outside it.",
                path,
            )


def _trained_model(
    settings: PretrainSettings, _: list[Path]
) -> tuple[SpanBertForPreTraining, PreTrainedTokenizerBase]:
    assert settings.model is not None and settings.sbo_weight is not None
    model = SpanBertForPreTraining.from_pretrained(
        settings.model,
        sbo_weight=settings.sbo_weight,
        nsp=settings.objective == "bert",
        copy_weight=settings.copy_weight or 0,
    )
    return model, tokenizer_for(settings.model, len(model.embeddings), settings.tokenizer)


def _new_model(
    settings: PretrainSettings, files: list[Path]
) -> tuple[SpanBertForPreTraining, PreTrainedTokenizerBase]:
    assert settings.from_scratch is not None and settings.sbo_weight is not None
    if settings.vocab_size:
        tokenizer = train_vocabulary(files, settings.vocab_size, settings.text_field)
    else:
        tokenizer = load_tokenizer(str(settings.tokenizer))
    config = bert_config(
        *SIZES[settings.from_scratch],
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        max_position_embeddings=max(512, settings.max_seq_length),
    )
    nsp = settings.objective == "bert"
    model = SpanBertForPreTraining(
        BertForMaskedLM(config), settings.sbo_weight, nsp, copy_weight=settings.copy_weight or 0
    )
    say(
        f"Model: a new {settings.from_scratch} BERT, {model.num_parameters():,} parameters, "
        f"{len(tokenizer):,} pieces in its vocabulary."
    )
    return model, tokenizer


def _in_place_of(ours: nn.Module, theirs: nn.Module) -> Any:
    """Give a user's head our weights. That also proves that the saved run will open without it."""
    try:
        theirs.load_state_dict(ours.state_dict())
    except RuntimeError as error:
        raise InputError(f"sbo_head must have the layers of SboHead. {error}") from None
    return theirs
