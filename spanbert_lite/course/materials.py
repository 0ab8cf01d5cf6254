"""The public data that the lessons use. With no network, bundled samples take its place.

A function that returns three lists returns the training, validation and test sets. Only the
lessons fall back on samples: a file or a model that a user names is never replaced.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.course import biomedical
from spanbert_lite.course.catalogue import catalogue, fetch, workspace
from spanbert_lite.formats.labels import read_descriptions
from spanbert_lite.report import InputError, say
from spanbert_lite.storage import bundled, read_json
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
from spanbert_lite.text.sentences import split_sentences
from spanbert_lite.text.tokenizer import structural_ids
from spanbert_lite.text.words import WordStarts

_TOO_FEW = "which are far too few to learn from"


def _fetch_or_warn(
    names: Sequence[str],
    title: str,
    noun: str,
    *,
    read: Callable[[Path], Any] = Path,
    credit: str = "{credit}; {licence}",
    missing: str = "",
    instead: str = f"the samples, {_TOO_FEW}",
) -> list[Any]:
    """Fetch and `read` some files of the catalogue, and print their source and licence.

    If that fails, say what is `missing` and what the lesson uses `instead`, and return [].
    """
    try:
        found = [read(fetch(name)) for name in names]
    except InputError as error:
        say(f"No {missing or f'{title} {noun}'}: {error}")
        say(f"{noun.capitalize()}: {instead}.")
        return []
    say(f"{noun.capitalize()}: {title} ({credit.format_map(catalogue()[names[0]])}).")
    return found


def _file_or_sample(name: str, title: str, noun: str, sample: str, **wording: Any) -> Path:
    files = _fetch_or_warn([name], title, noun, **wording)
    return files[0] if files else sample_file(sample)


def _wikipedia(names: Sequence[str], **wording: Any) -> list[Path]:
    credit = "{credit}, {licence}"
    return _fetch_or_warn(names, "English Wikipedia", "text", credit=credit, **wording)


def sample_file(name: str) -> Path:
    return bundled("data", "samples", name)


def answerable_samples() -> list[Question]:
    return [q for q in QuestionReader(sample_file("questions.jsonl")).checked() if q.answers]


def teaching_corpus(parts: int) -> list[Path]:
    """Return Wikipedia text, in files of about 1.6 million words."""
    names = [f"wikipedia-{part + 1}" for part in range(parts)]
    instead = "the sample articles and Python's language reference, which are far smaller"
    files = _wikipedia(names, missing="Wikipedia text", instead=instead)
    return files or [sample_file("articles.txt"), _python_reference()]


def _python_reference() -> Path:
    """Write out the prose of Python's own language reference, with one document for each topic."""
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


def teaching_links(small: bool) -> list[Path]:
    """Return Wikipedia pages with their links."""
    names = ["links-history"] if small else ["links-history", "links-dump"]
    instead = f"the sample articles, {_TOO_FEW}"
    files = _wikipedia(names, missing="Wikipedia text with links", instead=instead)
    return files or [sample_file("linked.xml")]


def teaching_questions() -> list[list[Question]]:
    """Return SQuAD 1.1's training and validation questions, which are about different articles."""
    names, missing = ["squad-train", "squad-dev"], "SQuAD questions"
    instead = f"the 31 answerable samples, {_TOO_FEW}"
    if files := _fetch_or_warn(names, "SQuAD 1.1", "questions", missing=missing, instead=instead):
        return [QuestionReader(file).checked() for file in files]
    return list(split_by_article(answerable_samples(), {"train": 0.75, "dev": 0.25}).values())


def teaching_unanswerable() -> list[list[Question]]:
    """Split SQuAD 2.0 questions by article. About half of them have no answer."""
    wording = {"missing": "SQuAD questions", "instead": f"the 41 samples, {_TOO_FEW}"}
    file = _file_or_sample("squad2-half", "SQuAD 2.0", "questions", "questions.jsonl", **wording)
    shares = {"train": 0.5, "validation": 0.25, "test": 0.25}
    return list(split_by_article(QuestionReader(file).checked(), shares).values())


def teaching_quoref() -> list[list[Question]]:
    """Split Quoref's validation set by article."""
    file = _file_or_sample("quoref-dev", "Quoref", "questions", "several-answers.quoref.json")
    questions = QuestionReader(file).examples  # this repairs the file's 50 wrong offsets
    shares = {"train": 0.7, "validation": 0.1, "test": 0.2}
    return list(split_by_article(questions, shares).values())


def teaching_relations() -> list[list[RelationExample]]:
    """Return SemEval's sentences. One training sentence in 13 is held out for validation."""
    if sets := _fetch_or_warn(
        ["semeval-train", "semeval-test"],
        "SemEval-2010 Task 8",
        "sentences",
        read=lambda file: RelationReader(file).checked(),
        missing="SemEval sentences",
        instead=f"the 24 samples, {_TOO_FEW}",
    ):
        train, test = sets
        return [[example for k, example in enumerate(train) if k % 13 != 0], train[::13], test]
    samples = RelationReader(sample_file("relations.semeval.txt")).checked()
    return [samples[0::4] + samples[1::4], samples[2::4], samples[3::4]]


