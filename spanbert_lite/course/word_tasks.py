"""Inputs and outputs for the learner's models that work on whole words.

The tagger (lessons 11 to 13), the coreference model (lesson 22) and the model of a document's
relations (lesson 25) all represent a word by the hidden state of its first token. W is the
number of words. A span (s, e) counts words, and e is inclusive.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from spanbert_lite.course.mine import my
from spanbert_lite.course.reading import CharacterSpan, grouped_by_length, padded
from spanbert_lite.display.html import Html, labelled_spans, table
from spanbert_lite.report import InputError
from spanbert_lite.tasks.coref.data import Document
from spanbert_lite.tasks.ner.data import NerExample, known_entities
from spanbert_lite.tasks.ner.task import without_overlaps
from spanbert_lite.text.words import find_phrase, words_of

Decoder = Callable[[Tensor], Sequence[int]]  # from one sentence's logits (W, K) to its W tags
MAX_INPUT_TOKENS = 510  # BERT has 512 positions, and [CLS] and [SEP] take two
MAX_MENTION_WORDS = 8
MAX_TYPED_WORDS = 5000


def _split_into_words(text: str) -> tuple[list[str], list[CharacterSpan]]:
    places = list(words_of(text))
    if not places:
        raise InputError("Type some text.")
    return [text[start:end] for start, end in places], places


def typed_words(text: str) -> tuple[list[str], list[CharacterSpan]]:
    """Return the words of a text that a learner typed, and the offsets of each word."""
    words, places = _split_into_words(text)
    if len(words) > MAX_TYPED_WORDS:
        raise InputError(f"The text has {len(words):,} words. Use at most {MAX_TYPED_WORDS:,}.")
    return words, places


def _token_ids(tokenizer: Any, words: list[str]) -> list[list[int]]:
    """Tokenize each word. A word of invisible characters has no tokens, so it gets [UNK]."""
    ids = tokenizer(words, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    return [tokens or [tokenizer.unk_token_id] for tokens in ids]


def _word_batch(tokenizer: Any, sentences: Sequence[list[str]]) -> dict[str, Tensor]:
    """Return `ids` and `mask` (B, T), and in `firsts` (B, W) the first token of each word."""
    rows, firsts = [], []
    for words in sentences:
        by_word = _token_ids(tokenizer, words)
        ids = [token for tokens in by_word for token in tokens]
        word_ids = [k for k, tokens in enumerate(by_word) for _ in tokens]
        rows.append([tokenizer.cls_token_id, *ids, tokenizer.sep_token_id])
        firsts.append([int(t) for t in my.first_tokens([None, *word_ids, None])])
    mask = padded([[True] * len(row) for row in rows])
    return {"ids": padded(rows), "mask": mask, "firsts": padded(firsts)}


def _parts(tokenizer: Any, words: list[str], at_least: int = 8) -> Iterator[list[str]]:
    """Cut the words into parts that fit in one input, and at a full stop after `at_least` words."""
    part, size = list[str](), 0
    for word, tokens in zip(words, _token_ids(tokenizer, words), strict=True):
        is_sentence_end = len(part) > at_least and part[-1] == "."
        if is_sentence_end or (part and size + len(tokens) > MAX_INPUT_TOKENS):
            yield part
            part, size = [], 0
        part.append(word)
        size += len(tokens)
    yield part


def encoder_inputs(tokenizer: Any, words: Sequence[str], at_least: int) -> dict[str, Tensor]:
    """Make one row of the batch from each run of whole sentences with over `at_least` words."""
    return _word_batch(tokenizer, list(_parts(tokenizer, list(words), at_least)))


def word_states(encoder: Any, inputs: dict[str, Tensor]) -> Tensor:
    """Return the hidden state of each word's first token, through all rows, as (W, H)."""
    states, firsts = encoder(inputs["ids"], inputs["mask"]), inputs["firsts"]
    return states[torch.arange(len(states))[:, None], firsts][firsts > 0]


# Named entities


def _words_and_entities(sentence: NerExample) -> tuple[list[str], list[tuple[int, int, str]]]:
    words = [sentence.text[start:end] for start, end in sentence.words]
    return words, [(s, stop - 1, kind) for s, stop, kind in sentence.in_words(sentence.label or ())]


def tag_names(sentences: Sequence[NerExample]) -> list[str]:
    """Return O, and then a B tag and an I tag for each entity type."""
    kinds = sorted({kind for sentence in sentences for *_, kind in sentence.label or ()})
    return ["O", *(f"{prefix}-{kind}" for kind in kinds for prefix in "BI")]


def sentence_batches(
    tokenizer: Any, sentences: Sequence[NerExample], tags: list[str], batch_size: int
) -> list[dict[str, Any]]:
    """Return batches with `ids` and `mask` (B, T), and `firsts` and `tags` (B, W).

    `tags` is -100 at padding. `entities` has a list of (s, e, type) for each sentence.
    """
    examples, batches = [_words_and_entities(sentence) for sentence in sentences], []
    for group in grouped_by_length(examples, batch_size, lambda example: len(example[0])):
        words, entities = zip(*group, strict=True)
        names = map(my.spans_to_tags, entities, map(len, words))
        gold = [[tags.index(name) if name in tags else 0 for name in row] for row in names]
        labels = {"tags": padded(gold, -100), "entities": list(entities)}
        batches.append(_word_batch(tokenizer, words) | labels)
    return batches


def _best_tags(logits: Tensor) -> list[int]:
    return logits.argmax(1).tolist()


