"""`score`: a prediction file against its gold file. It never loads torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Literal

from tyro.conf import Positional

from spanbert_lite.formats.labels import (
    labels_of,
    read_label_list,
    report_extra,
    spelled_like,
    spellings,
    with_one_spelling,
)
from spanbert_lite.metrics import (
    coreference,
    docred,
    entities,
    fever,
    labels,
    pronouns,
    quoref,
    relations,
    squad,
)
from spanbert_lite.report import InputError, counted, say, shown, warn
from spanbert_lite.tasks.choice.data import checked_choices
from spanbert_lite.tasks.classify.data import are_numbers, as_number, checked_texts, require_numbers
from spanbert_lite.tasks.classify.settings import ColumnSettings
from spanbert_lite.tasks.coref.data import checked_documents
from spanbert_lite.tasks.doc_relation.data import checked_articles, read_predicted_facts
from spanbert_lite.tasks.ner.data import checked_sentences
from spanbert_lite.tasks.pronoun.data import checked_pronouns, read_gap_predictions
from spanbert_lite.tasks.qa.data import Question, checked_questions, read_predictions, references
from spanbert_lite.tasks.relation.data import (
    checked_relations,
    negative_label,
    require_known_negative,
)
from spanbert_lite.tasks.verify.data import checked_claims, read_verdicts

Figures = dict[str, float]
Metric = Literal[
    "squad",
    "mrqa",
    "quoref",
    "tacred",
    "glue",
    "conll",
    "gap",
    "winograd",
    "docred",
    "fever",
    "ner",
    "choice",
]


@dataclass
class ScoreSettings(ColumnSettings):
    """Score a prediction file by the benchmark's official rules."""

    metric: Positional[Metric]
    gold: Positional[Path]
    predictions: Positional[Path]
    negative_label: str | None = None
    """For tacred, the label that means no relation. None looks for no_relation and the like."""
    target: Literal["auto", "class", "number"] = "auto"
    """For glue, what a label is. auto takes it for a number if either file has a fraction."""
    drop_singletons: bool = False
    """For conll, leave clusters of one mention out of both files."""
    train_file: Path | None = None
    """For docred, the training documents, which ign_f1 needs."""


def score(settings: ScoreSettings) -> None:
    scorers = {"tacred": _relations, "glue": _texts, "conll": _clusters, "gap": _gap}
    scorers |= {"winograd": _winograd, "docred": _facts, "fever": _verdicts}
    scorers |= {"ner": _entities, "choice": _choices}
    print(json.dumps(scorers.get(settings.metric, _answers)(settings)))


def _answers(settings: ScoreSettings) -> Figures:
    predictions = read_predictions(settings.predictions, lists=settings.metric == "quoref")
    questions = checked_questions(settings.gold)
    gold = references(questions)
    _report_missing(
        [key for key in gold if key not in predictions], len(gold), "question", settings
    )
    report_extra(predictions, gold, "answer", settings.predictions)
    _report_strays(questions, predictions, settings.predictions)
    if settings.metric == "quoref":
        return quoref.score(gold, predictions)
    if questions[0].joint:
        problem = "is in Quoref's layout, where all answers are required. Use `score quoref`."
        raise InputError(problem, settings.gold)
    raw = squad.raw_exact_match(gold, predictions)
    return {**squad.score(gold, predictions), "raw_exact_match": raw}


def _report_strays(questions: list[Question], predictions: dict[str, Any], path: Path) -> None:
    """Ids that are only row numbers match those of any other file."""
    given = [(q, predictions.get(q.id) or []) for q in questions]
    parts = [(q, part) for q, own in given for part in ([own] if isinstance(own, str) else own)]
    strays = sum(squad.normalise(part) not in squad.normalise(q.context) for q, part in parts)
    if 2 * strays > len(parts):
        problem = f"{strays:,} of its {counted(len(parts), 'answer')} are not in their contexts."
        warn(f"{problem} Was it predicted from another file?", path)


def _report_missing(missing: list[str], total: int, noun: str, settings: ScoreSettings) -> None:
    if len(missing) == total:
        raise InputError(f"has none of the ids in {shown(settings.gold)}.", settings.predictions)
    if missing:
        number = counted(len(missing), noun)
        warn(f"lacks {number}, scored as 0 (the first is id {missing[0]}).", settings.predictions)


