"""Text and models for the lessons and the demo, with stand-ins when there is no network.

Only these fall back. A file or model that a user names is never swapped.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanbert_lite.course.catalogue import catalogue, fetch
from spanbert_lite.formats.labels import read_descriptions
from spanbert_lite.models.hub import model_folder
from spanbert_lite.report import InputError, say
from spanbert_lite.storage import bundled, read_json, workspace
from spanbert_lite.tasks.coref.data import CorefReader, Document
from spanbert_lite.tasks.doc_relation.data import DocRelationExample, DocRelationReader
from spanbert_lite.tasks.ner.data import NerExample, NerReader
from spanbert_lite.tasks.pronoun.data import NEITHER, PronounExample, PronounReader
from spanbert_lite.tasks.qa.data import (
    Question,
    QuestionReader,
    split_by_article,
)
from spanbert_lite.tasks.relation.data import RelationExample, RelationReader


def teaching_corpus(names: list[str], download: bool = True) -> list[Path]:
    try:
        files = [fetch(name, download) for name in names]
    except InputError as error:
        say(f"No Wikipedia text: {error}")
        say("Text: the sample articles and Python's language reference, which are far smaller.")
        return [bundled("data", "samples", "articles.txt"), _python_reference()]
    entry = catalogue()[names[0]]
    say(f"Text: English Wikipedia ({entry['credit']}, {entry['licence']}).")
    return files


def teaching_questions(download: bool = True) -> tuple[list[Question], list[Question]]:
    """Answerable training and dev questions, on different articles."""
    try:
        train, dev = (fetch(name, download) for name in ("squad-train", "squad-dev"))
    except InputError as error:
        say(f"No SQuAD questions: {error}")
        say("Questions: the 31 answerable samples, which are far too few to learn from.")
        samples = [question for question in sample_questions() if question.answers]
        parts = split_by_article(samples, {"train": 0.75, "dev": 0.25})
        return parts["train"], parts["dev"]
    entry = catalogue()["squad-dev"]
    say(f"Questions: SQuAD 1.1 ({entry['credit']}; {entry['licence']}).")
    return QuestionReader(train).checked(), QuestionReader(dev).checked()


def teaching_unanswerable() -> list[list[Question]]:
    """Questions to train on, to tune on and to report on, about half with no answer."""
    try:
        file = fetch("squad2-half")
    except InputError as error:
        say(f"No SQuAD questions: {error}")
        say("Questions: the 41 samples, which are far too few to learn from.")
        questions = sample_questions()
    else:
        entry = catalogue()["squad2-half"]
        say(f"Questions: SQuAD 2.0 ({entry['credit']}; {entry['licence']}).")
        questions = QuestionReader(file).checked()
    return list(split_by_article(questions, {"train": 0.5, "tune": 0.25, "report": 0.25}).values())


def teaching_relations() -> list[list[RelationExample]]:
    """Sentences to train on, to tune on and to report on."""
    try:
        train, test = (
            RelationReader(fetch(name)).checked() for name in ("semeval-train", "semeval-test")
        )
    except InputError as error:
        say(f"No SemEval sentences: {error}")
        say("Sentences: the 24 samples, which are far too few to learn from.")
        samples = RelationReader(bundled("data", "samples", "relations.semeval.txt")).checked()
        return [samples[0::4] + samples[1::4], samples[2::4], samples[3::4]]
    entry = catalogue()["semeval-test"]
    say(f"Sentences: SemEval-2010 Task 8 ({entry['credit']}; {entry['licence']}).")
    return [[e for k, e in enumerate(train) if k % 13], train[::13], test]


def teaching_documents() -> list[list[Document]]:
    """Documents to train on, to tune on and to report on: six, one and one of every eight."""
    file = _or_sample("litbank", "LitBank", "documents", "stories.conll")
    documents = CorefReader(file).checked()
    return [[d for k, d in enumerate(documents) if k % 4 != 3], documents[3::8], documents[7::8]]


def _or_sample(name: str, title: str, noun: str, sample: str) -> Path:
    """A catalogue's file or, with a word of warning, its stand-in."""
    try:
        file = fetch(name)
    except InputError as error:
        say(f"No {title} {noun}: {error}")
        say(f"{noun.capitalize()}: the samples, which are far too few to learn from.")
        return bundled("data", "samples", sample)
    entry = catalogue()[name]
    say(f"{noun.capitalize()}: {title} ({entry['credit']}; {entry['licence']}).")
    return file


