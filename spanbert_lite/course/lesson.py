"""The one object that a lesson needs: its size, its materials and its exercises."""

import ast
import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from tqdm import tqdm

from spanbert_lite.course import biomedical
from spanbert_lite.course.exercises import verdict
from spanbert_lite.course.materials import (
    is_available,
    sample_questions,
    teaching_corpus,
    teaching_documents,
    teaching_entities,
    teaching_facts,
    teaching_links,
    teaching_pronouns,
    teaching_questions,
    teaching_quoref,
    teaching_relations,
    teaching_unanswerable,
)
from spanbert_lite.course.mine import my, references
from spanbert_lite.course.vocabulary import Vocabulary
from spanbert_lite.course.widgets import Explorer
from spanbert_lite.models.hub import model_folder
from spanbert_lite.pretraining.data import prepare_data
from spanbert_lite.pretraining.pretrain import pretrain
from spanbert_lite.pretraining.settings import BASE_MODEL, TINY_MODEL, PretrainSettings
from spanbert_lite.report import InputError, briefly, progress_stream, say
from spanbert_lite.storage import bundled, read_versioned, workspace
from spanbert_lite.tasks.finetune import finetune
from spanbert_lite.tasks.qa.data import Question
from spanbert_lite.text.tokenizer import load_tokenizer
from spanbert_lite.training.devices import choose_device

READER = "distilbert/distilbert-base-cased-distilled-squad"
DRIVE = Path("/content/drive")
SIZES = ("smoke", "laptop", "gpu")
GPU_SIZE_GIB = 14  # the gpu size is made for a T4, which has just under 15
T = TypeVar("T")