def _relations(settings: ScoreSettings) -> Figures:
    examples = with_one_spelling(checked_relations(settings.gold))
    gold, ids = [str(e.label) for e in examples], [e.id for e in examples]
    predicted = spelled_like(read_label_list(settings.predictions, ids), set(gold))
    named = settings.negative_label and spelled_like([settings.negative_label], set(gold))[0]
    negative = negative_label({*gold, *predicted}, named)
    if negative is None:
        require_known_negative(gold, settings.negative_label)
    elif negative not in {*gold, *predicted}:
        raise InputError(
            f"Neither file has the --negative-label, {negative!r}. Check its spelling."
        )
    _report_strangers(gold, predicted, ids, settings.predictions)
    return relations.score(gold, predicted, negative)


def _texts(settings: ScoreSettings) -> Figures:
    examples = with_one_spelling(checked_texts(settings.gold, options=vars(settings)))
    gold, ids = [str(e.label) for e in examples], [e.id for e in examples]
    predicted = spelled_like(read_label_list(settings.predictions, ids), set(gold))
    numbers = [as_number(label) for label in predicted]
    looks_numeric = are_numbers(examples) or any(x and not x.is_integer() for x in numbers)
    if settings.target == "class" or (settings.target == "auto" and not looks_numeric):
        _report_strangers(gold, predicted, ids, settings.predictions)
        return labels.score_classes(gold, predicted)
    require_numbers(examples)
    if None in numbers:
        raise InputError(f"id {ids[numbers.index(None)]} has no number.", settings.predictions)
    return labels.score_numbers(list(map(float, gold)), list(map(float, predicted)))


def _report_strangers(gold: list[str], predicted: list[str], ids: list[str], path: Path) -> None:
    known = set(gold)
    if strangers := [k for k, label in enumerate(predicted) if label not in known]:
        warn(
            f"id {ids[strangers[0]]} has the label {predicted[strangers[0]]!r}, which the gold "
            f"file never uses ({counted(len(strangers), 'prediction')} in all, scored as wrong).",
            path,
        )


def _clusters(settings: ScoreSettings) -> Figures:
    gold = checked_documents(settings.gold)
    predicted = {document.id: document for document in checked_documents(settings.predictions)}
    _report_missing([d.id for d in gold if d.id not in predicted], len(gold), "document", settings)
    keys, responses = [], []
    for document in gold:
        other = predicted.pop(document.id, None)
        if other and len(other.words) != len(document.words):
            raise InputError(
                f"{other.place} has {len(other.words):,} words, and its key has "
                f"{len(document.words):,}. Mentions are compared by position."
            )
        keys.append(document.clusters or ())
        responses.append((other and other.clusters) or ())
    report_extra(predicted, (), "document", settings.predictions)
    kept = [[coreference.without_singletons(c) for c in side] for side in (keys, responses)]
    if settings.drop_singletons:
        return coreference.score(*kept)
    if [*map(len, kept[0])] != [*map(len, keys)] and [*map(len, kept[1])] == [*map(len, responses)]:
        warn("only the key has singletons. `evaluate` scores as --drop-singletons does.")
    return coreference.score(keys, responses)


def _gap(settings: ScoreSettings) -> Figures:
    gold, predicted = checked_pronouns(settings.gold), read_gap_predictions(settings.predictions)
    _report_missing([e.id for e in gold if e.id not in predicted], len(gold), "pronoun", settings)
    report_extra(predicted, (e.id for e in gold), "prediction", settings.predictions)
    wanted, got = [(e.label == 0, e.label == 1) for e in gold], [predicted.get(e.id) for e in gold]
    return pronouns.score_gap(wanted, got, [e.gender for e in gold])


def _winograd(settings: ScoreSettings) -> Figures:
    gold, right = checked_pronouns(settings.gold), []
    predicted = read_label_list(settings.predictions, [example.id for example in gold])
    for example, name in zip(gold, predicted, strict=True):
        names = [candidate.casefold() for candidate in (*example.candidates, "neither")]
        if name.casefold() not in names:
            problem = f"id {example.id} has {name!r}, which is not one of its candidates."
            raise InputError(problem, settings.predictions)
        right.append(name.casefold() == names[example.label or 0])
    return pronouns.score_winograd(right, [example.gender for example in gold])


