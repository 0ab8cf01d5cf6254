"""The files, baselines and figures of lesson 14, in which learners train on their own data.

The task is either "ner" or "qa", so an example is either a `Sentence` or a `Question`.
"""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from spanbert_lite.course.materials import teaching_biomedical, teaching_questions
from spanbert_lite.course.word_tasks import dictionary_entities
from spanbert_lite.display.html import Html, labelled_spans, paragraph, table
from spanbert_lite.display.plots import GREY, NEUTRAL, Picture, drawable, new_figure
from spanbert_lite.report import InputError, counted, say
from spanbert_lite.storage import digest, write_text
from spanbert_lite.studies.baselines import commonest_name
from spanbert_lite.tasks.ner.data import NerReader
from spanbert_lite.tasks.qa.data import Question, QuestionReader

Span = tuple[int, int, str]  # [start, end) in characters, and a type
# The F1 of `commonest_name` on SQuAD. If a larger share of questions has no answer, then never
# answering is the better baseline.
NAME_RULE_F1 = 0.07
SENTENCES_IN_DOCUMENT = 25  # assumed when a file does not mark its documents


def practice_file(folder: Path, task: str, count: int) -> Path:
    """Write about `count` labelled examples. One of them is broken, for `check` to find."""
    if task == "ner":
        _, train, validation, test = teaching_biomedical()
        sentences = [*train, *validation, *test][:count]
        size = min(SENTENCES_IN_DOCUMENT, max(1, len(sentences) // 8))
        records = [
            {
                "id": f"abstracts-{k // size}/{k % size}",
                "text": sentence.text,
                "entities": [{"start": a, "end": b, "label": y} for a, b, y in sentence.label],
            }
            for k, sentence in enumerate(sentences)
        ]
        records[2]["entities"] = [{"start": 900, "end": 905, "label": "Disease"}]
        write_text(folder / "entities.jsonl", "".join(json.dumps(r) + "\n" for r in records))
        return folder / "entities.jsonl"
    train, held_out = teaching_questions()
    questions = held_out if len(held_out) >= count else [*train, *held_out]
    rows: list[list[Any]] = [["title", "question", "context", "answer", "answer_start"]]
    articles = [
        list(article) for _, article in groupby(questions, key=lambda question: question.title)
    ]
    for article in articles:
        for q in islice((q for q in article if q.span), max(1, count // len(articles))):
            start, end = q.span or (0, 0)
            rows.append([q.title, q.question, q.context, q.context[start:end], start])
    rows[3][1] = ""
    csv.writer(text := io.StringIO()).writerows(rows)
    write_text(folder / "questions.csv", text.getvalue())
    return folder / "questions.csv"


def read_project(file: str | Path, task: str) -> tuple[list[Any], list[str]]:
    """Return the examples that `check` accepts, and the name of each example's document."""
    if task == "ner":
        examples = [e for e in NerReader(file).examples if e.label is not None]
        if examples and all("/" in example.id for example in examples):
            return examples, [example.id.rpartition("/")[0] for example in examples]
        say(f"The ids name no documents, so each {SENTENCES_IN_DOCUMENT} examples count as one.")
        return examples, [str(k // SENTENCES_IN_DOCUMENT) for k in range(len(examples))]
    questions, title = usable_questions(file), ""
    documents: dict[str, str] = {}  # the name of each passage's document
    for question in questions:
        title = question.title or title  # a spreadsheet may give it only on a document's first row
        documents.setdefault(question.context, title or question.context)
    say(f"The questions are about {counted(len(set(documents.values())), 'document')}.")
    return questions, [documents[question.context] for question in questions]


def usable_questions(file: str | Path) -> list[Question]:
    """Return the questions that `check` accepts, with their offsets repaired.

    Each has an `id`, `title`, `question`, `context`, `answers`, and a `span` if it has an answer.
    """
    usable = [q for q in QuestionReader(file).examples if q.span or q.answers == ()]
    if not any(q.span for q in usable):
        hint = "Copy each from its context into a column named answer."
        raise InputError(f"has no answer to train on. {hint}", file)
    return usable


def run_name(task: str, *parts: Any) -> str:
    """Return a folder name that depends on the data and settings, so that no run is replaced."""
    return f"project-{task}-{digest(ascii(parts), [])[:8]}"


def text_of(example: Any) -> str:
    return example.context if isinstance(example, Question) else example.text


def gold_spans(example: Any) -> list[Span]:
    if isinstance(example, Question):
        return [(*example.span, "answer")] if example.span else []
    return list(example.label)


def model_spans(model: Any, examples: Sequence[Any]) -> list[list[Span]]:
    """Return the spans that a model from `sl.load` finds in each example."""
    texts = [text_of(example) for example in examples]
    if isinstance(examples[0], Question):
        answers = model([example.question for example in examples], texts)
        return [[(answer.start, answer.end, "answer")] if answer else [] for answer in answers]
    return [[(e.start, e.end, e.label) for e in entities] for entities in model(texts)]


def baseline_spans(train: Sequence[Any], examples: Sequence[Any]) -> list[list[Span]]:
    """Predict with a dictionary of the training entities or, for questions, with a trivial rule."""
    if not isinstance(examples[0], Question):
        return dictionary_entities(train, examples)
    if sum(not question.answers for question in train) > NAME_RULE_F1 * len(train):
        return [[] for _ in examples]
    found = []
    for example in examples:
        name = commonest_name(example.context)
        start = example.context.index(name)
        found.append([(start, start + len(name), "answer")] if name else [])
    return found


def draw_leads(leads: Mapping[str, Mapping[str, Sequence[float]]], xlabel: str) -> Picture:
    """Draw differences in score. `leads[panel][row]` is (mean, low, high), or only (mean,)."""
    names = list(next(iter(leads.values())))
    figure, _ = new_figure(2.4 + 3.2 * len(leads), 1.6 + 0.36 * len(names), columns=len(leads))
    described, key = [], "A hollow dot's interval includes zero"
    for ax, (title, rows) in zip(figure.axes, leads.items(), strict=True):
        for y, (name, (mean, *interval)) in enumerate(rows.items()):
            if not interval:
                ax.plot(mean, y, "x", c=GREY)
                described.append(f"{title}, {name}: {mean:+.1f}, with no interval")
                key = "A cross has too few documents for an interval"
                continue
            low, high = interval
            ax.plot([low, high], [y, y], c=NEUTRAL[0], lw=1.8)
            ax.plot(mean, y, "o", c=NEUTRAL[0], mfc="white" if low <= 0 <= high else NEUTRAL[0])
            described.append(f"{title}, {name}: {mean:+.1f} ({low:+.1f} to {high:+.1f})")
        ax.axvline(0, c=GREY, ls="--", lw=1, zorder=0)
        ax.set(title=title, xlabel=xlabel, ylim=(len(names) - 0.5, -0.5))
        if ax is figure.axes[0]:
            ax.set_yticks(range(len(names)), [drawable(name) for name in names])
        else:
            ax.set_yticks(range(len(names)), [""] * len(names))
            ax.sharex(figure.axes[0])
            ax.autoscale(axis="x")  # so that the shared axis covers every panel
    figure.suptitle(f"95% confidence intervals\n{key}", size=11)
    return Picture(figure, f"{xlabel}. {'; '.join(described)}.")


def show_error(errors: Sequence[tuple[Any, list[Span], list[Span]]], number: int) -> Html:
    """Display one of the errors. Each is an example, with its gold and its predicted spans."""
    if not errors:
        return Html(table([["There is no error of this kind."]]))
    index = (number - 1) % len(errors)
    example, gold, found = errors[index]
    spans = [(a, b, f"label: {kind}") for a, b, kind in gold]
    spans += [(a, b, f"model: {kind}") for a, b, kind in found]
    heading = f"Error {index + 1} of {len(errors)}. {getattr(example, 'question', '')}"
    return Html(paragraph(heading) + labelled_spans(text_of(example), spans))