class Lesson:
    def __init__(self, number: int, size: str = "auto"):
        _refuse_unknown_parameters()
        if size not in ("auto", *SIZES):
            raise InputError(f"SIZE must be auto, {', '.join(SIZES)}; not {size!r}.")
        has_gpu = choose_device() == "cuda"
        if size == "gpu" and not has_gpu:
            raise InputError(
                'SIZE = "gpu" needs a CUDA GPU. On Colab, choose Runtime > Change runtime type. '
                'Otherwise use "laptop".'
            )
        self.number = number
        if size == "auto":
            size = "gpu" if has_gpu and _card_is_large() and is_available(BASE_MODEL) else "laptop"
        self.size = size
        self.device = choose_device()
        self.drive: Path | None = None  # where long runs keep a backup
        self.explorers: list[Explorer] = []
        self._passed: dict[str, bool] = {}
        torch.manual_seed(0)
        say(f"Lesson {number:02d}, at {self.size} size.")

    def pick(self, *, smoke: T, laptop: T, gpu: T) -> T:
        """The setting for this lesson's size."""
        return {"smoke": smoke, "laptop": laptop, "gpu": gpu}[self.size]

    @cached_property
    def corpus(self) -> list[Path]:
        """Wikipedia text, or its stand-in."""
        parts = self.pick(smoke=1, laptop=1, gpu=3)
        return teaching_corpus([f"wikipedia-{part + 1}" for part in range(parts)])

    @cached_property
    def model(self) -> str:
        """The name of a BERT with a trained MLM head, or the folder of its stand-in."""
        return self._or_stand_in(self.pick(smoke=TINY_MODEL, laptop=TINY_MODEL, gpu=BASE_MODEL))

    @cached_property
    def tiny_model(self) -> str:
        """The tiny BERT at every size, for lessons that need no more."""
        return self._or_stand_in(TINY_MODEL)

    @property
    def tiny_model_folder(self) -> Path:
        return model_folder(self.tiny_model)

    def _or_stand_in(self, name: str) -> str:
        if is_available(name):
            return name
        say(
            "Training a stand-in from scratch, once. Expect weaker results than the text describes."
        )
        folder = self.folder(f"stand-in-{self.size}")
        if not (folder / "metrics.json").exists():
            pretrain(
                corpus=self.corpus,
                output_dir=folder,
                overwrite=True,
                from_scratch="tiny",
                sbo_weight=0,
                epochs=15,
                minutes=self.pick(smoke=0.03, laptop=1.0, gpu=1.0),
                evaluations=1,
                dev_blocks=64,
            )
        return str(folder)

    @property
    def model_folder(self) -> Path:
        """Where that model's files are. transformers loads a folder without asking the network."""
        return model_folder(self.model)

    @cached_property
    def reader(self) -> Path:
        """The folder of a finished start/end reader, or of its stand-in."""
        if is_available(READER):
            say(f"Reader: {READER}, which was trained on SQuAD 1.1.")
            return model_folder(READER)
        say("Reader: a stand-in that learns the sample questions by heart, and knows little else.")
        folder = self.folder(f"stand-in-reader-{self.size}")
        if not (folder / "metrics.json").exists():
            questions = [question for question in sample_questions() if question.answers]
            finetune(
                "qa",
                model=self.model,
                train_file=questions,
                dev_file=questions,
                output_dir=folder,
                overwrite=True,
                max_steps=self.pick(smoke=5, laptop=200, gpu=200),
                evaluations=1,
            )
        return folder

    @property
    def reader_name(self) -> str:
        """For a run that starts from the finished reader, so that its model card can name it."""
        is_stand_in = self.reader.is_relative_to(workspace())
        return str(self.reader) if is_stand_in else READER

    def can_get(self, model: str) -> bool:
        """Whether a model is cached or can be downloaded. Says so if not."""
        return is_available(model)

    def squad(self, dev: int) -> tuple[list[Question], list[Question]]:
        """SQuAD 1.1 training questions, and up to `dev` questions on other articles."""
        train, held_out = teaching_questions()
        return self.pick(smoke=train[:200], laptop=train, gpu=train), _some(held_out, dev)

    def squad2(self, each: int) -> tuple[list[Question], list[Question], list[Question]]:
        """SQuAD 2.0 questions to train on, then up to `each` to tune on and to report on."""
        train, tune, report = teaching_unanswerable()
        train = self.pick(smoke=train[:200], laptop=train, gpu=train)
        return train, _some(tune, each), _some(report, each)

    def semeval(self) -> list[list[Any]]:
        """SemEval-2010 Task 8: sentences to train on, to tune on and to report on."""
        return self._sized(teaching_relations(), smoke=100)

    def litbank(self) -> list[list[Any]]:
        """LitBank: documents to train on, to tune on and to report on."""
        return self._sized(teaching_documents(), smoke=1)

    def quoref(self) -> list[list[Any]]:
        """Quoref: questions to train on, to tune on and to report on."""
        return self._sized(teaching_quoref(), smoke=12)

    def gap(self) -> list[list[Any]]:
        """GAP: training, validation and test pronouns, each with one right candidate."""
        return self._sized(teaching_pronouns(), smoke=16)

    def redocred(self) -> list[list[Any]]:
        """Re-DocRED: documents to train on, to tune on and to report on."""
        return self._sized(teaching_facts(), smoke=6)

    def linked_pages(self) -> list[Path]:
        """Wikipedia pages with links, or their stand-in."""
        return teaching_links(small=self.size == "smoke")

    def wikigold(self) -> tuple[list[Any], list[Any], dict[str, str]]:
        """WikiGold: sentences to train on and to report on, and each type's description."""
        *parts, labels = teaching_entities()
        train, test = self._sized(parts, smoke=100)
        return train, test, labels

    def biomedical(self) -> tuple[list[str], list[Any], list[Any], list[Any]]:
        """Unlabelled biomedical sentences, then BC5CDR's training, validation and test sets."""
        texts, *parts = biomedical.teaching_sets()
        train, validation, test = self._sized(parts, smoke=200)
        return self._sized([texts], smoke=2000)[0], train, validation, test

    def _sized(self, parts: list[list[T]], smoke: int) -> list[list[T]]:
        return [part[: smoke if self.size == "smoke" else None] for part in parts]

    def tokenizers(self, *names: str) -> dict[str, Any]:
        """The lesson's own tokenizer, then those of the named models that can be had."""
        models = [self.tiny_model, *(name for name in names if is_available(name, weights=False))]
        return {Path(model).name: load_tokenizer(model) for model in models}

    def dev_text(self, tokenizer: Any, blocks: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Rows of `[CLS] block [SEP]` that `pretrain` holds out, and the training token counts."""
        data = self._text(tokenizer)
        chosen = np.random.default_rng(0).permutation(len(data.dev))[:blocks]
        return [data.dev[index]["input_ids"] for index in chosen], data.counts

    def blocks(self, tokenizer: Any, train: int, validation: int) -> tuple[Any, Any, Vocabulary]:
        """Random blocks of token ids with no special tokens, from different articles."""
        data, parts = self._text(tokenizer), []
        for blocks, count in [(data.train, train), (data.dev, validation)]:
            chosen = np.random.default_rng(0).permutation(len(blocks))[:count]
            parts.append([blocks[index]["input_ids"][1:-1] for index in chosen])
        return parts[0], parts[1], Vocabulary.of(tokenizer, data.counts)

    def _text(self, tokenizer: Any) -> Any:
        settings = PretrainSettings(corpus=self.corpus, output_dir=workspace())
        with briefly():
            return prepare_data(self.corpus, [], tokenizer, settings)

    def sample(self, name: str) -> Path:
        return bundled("data", "samples", name)

    def recorded(self, name: str) -> dict[str, Any]:
        """A recorded run that ships with the course."""
        return read_versioned(bundled("data", "results", f"{name}.json"), newest=1)

    def folder(self, name: str) -> Path:
        """A place for a run, under ~/spanbert-lite-runs."""
        return workspace() / name

    def use_drive(self) -> None:
        """On Colab, keep your answers and a backup of long runs on Google Drive."""
        try:
            from google.colab import drive
        except ImportError:
            say("This is not Colab, so your answers and runs stay on your own disk.")
            return
        drive.mount(str(DRIVE))
        self.drive = DRIVE / "MyDrive" / "spanbert-lite-runs" / self.size  # each keeps its own
        my._move_to(self.drive.parent)
        say("Your answers, and backups of long runs, are in spanbert-lite-runs on your Drive.")

    def check(self, answer: Any) -> None:
        """Say whether an exercise is right. A right answer is saved as `my.NAME`."""
        is_known = getattr(answer, "__name__", "") in references()
        passed, message = my._submit(answer) if is_known else verdict(answer)  # which explains
        self._passed[answer.__name__] = passed
        print(message)
        is_on_colab = "google.colab" in sys.modules
        if passed and is_on_colab and self.drive is None:
            print(
                "Colab will erase that file. To keep it for later lessons, run lesson.use_drive()."
            )

    def progress(self, batches: Iterable[T], total: int) -> Any:
        """The batches, with a length and a progress bar."""
        layout = "{percentage:3.0f}%|{bar:16}| {elapsed} gone, {remaining} left"
        stream = progress_stream()
        return tqdm(batches, total=total, bar_format=layout, mininterval=1, delay=2, file=stream)

    def explore(self, draw: Callable[..., Any], **controls: Any) -> Any:
        """Controls for the arguments of `draw`. See `Explorer`."""
        self.explorers.append(Explorer(draw, controls))
        return self.explorers[-1].widget

    def tally(self) -> None:
        left = [name for name, passed in self._passed.items() if not passed]
        done = f"{len(self._passed) - len(left)} of {len(self._passed)} exercises passed."
        print(done + (f" Still open: {', '.join(left)}." if left else ""))


def _card_is_large() -> bool:
    """A smaller GPU still does the work, at laptop size."""
    return torch.cuda.get_device_properties(0).total_memory >= GPU_SIZE_GIB * 2**30


def _some(questions: list[Question], count: int) -> list[Question]:
    return [questions[i] for i in np.random.default_rng(0).permutation(len(questions))[:count]]


def _refuse_unknown_parameters() -> None:
    """papermill only warns of a parameter that a notebook lacks, then runs at the wrong size."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    for cell in shell.user_ns.get("In", []) if shell else []:
        if cell.startswith("# Parameters\n"):  # the cell that papermill injects
            names = {node.id for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name)}
            if unknown := sorted(names - {"SIZE"}):
                raise InputError(f"Unknown parameter {unknown[0]}. A lesson has only SIZE.")
