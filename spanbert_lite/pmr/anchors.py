"""Wiki Anchor Extraction: an entity's definition is the query, and a link to it the answer."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.formats.files import list_files
from spanbert_lite.formats.wikitext import CUT_SHORT
from spanbert_lite.pmr.index import load_index
from spanbert_lite.pmr.queries import (
    NUMBER,
    Context,
    Mentions,
    Rarity,
    anonymise,
    hinted_query,
    name_of,
    number_query,
)
from spanbert_lite.pretraining.settings import AnchorSettings
from spanbert_lite.report import InputError, counted, say, warn
from spanbert_lite.text.sentences import split_sentences
from spanbert_lite.text.words import find_phrase

DEV_SHARE, MOST_DEV_ENTITIES = 0.05, 1000
TRIES = 20  # links drawn for each negative, and for each closest positive
SAMPLE = 50_000  # sentences that tell how rare a word is
NUMBERS = 0.25  # with hints, the most sentences that are asked for a number, for each positive
ENOUGH_FOR_DEFINITIONS = 1_000_000  # links. --queries auto gives hints to a corpus with fewer
Span = tuple[int, int]
_ENTITIES = """
SELECT target, COALESCE(text, ''), COUNT(*) FROM links LEFT JOIN definitions ON target = title
WHERE article IS NOT (SELECT id FROM articles WHERE articles.title = target)
AND (? OR title IS NOT NULL) GROUP BY target ORDER BY target
"""
_OWN = "(SELECT id FROM articles WHERE title = ?1)"
_OWN_SENTENCES = f"SELECT text FROM sentences WHERE article = {_OWN} ORDER BY id"
_LINKS_TO = f"SELECT rowid FROM links WHERE target = ?1 AND article IS NOT {_OWN}"
_RELATED = f"SELECT article FROM links WHERE target = ?1 UNION SELECT {_OWN}"


@dataclass(frozen=True)
class Example:
    entity: str
    query: str
    context: str
    answers: tuple[Span, ...]  # [start, end) in characters. A negative has none
    centre: Span  # the link that the context lies around
    is_dev: bool

    def as_question(self, key: str) -> dict[str, Any]:
        """In the layout of SQuAD on the Hugging Face hub."""
        texts, starts = [self.context[a:b] for a, b in self.answers], [a for a, _ in self.answers]
        row = {"id": key, "title": self.entity, "split": "dev" if self.is_dev else "train"}
        row |= {"question": self.query, "context": self.context}
        return {**row, "answers": {"text": texts, "answer_start": starts}}


class Anchors:
    """Iterate for the examples, which are the same each time. `summary` is whole after a pass."""

    def __init__(self, corpus: Sequence[str | Path], settings: AnchorSettings):
        self.options = {
            field.name: getattr(settings, field.name) for field in fields(AnchorSettings)
        }
        del self.options["definitions"]  # the index stands for the files
        self.options["negatives"] = float(settings.negatives)
        files, definitions = list_files(corpus), list_files(settings.definitions)
        self.path, self._indexed = load_index(files, definitions, settings.min_page_length)
        self.summary: dict[str, Any] = {}
        if self.options["queries"] == "auto":
            is_large = self._indexed["links"] >= ENOUGH_FOR_DEFINITIONS
            self.options["queries"] = "definition" if is_large else "hinted"
        for path, faults in zip([*definitions, *files], self._indexed.pop("faults"), strict=True):
            for fault, (line, count) in faults.items():
                skipped = f"skipped {counted(count, 'page')} of broken markup, the first here."
                cut = "is cut short here. The whole pages before this line are used."
                warn(cut if fault == CUT_SHORT else skipped, path, line)

    def __iter__(self) -> Iterator[Example]:
        uri = f"{self.path.resolve().as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            self._ask, least = database.execute, self.options["min_anchors"]
            hinted = self.options["queries"] == "hinted"  # a hint needs no definition
            counts = np.fromiter((count for *_, count in self._ask(_ENTITIES, [hinted])), int)
            entities = int(np.sum(counts >= least))
            held = min(MOST_DEV_ENTITIES, max(1, round(DEV_SHARE * entities)))
            dev = set(np.random.default_rng(0).permutation(entities)[:held].tolist())
            dropped = Counter(self._indexed["dropped"])
            unusable = "link to its own page" + ("" if hinted else ", or to none with a definition")
            dropped[unusable] = self._indexed["links"] - int(counts.sum())
            dropped["link to an entity below --min-anchors"] = int(counts[counts < least].sum())
            made: Counter[str] = Counter()
            rarity, owed = self._rarity() if self.options["queries"] == "closest" else None, 0.0
            usable = (row for row in self._ask(_ENTITIES, [hinted]) if row[2] >= least)
            for number, (title, text, count) in enumerate(usable):
                rng = np.random.default_rng([1, number])
                positives, query_for = self._positives(title, text, rng, rarity)
                wanted = round(owed := owed + self.options["negatives"] * len(positives))
                negatives, owed = self._negatives(title, rng, wanted), owed - wanted
                dropped["link beyond --anchors-per-entity"] += count - len(positives)
                dropped["negative that could not be found"] += wanted - len(negatives)
                made.update(positives=len(positives), negatives=len(negatives))
                for k, c in enumerate([*positives, *negatives]):
                    places = {c.span, *find_phrase(c.text, c.anchor)}
                    answers = tuple(sorted(places)) if k < len(positives) else ()
                    yield Example(title, query_for(c), c.text, answers, c.span, number in dev)
            for example in self._numbers(round(NUMBERS * made["positives"]) if hinted else 0):
                made.update(numbers=1)
                yield example
        found = {"entities": entities, "dev_entities": len(dev), "positives": 0, "negatives": 0}
        made_with = {"queries": self.options["queries"]}
        self.summary = self._indexed | found | made | made_with | {"dropped": dict(+dropped)}

    def _numbers(self, wanted: int) -> Iterator[Example]:
        """For training only, so that the dev scores are always about links."""
        last, rng = self._last_sentence(), np.random.default_rng(2)
        for sentence in rng.choice(last, min(last, TRIES * wanted), replace=False).tolist():
            query = "SELECT article, text FROM sentences WHERE id = ?"
            article, text = self._ask(query, (sentence + 1,)).fetchone()
            if wanted and (matches := list(NUMBER.finditer(text))):
                match, wanted = matches[rng.integers(len(matches))], wanted - 1
                c = self._context(article, sentence + 1, *match.span())
                question = number_query(c, bool(match["date"]), rng)
                yield Example(c.anchor, question, c.text, (c.span,), c.span, is_dev=False)

    def _last_sentence(self) -> int:
        return self._ask("SELECT MAX(id) FROM sentences").fetchone()[0] or 0

    def _rarity(self) -> Rarity:
        last = self._last_sentence()
        rows = self._ask("SELECT text FROM sentences WHERE id % ? = 0", (last // SAMPLE + 1,))
        return Rarity([text for (text,) in rows])

    def _positives(
        self, title: str, definition: str, rng: np.random.Generator, rarity: Rarity | None
    ) -> tuple[list[Context], Callable[[Context], str]]:
        """Around links to the entity, and a function that gives any context its query."""
        links = rng.permutation([link for (link,) in self._ask(_LINKS_TO, (title,))]).tolist()
        most = self.options["anchors_per_entity"]
        if self.options["queries"] == "hinted":
            positives = [self._around(link) for link in links[:most]]
            queries = {c: hinted_query(definition, title, c, rng) for c in positives}
            # A negative is asked one of the positives' queries.
            return positives, lambda c: queries.get(c) or str(rng.choice([*queries.values()]))
        if not rarity:
            query = anonymise(definition, title)
            return [self._around(link) for link in links[:most]], lambda _: query
        drawn = [self._around(link) for link in links[: most * TRIES]]
        own = [text for (text,) in self._ask(_OWN_SENTENCES, (title,))]
        mentions = Mentions(title, own or list(split_sentences(definition)), drawn, rarity)
        return sorted(drawn, key=lambda c: -mentions.closest(c)[0])[:most], mentions.query

    def _negatives(self, title: str, rng: np.random.Generator, wanted: int) -> list[Context]:
        """Around other links, in pages that have none to the entity."""
        related, negatives = {article for (article,) in self._ask(_RELATED, (title,))}, []
        for link in dict.fromkeys(rng.integers(self._indexed["links"], size=TRIES * wanted)):
            c = self._around(int(link) + 1)
            if c.article not in related and not find_phrase(c.text.lower(), name_of(title).lower()):
                negatives.append(c)
            if len(negatives) == wanted:
                break
        return negatives

    def _around(self, link: int) -> Context:
        query = "SELECT article, sentence, start, stop FROM links WHERE rowid = ?"
        return self._context(*self._ask(query, (link,)).fetchone())

    def _context(self, article: int, sentence: int, start: int, end: int) -> Context:
        """A span's sentence, with those on each side."""
        reach = self.options["context_sentences"]
        near = self._ask(
            "SELECT id, text FROM sentences WHERE id BETWEEN ? AND ? AND article = ? ORDER BY id",
            (sentence - reach, sentence + reach, article),
        ).fetchall()
        shift = sum(len(text) + 1 for number, text in near if number < sentence)
        own = shift, shift + len(dict(near)[sentence])
        return Context(article, " ".join(t for _, t in near), (start + shift, end + shift), own)


def report(summary: dict[str, Any]) -> None:
    """Say what was kept and dropped, and refuse a corpus that has too little."""
    say(
        f"Links: {summary['links']:,} in {counted(summary['articles'], 'article')}. They give "
        f"{summary['positives']:,} positives and {summary['negatives']:,} negatives for "
        f"{summary['entities']:,} entities, {summary['dev_entities']:,} of them held out."
    )
    if summary.get("queries") == "hinted":
        say(
            "The queries are hinted: they have shuffled words from around each link. "
            f"{summary.get('numbers', 0):,} more positives ask for a date or a number."
        )
    for why, count in summary["dropped"].items():
        say(f"  dropped {count:>9,}  {why}")
    if summary["entities"] < 2:
        raise InputError(
            "Fewer than two entities have enough usable links. Add pages, or their targets' "
            "pages as --definitions, or lower --min-anchors."
            if summary["links"]
            else "The corpus has no links. Give a MediaWiki XML dump, or run WikiExtractor with "
            "--links."
        )
