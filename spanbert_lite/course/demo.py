"""`spanbert-lite demo`: show, in a few minutes, that pre-training gives a better model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import spanbert_lite as sl
from spanbert_lite.course.catalogue import workspace
from spanbert_lite.pretraining.settings import TINY_MODEL
from spanbert_lite.report import InputError, say


@dataclass
class DemoSettings:
    """Adapt a tiny BERT to biomedical text. With no data or network, run the shortcut study."""

    seed: int = 0
    """The random seed, for choosing the labelled examples and for pre-training."""
    minutes: float | None = None
    """Stop each pre-training run after this many minutes, which gives a weaker result."""

    def __post_init__(self) -> None:
        if self.seed < 0 or (self.minutes is not None and self.minutes <= 0):
            raise InputError("--seed must be 0 or more, and --minutes must be above 0.")


def demo(settings: DemoSettings) -> None:
    from spanbert_lite.course.biomedical import write_text_of_sets
    from spanbert_lite.models.hub import model_folder

    corpus = workspace() / "biomedical.txt"
    try:
        model_folder(TINY_MODEL)
        write_text_of_sets(corpus)
    except InputError as error:
        say(f"The demo on real text cannot run. {error}\n")
        _show_the_shortcut(settings)
    else:
        _adapt_to_biomedical_text(corpus, settings)


def _adapt_to_biomedical_text(corpus: Path, settings: DemoSettings) -> None:
    from spanbert_lite.course.biomedical import sample

    say(
        "Can unlabelled biomedical text help a tiny BERT to find chemicals and diseases?\n"
        "It has only 300 labelled sentences of BC5CDR to learn from. The text comes from BC5CDR,\n"
        "AnatEM and BC2GM (prepared by Crichton and others, 2017; CC BY 4.0).\n"
    )
    test = sample("bc5cdr-test", 800)
    run = sl.adapt(
        "ner",
        corpus=corpus,
        train_file=sample("bc5cdr-train", 300, settings.seed),
        dev_file=sample("bc5cdr-dev", 200),
        test_file=test,
        output_dir=workspace() / "demo-adapt",
        epochs=2,
        seeds=5,
        minutes=settings.minutes,
        plan={
            "pretrain": {"seed": settings.seed, "evaluations": 2},
            "finetune": {"max_steps": 200, "evaluations": 1},
        },
        overwrite=True,
    )
    print(f"\nEntity F1 on {len(test)} test sentences:")
    print(f"  a dictionary of the training entities  {run.metrics['test_baseline']:.1f}")
    print(f"  before pre-training on the text        {run.metrics['test_original']:.1f}")
    print(f"  after pre-training on the text         {run.metrics['test_adapted']:.1f}")
    _show_a_tagged_sentence(run.path, test)
    print("\nTo try your own text and labels, see `spanbert-lite adapt --help`.")


def _show_a_tagged_sentence(folder: Path, test: list[Any]) -> None:
    def predictions(model: str) -> list[str]:
        tagger = sl.load(folder / model / "seed-0" / "ner" / "run")
        return [
            _with_brackets(entities.text, [(e.start, e.end, e.label) for e in entities])
            for entities in tagger([sentence.text for sentence in test])
        ]

    gold = [_with_brackets(sentence.text, sentence.label) for sentence in test]
    rows = list(zip(gold, predictions("original"), predictions("adapted"), strict=True))
    fixed = [(before, after) for right, before, after in rows if before != right and after == right]
    spoiled = sum(before == right and after != right for right, before, after in rows)
    print(f"\nPre-training corrected {len(fixed)} whole sentences, and spoiled {spoiled}.")
    # Prefer an example that has two entities or more, and that fits on one line.
    examples = [(before, after) for before, after in fixed if after.count("]") >= 2] or fixed
    if examples:
        before, after = min(examples, key=lambda pair: abs(len(pair[1]) - 90))
        print(f"This is one that it corrected:\n  before  {before}\n  after   {after}")


def _with_brackets(text: str, entities: Any) -> str:
    for start, end, label in sorted(entities, reverse=True):
        text = f"{text[:start]}[{label}: {text[start:end]}]{text[end:]}"
    return text


def _show_the_shortcut(settings: DemoSettings) -> None:
    import numpy as np

    from spanbert_lite.studies import shortcut
    from spanbert_lite.studies.settings import ShortcutSettings
    from spanbert_lite.studies.shortcut_language import Language

    language = Language.invent(np.random.default_rng(settings.seed))
    example, home = next(iter(language.homes.items()))
    say(
        "Two new BERTs will learn an invented language, which says where 120 people come from:\n"
        f"  {example} from {home} .\n"
        "One word of a place name reveals the other two. A model that masks single tokens can use\n"
        "that shortcut. A model that masks whole spans has to learn who comes from where."
    )
    answers = {}
    for objective, name in {"subword": "subword masking", "span-sbo": "spans with SBO"}.items():
        say(f"\nPre-training: {name}.")
        model, _ = shortcut.pretrained_model(
            language,
            objective,
            workspace() / "demo-shortcut" / objective,
            settings.seed,
            max_steps=ShortcutSettings.max_steps,
            minutes=settings.minutes,
            overwrite=True,
        )
        position = shortcut.POSITIONS["task_at_from"]
        answers[name] = shortcut.task_answers(model.bert, language, position, settings.seed)

    people = list(answers["subword masking"])
    print(f"\nBoth were then fine-tuned to name the places of {shortcut.TRAINING_PEOPLE} people.")
    print(f"These are their answers for 8 of the {len(people)} others (x marks a mistake):\n")
    rows = [["person", "right answer", *answers]]
    for person in people[:8]:
        right, given = language.homes[person], [places[person] for places in answers.values()]
        rows.append([person, right, *(p if p == right else f"{p} x" for p in given)])
    scores = (f"{shortcut.accuracy(places, language):.0f}% right" for places in answers.values())
    for row in [*rows, [f"all {len(people)}", "", *scores]]:
        print("  " + "".join(cell.ljust(23) for cell in row).rstrip())
    print(
        "\nThe language is built to contain the shortcut. So this shows how spans can help, and not"
        "\nhow much they help on real text. docs/shortcut.md has five seeds and a control."
    )
