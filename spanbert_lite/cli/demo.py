"""`spanbert-lite demo`: the main job, small enough to watch."""

from dataclasses import dataclass

from spanbert_lite.pretraining.settings import TINY_MODEL


@dataclass
class DemoSettings:
    """Pre-train a tiny model for a minute, then fill a hidden span with it."""

    minutes: float = 1.0
    """The training time."""


def demo(settings: DemoSettings) -> None:
    from spanbert_lite.course.materials import is_available, teaching_corpus, workspace
    from spanbert_lite.loading import load
    from spanbert_lite.pretraining.spanbert import pretrain

    corpus = teaching_corpus(["wikipedia-1"], download=False)
    run = pretrain(
        corpus=corpus,
        output_dir=workspace() / "demo",
        overwrite=True,
        from_scratch=None if is_available(TINY_MODEL) else "tiny",
        minutes=settings.minutes,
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
    print(load(run)("The name is defined at the end of the first line.", "of the"))
    print("\nOn your own text, with the virtual environment activated:")
    print("  spanbert-lite pretrain --corpus FILE --output-dir runs/mine")