def teaching_quoref() -> list[list[Question]]:
    """Questions to train on, to tune on and to report on: Quoref's dev set, split by article."""
    file = _or_sample("quoref-dev", "Quoref", "questions", "several-answers.quoref.json")
    questions = QuestionReader(file).examples  # its 50 wrong offsets are repaired
    return list(split_by_article(questions, {"train": 0.7, "tune": 0.1, "report": 0.2}).values())


def teaching_pronouns() -> list[list[PronounExample]]:
    """GAP's two smaller files, pooled and split again. "Neither" is left out."""
    file = _or_sample("gap-test", "GAP", "pronouns", "pronouns.gap.tsv")
    examples = PronounReader(file).checked()
    with suppress(InputError):
        examples += PronounReader(fetch("gap-validation")).checked()
    usable = [example for example in examples if example.label != NEITHER]
    order = np.random.default_rng(0).permutation(len(usable))  # feminine ones fill a file's end
    usable = [usable[k] for k in order]
    first, second = len(usable) * 6 // 10, len(usable) * 7 // 10
    return [usable[:first], usable[first:second], usable[second:]]


def teaching_facts() -> list[list[DocRelationExample]]:
    """Documents to train on and to tune on, from Re-DocRED's dev set; and test documents."""
    file = _or_sample("redocred-dev", "Re-DocRED", "facts", "facts.docred.json")
    articles = DocRelationReader(file).examples  # a few names differ from their words, harmlessly
    try:
        test, names = (
            DocRelationReader(fetch("redocred-test")).examples,
            read_json(fetch("redocred-names")),
        )
    except InputError:
        articles, test, names = articles[:-2], articles[-2:], {}
    return [
        [
            replace(a, label=tuple((h, t, names.get(r, r)) for h, t, r in a.label or ()))
            for a in part
        ]
        for part in ([a for k, a in enumerate(articles) if k % 10], articles[::10], test)
    ]


def teaching_links(small: bool) -> list[Path]:
    """Wikipedia pages with their links."""
    try:
        corpus = [fetch(name) for name in ["links-history"] + ([] if small else ["links-dump"])]
    except InputError as error:
        say(f"No Wikipedia text with links: {error}")
        say("Text: the sample articles, which are far too few to learn from.")
        return [bundled("data", "samples", "linked.xml")]
    entry = catalogue()["links-history"]
    say(f"Text: English Wikipedia ({entry['credit']}, {entry['licence']}).")
    return corpus


def teaching_entities() -> tuple[list[NerExample], list[NerExample], dict[str, str]]:
    """The first four fifths of the sentences, the rest, and their types in words."""
    file = _or_sample("wikigold", "WikiGold", "sentences", "entities.conll")
    sentences = NerReader(file).checked()
    short = {"organisation": "ORG", "person": "PER", "place": "LOC"}  # the samples spell them out
    sentences = [
        replace(s, label=tuple((a, b, short.get(kind, kind)) for a, b, kind in s.label or ()))
        for s in sentences
    ]
    kinds, cut = {kind for s in sentences for *_, kind in s.label or ()}, len(sentences) * 4 // 5
    described = read_descriptions(bundled("data", "labels", "conll.txt"))
    return sentences[:cut], sentences[cut:], {kind: described[kind] for kind in sorted(kinds)}


def sample_questions() -> list[Question]:
    return QuestionReader(bundled("data", "samples", "questions.jsonl")).checked()


def is_available(model: str, weights: bool = True) -> bool:
    try:
        model_folder(model, weights)
    except InputError:
        say(f"{model} is not cached, and the model hub cannot be reached.")
        return False
    return True


def _python_reference() -> Path:
    """The prose of the language reference that ships inside Python, one topic to a document."""
    from pydoc_data.topics import topics

    seen, documents = set(), []
    for _, topic in sorted(topics.items(), key=lambda item: len(item[1])):
        lines = []
        for paragraph in (" ".join(block.split()) for block in topic.split("\n\n")):
            is_prose = paragraph.endswith(".") and not re.search(r">>>|::=|---|\*\*\*", paragraph)
            if is_prose and paragraph not in seen:  # long topics repeat the short ones
                seen.add(paragraph)
                lines.append(paragraph + "\n")
        documents.append("".join(lines))
    path = workspace() / "python-reference.txt"
    path.write_text("\n".join(documents), encoding="utf-8", newline="\n")
    return path
