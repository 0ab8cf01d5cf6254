"""`spanbert-lite demo`: the main job, small enough to watch."""

from dataclasses import dataclass
from pathlib import Path

import spanbert_lite as sl
from spanbert_lite.pretraining.settings import TINY_MODEL
from spanbert_lite.storage import workspace


@dataclass
class DemoSettings:
    """Pre-train a tiny model and fill a span, then fine-tune it and answer a question."""

    minutes: float = 1.0
    """The most training time for each of the two stages."""


def demo(settings: DemoSettings) -> None:
    _answer_a_question(_fill_a_span(settings.minutes), settings.minutes)
    print("\nFor a serious run, activate the virtual environment and use a GPU:")
    print("  spanbert-lite pretrain --corpus TEXT --model google-bert/bert-base-cased", end=" ")
    print("--output-dir runs/mine")
    print("  spanbert-lite finetune qa --preset spanbert --model runs/mine", end=" ")
    print("--train-file TRAIN --dev-file DEV --output-dir runs/qa")


def _fill_a_span(minutes: float) -> Path:
    from spanbert_lite.course.materials import is_available, teaching_corpus

    run = sl.pretrain(
        corpus=teaching_corpus(["wikipedia-1"], download=False),
        output_dir=workspace() / "demo",
        overwrite=True,
        from_scratch=None if is_available(TINY_MODEL) else "tiny",
        minutes=minutes,
        epochs=6,  # the stand-in text is small enough to be memorised
        batch_size=16,
        evaluations=5,
        dev_blocks=256,
    )
    metrics = run.metrics
    print("\nLoss on held-out text, in nats (lower is better):")
    for head in ("mlm", "sbo"):
        before, after = metrics[f"initial_{head}_loss"], metrics[f"{head}_loss"]
        print(f"  {head.upper()}  {before:.2f} -> {after:.2f}")
    print(f"  Piece frequencies alone score {metrics['unigram_loss']:.2f} on SBO's targets.")
    print("\nA hidden span. MLM reads the states inside it, and SBO only the two beside it:\n")
    print(
        sl.load(run)("The name is defined at the end of the first line.", "of the"),
        end="\n\n",
        flush=True,
    )
    return run.path


def _answer_a_question(encoder: Path, minutes: float) -> None:
    from spanbert_lite.course.materials import teaching_questions

    train, dev = teaching_questions(download=False)
    run = sl.finetune(
        "qa",
        model=encoder,
        train_file=train,
        dev_file=dev[:: 1 + len(dev) // 600],
        output_dir=workspace() / "demo-qa",
        overwrite=True,
        minutes=minutes,
        epochs=20,
        evaluations=2,
    )
    f1, total = run.metrics["f1"], run.metrics["total"]
    print(f"\nDev F1: {f1:.0f} out of 100, on {total} questions about other articles.")
    context = "The ferry to Cormorant Island leaves the west quay at seven, and carries the mail."
    question = "When does the ferry leave?"
    answer = sl.load(run)(question=question, context=context)
    print(f"\nA question that it was not trained on:\n\n{context}\n  {question}")
    print(f"  Its answer: {answer.text!r} (score {answer.score:.2f}). The right one is 'at seven'.")