def _report_odd_facts(articles: dict[str, Any], predicted: dict[str, Any], path: Path) -> None:
    """Each may be right, and each is also how a cut file or another numbering would show."""
    if bare := [title for title in articles if title not in predicted]:
        warn(f"has no fact for {counted(len(bare), 'document')}, such as {bare[0]!r}.", path)
    relations = {relation for article in articles.values() for *_, relation in article.label}
    facts: list[Any] = [(title, *f) for title in articles for f in sorted(predicted.get(title, ()))]
    if odd := [title for title, h, t, _ in facts if max(h, t) >= len(articles[title].entities)]:
        warn(f"names an entity that {odd[0]!r} lacks ({len(odd):,} in all). Count from 0.", path)
    if unknown := [relation for *_, relation in facts if relation not in relations]:
        warn(
            f"the gold file never uses the relation {unknown[0]!r} ({len(unknown):,} in all).", path
        )


def _facts(settings: ScoreSettings) -> Figures:
    articles = {a.id: a for a in with_one_spelling(checked_articles(settings.gold))}
    predicted = read_predicted_facts(settings.predictions)
    known = {relation for article in articles.values() for relation in labels_of(article)}
    changes = spellings((r for facts in predicted.values() for *_, r in facts), known)
    for title, facts in predicted.items():
        predicted[title] = {(h, t, changes.get(r, r)) for h, t, r in facts}
    _report_odd_facts(articles, predicted, settings.predictions)
    if strangers := [title for title in predicted if title not in articles]:
        number = counted(len(strangers), "title")
        problem = (
            f"has {number} that the gold file lacks, such as {strangers[0]!r}, scored as wrong."
        )
        warn(problem, settings.predictions)
    gold = {(title, fact) for title, article in articles.items() for fact in article.label or ()}
    found = {(title, fact) for title, facts in predicted.items() for fact in facts}
    if settings.train_file is None:
        say("For ign_f1 too, name the training documents with --train-file.")
        return docred.score(gold, found)
    train = with_one_spelling(checked_articles(settings.train_file), known)
    seen = {named for article in train for f in article.label or () for named in article.named(f)}
    return docred.score(gold, found, lambda f: not seen.isdisjoint(articles[f[0]].named(f[1])))


def _verdicts(settings: ScoreSettings) -> Figures:
    claims = with_one_spelling(checked_claims(settings.gold))
    verdicts = read_verdicts(settings.predictions, ids := [claim.id for claim in claims])
    gold = [(str(claim.label), claim.groups) for claim in claims]
    wanted = [label for label, _ in gold]
    given = spelled_like([label for label, _ in verdicts], set(wanted))
    _report_strangers(wanted, given, ids, settings.predictions)
    figures = fever.score(gold, [(label, v[1]) for label, v in zip(given, verdicts, strict=True)])
    if "fever_score" not in figures:
        warn("does not say which evidence is gold, so there is no fever_score.", settings.gold)
    return figures


def _entities(settings: ScoreSettings) -> Figures:
    gold = with_one_spelling(checked_sentences(settings.gold))
    types = {kind for sentence in gold for kind in labels_of(sentence)}
    predicted = with_one_spelling(checked_sentences(settings.predictions), types)
    if len(gold) != len(predicted):
        sizes = f"has {counted(len(predicted), 'sentence')}, and the gold file {len(gold):,}"
        raise InputError(f"{sizes}. They are compared in order.", settings.predictions)
    found, respelled = [], []
    for key, other in zip(gold, predicted, strict=True):
        spans = other.label or ()
        if other.text != key.text:
            if len(other.words) != len(key.words):
                raise InputError(f"{other.place} has other words than {key.place}.")
            respelled.append(other.place)
            spans = tuple(key.in_characters(other.in_words(spans)))
        found.append(spans)
    if respelled:
        number = counted(len(respelled), "sentence")
        warn(f"{respelled[0]} differs from the gold text ({number}). Words match by position.")
    return entities.score([sentence.label or () for sentence in gold], found)


def _choices(settings: ScoreSettings) -> Figures:
    gold, right = checked_choices(settings.gold), 0
    predicted = read_label_list(settings.predictions, [example.id for example in gold])
    pairs = list(zip(gold, predicted, strict=True))
    are_letters = all(given in [*ascii_uppercase[: len(e.options)]] for e, given in pairs)
    for example, given in pairs:
        letters, options = ascii_uppercase[: len(example.options)], example.options
        names = [*letters, *options] if are_letters else [*options, *letters]  # an option may be C
        if given not in names:
            problem = f"id {example.id} has {given!r}, which is not an option or its letter."
            raise InputError(problem, settings.predictions)
        right += example.is_right(names.index(given) % len(options))
    return {"accuracy": 100 * right / len(gold)}