@torch.no_grad()
def predicted_tags(
    tagger: Any, batches: Sequence[dict[str, Any]], tags: list[str], decode: Decoder = _best_tags
) -> list[list[str]]:
    """Return the tags of each sentence. By default, each word takes its highest-scoring tag."""
    found = []
    for batch in batches:
        logits = tagger(batch["ids"], batch["mask"], batch["firsts"])  # (B, W, K)
        for row, length in zip(logits, (batch["firsts"] > 0).sum(1).tolist(), strict=True):
            found.append([tags[int(tag)] for tag in decode(row[:length])])
    return found


def f1_of_tags(predicted: Sequence[list[str]], batches: Sequence[dict[str, Any]]) -> float:
    gold = [entities for batch in batches for entities in batch["entities"]]
    return 100 * my.entity_f1(gold, [my.tags_to_spans(row) for row in predicted])


def dictionary_entities(train: Sequence[NerExample], test: Sequence[NerExample]) -> list[list[Any]]:
    """Mark each name that was an entity in training, as [start, end) in characters and a type."""
    return [  # of two names that overlap, the longer one is kept
        without_overlaps(sorted(matches, key=lambda match: match[1] - match[0], reverse=True))
        for matches in known_entities(train, test)
    ]


def show_entities(
    tagger: Any, tokenizer: Any, text: str, tags: list[str], decode: Decoder = _best_tags
) -> Html:
    """Display a text of any length, with the entities that the tagger finds in it."""
    words, places = _split_into_words(text)
    batches = [_word_batch(tokenizer, [part]) for part in _parts(tokenizer, words)]
    found = [tag for row in predicted_tags(tagger, batches, tags, decode) for tag in row]
    spans = [(places[s][0], places[e][1], kind) for s, e, kind in my.tags_to_spans(found)]
    return Html(labelled_spans(text, spans))


# Coreference


def candidate_spans(words: int) -> Tensor:
    """Return every span (s, e) of up to `MAX_MENTION_WORDS` words, as (N, 2)."""
    spans = [(s, e) for s in range(words) for e in range(s, min(s + MAX_MENTION_WORDS, words))]
    return torch.tensor(spans)


def coreference_batches(tokenizer: Any, document: Document, size: int) -> list[dict[str, Any]]:
    """Cut a document into parts of about `size` words. Spans count from the start of a part.

    `is_mention` (N,) marks the gold mentions among the `candidates`. `mentions` (K, 2) has the gold
    mentions in order, and `antecedents[i]` lists the earlier ones in the cluster of mention i.
    """
    cluster_of = {span: k for k, cluster in enumerate(document.clusters or ()) for span in cluster}
    count, batches = max(1, round(len(document.words) / size)), []
    for part in range(count):
        start, stop = (len(document.words) * k // count for k in (part, part + 1))
        gold = {
            (s - start, e - start): k for (s, e), k in cluster_of.items() if start <= s <= e < stop
        }
        mentions, candidates = sorted(gold), candidate_spans(stop - start)
        clusters = [gold[span] for span in mentions]
        batch = {
            "inputs": encoder_inputs(tokenizer, document.words[start:stop], at_least=80),
            "candidates": candidates,
            "is_mention": torch.tensor([(s, e) in gold for s, e in candidates.tolist()]),
            "mentions": torch.tensor(mentions),
            "antecedents": [
                [j for j in range(i) if clusters[j] == k] for i, k in enumerate(clusters)
            ],
        }
        if mentions:
            batches.append(batch)
    return batches


# Relations between the entities of a document


def entity_batch(
    tokenizer: Any, text: str, entities: Sequence[Sequence[CharacterSpan]]
) -> dict[str, Any]:
    """Return the encoder's `inputs`, and each entity's `mentions` as spans of words."""
    words, places = typed_words(text)
    in_words = [[my.covering_tokens(places, *span) for span in spans] for spans in entities]
    # A mention of invisible characters covers no word. The first word is used instead.
    mentions = [[span or (0, 0) for span in spans] for spans in in_words]
    return {"inputs": encoder_inputs(tokenizer, words, at_least=300), "mentions": mentions}


def named_entities(text: str, listed: str) -> tuple[list[str], list[list[CharacterSpan]]]:
    """Parse a list such as "Anna Berg/Berg, Oslo". Return each entity's name and its mentions."""
    entities = [[name.strip() for name in entity.split("/")] for entity in listed.split(",")]
    if not 2 <= len(entities) <= 50 or not all(map(all, entities)):
        raise InputError("List from 2 to 50 entities, with commas between them.")
    spans = [[span for name in names for span in find_phrase(text, name)] for names in entities]
    for names, mentions in zip(entities, spans, strict=True):
        if not mentions:
            raise InputError(f"The passage does not contain {names[0]!r}.")
    return [names[0] for names in entities], spans


def show_facts(
    names: Sequence[str], facts: Mapping[tuple[int, int, str], float], threshold: float
) -> Html:
    """Display the ten most likely facts, each with its probability."""
    rows = [["head", "relation", "tail", "probability", "above the threshold"]]
    for (h, t, relation), p in sorted(facts.items(), key=lambda item: -item[1])[:10]:
        rows.append([names[h], relation, names[t], f"{p:.0%}", "yes" if p > threshold else "no"])
    note = f"The best {len(rows) - 1} of the {len(facts)} facts that the model finds possible."
    return Html(table(rows, note if facts else "The model finds no fact at all likely."))