def teaching_documents() -> list[list[Document]]:
    """Split LitBank. Of every eight documents, one is for validation and one is for the test."""
    file = _file_or_sample("litbank", "LitBank", "documents", "stories.conll")
    documents = CorefReader(file).checked()
    return [[d for k, d in enumerate(documents) if k % 4 != 3], documents[3::8], documents[7::8]]


def teaching_pronouns() -> list[list[PronounExample]]:
    """Pool GAP's two smaller files and split them again, without the label "neither"."""
    examples = PronounReader(
        _file_or_sample("gap-test", "GAP", "pronouns", "pronouns.gap.tsv")
    ).checked()
    with suppress(InputError):
        examples += PronounReader(fetch("gap-validation")).checked()
    usable = [example for example in examples if example.label != NEITHER]
    usable = shuffled(usable)  # because the end of each file has only feminine pronouns
    first, second = len(usable) * 6 // 10, len(usable) * 7 // 10
    return [usable[:first], usable[first:second], usable[second:]]


def teaching_facts() -> list[list[DocRelationExample]]:
    """Split Re-DocRED's validation set into training and validation sets, and add its test set."""
    file = _file_or_sample("redocred-dev", "Re-DocRED", "facts", "facts.docred.json")
    articles = DocRelationReader(file).examples  # a few names differ from their words, harmlessly
    try:
        test = DocRelationReader(fetch("redocred-test")).examples
        names = read_json(fetch("redocred-names"))  # a name in words for each relation's code
    except InputError:
        articles, test, names = articles[:-2], articles[-2:], {}

    def with_names(article: DocRelationExample) -> DocRelationExample:
        facts = tuple((h, t, names.get(r, r)) for h, t, r in article.label or ())
        return replace(article, label=facts)

    train = [article for k, article in enumerate(articles) if k % 10 != 0]
    return [[with_names(article) for article in part] for part in (train, articles[::10], test)]


def teaching_entities() -> tuple[list[NerExample], list[NerExample], dict[str, str]]:
    """Return the first 80% of WikiGold, the other 20%, and a description of each entity type."""
    file = _file_or_sample("wikigold", "WikiGold", "sentences", "entities.conll")
    short = {"organisation": "ORG", "person": "PER", "place": "LOC"}  # the samples spell them out
    sentences = [
        replace(s, label=tuple((a, b, short.get(kind, kind)) for a, b, kind in s.label or ()))
        for s in NerReader(file).checked()
    ]
    kinds, cut = {kind for s in sentences for *_, kind in s.label or ()}, len(sentences) * 4 // 5
    described = read_descriptions(bundled("data", "labels", "conll.txt"))
    return sentences[:cut], sentences[cut:], {kind: described[kind] for kind in sorted(kinds)}


def teaching_biomedical() -> list[list[Any]]:
    """Return the texts of the biomedical corpus, and then BC5CDR's three labelled sets."""
    if sets := _fetch_or_warn(
        biomedical.CORPUS_FILES,
        "BC5CDR, AnatEM and BC2GM",
        "sentences",
        read=biomedical.read_file,
        credit="prepared by Crichton and others, 2017; {licence}",
        missing="biomedical sentences",
        instead="the samples, which are not biomedical, and are far too few to learn from",
    ):
        return [[sentence.text for sentences in sets for sentence in sentences], *sets[:3]]
    samples = biomedical.read_file(sample_file("entities.conll"))
    articles = sample_file("articles.txt").read_text(encoding="utf-8")
    return [list(split_sentences(articles)), samples[0::3], samples[1::3], samples[2::3]]


def shuffled(items: Any, count: int | None = None) -> list[Any]:
    """Return up to `count` of the items, in a random order that is the same in every run."""
    return [items[index] for index in np.random.default_rng(0).permutation(len(items))[:count]]


@dataclass(frozen=True)
class Vocabulary:
    """What the learner's collator needs to know about a tokenizer and a corpus."""

    cls_id: int
    sep_id: int
    pad_id: int
    mask_id: int
    unigram: np.ndarray  # (V,): each token's share of the corpus
    word_starts: Callable[[np.ndarray], np.ndarray]  # from n ids to n booleans

    @classmethod
    def of(cls, tokenizer: Any, counts: np.ndarray) -> "Vocabulary":
        """Add one to each count, so that no token of ordinary text has a probability of 0."""
        smoothed = counts + 1.0
        smoothed[structural_ids(tokenizer)] = 1e-6
        cls_id, sep_id = tokenizer.cls_token_id, tokenizer.sep_token_id
        pad_id, mask_id = tokenizer.pad_token_id, tokenizer.mask_token_id
        unigram = smoothed / smoothed.sum()
        return cls(cls_id, sep_id, pad_id, mask_id, unigram, WordStarts(tokenizer))
