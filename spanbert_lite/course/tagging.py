"""Feed the learner's tagger: sentences to batches, and its tags to marked text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from spanbert_lite.course.mine import my
from spanbert_lite.display.html import Html, labelled_spans
from spanbert_lite.report import InputError
from spanbert_lite.tasks.ner.data import NerExample, known_entities
from spanbert_lite.tasks.ner.task import without_overlaps
from spanbert_lite.text.words import words_of

Entity = tuple[int, int, str]  # the first word, the last word, and a type
LONGEST = 510  # tokens
Decoder = Callable[[Tensor], Sequence[int]]  # from one sentence's logits (W, K) to its W tags


def words_and_entities(sentence: NerExample) -> tuple[list[str], list[Entity]]:
    words = [sentence.text[start:end] for start, end in sentence.words]
    return words, [(s, stop - 1, kind) for s, stop, kind in sentence.in_words(sentence.label or ())]


def tag_names(sentences: Sequence[NerExample]) -> list[str]:
    """O, then a B and an I for each type."""
    kinds = sorted({kind for sentence in sentences for *_, kind in sentence.label or ()})
    return ["O", *(f"{prefix}-{kind}" for kind in kinds for prefix in "BI")]


def _token_ids(tokenizer: Any, words: list[str]) -> list[list[int]]:
    """Each word's tokens. A word of invisible characters has none, so it gets [UNK]."""
    ids = tokenizer(words, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    return [own or [tokenizer.unk_token_id] for own in ids]


def word_batch(tokenizer: Any, sentences: Sequence[list[str]]) -> dict[str, Tensor]:
    rows: dict[str, list[Tensor]] = {"ids": [], "mask": [], "firsts": []}
    for words in sentences:
        tokens = _token_ids(tokenizer, words)
        ids = [tokenizer.cls_token_id, *(t for own in tokens for t in own), tokenizer.sep_token_id]
        word_ids = [None, *(k for k, own in enumerate(tokens) for _ in own), None]
        rows["ids"].append(torch.tensor(ids))
        rows["mask"].append(torch.ones(len(ids), dtype=torch.bool))
        rows["firsts"].append(torch.tensor([int(t) for t in my.first_tokens(word_ids)]))
    return {name: pad_sequence(own, batch_first=True) for name, own in rows.items()}


def sentence_batches(
    tokenizer: Any, sentences: Sequence[NerExample], tags: list[str], batch_size: int
) -> list[dict[str, Any]]:
    """Batches of similar length, with `ids` and `mask` (B, T), and `firsts` and `tags` (B, W).

    `tags` is -100 at padding. `entities` has a list for each sentence.
    """
    examples = sorted(map(words_and_entities, sentences), key=lambda example: len(example[0]))
    batches = []
    for k in range(0, len(examples), batch_size):
        words, entities = zip(*examples[k : k + batch_size], strict=True)
        names = map(my.spans_to_tags, entities, map(len, words))
        gold = [torch.tensor([tags.index(n) if n in tags else 0 for n in own]) for own in names]
        labels = {"tags": pad_sequence(gold, True, -100), "entities": list(entities)}
        batches.append(word_batch(tokenizer, words) | labels)
    return batches


def _best_tags(logits: Tensor) -> list[int]:
    return logits.argmax(1).tolist()


@torch.no_grad()
def predicted_tags(
    tagger: Any, batches: Sequence[dict[str, Any]], tags: list[str], decode: Decoder = _best_tags
) -> list[list[str]]:
    """For each sentence of the batches, its words' tags. By default each word takes its best."""
    found = []
    for batch in batches:
        logits = tagger(batch["ids"], batch["mask"], batch["firsts"])  # (B, W, K)
        for own, words in zip(logits, (batch["firsts"] > 0).sum(1).tolist(), strict=True):
            found.append([tags[int(tag)] for tag in decode(own[:words])])
    return found


def f1_of_tags(predicted: Sequence[list[str]], batches: Sequence[dict[str, Any]]) -> float:
    gold = [entities for batch in batches for entities in batch["entities"]]
    return 100 * my.entity_f1(gold, [my.tags_to_spans(own) for own in predicted])


def dictionary_entities(train: Sequence[NerExample], test: Sequence[NerExample]) -> list[list[Any]]:
    """The baseline: mark each name that was an entity in training. In characters."""
    matches = known_entities(train, test)
    return [without_overlaps(sorted(own, key=lambda m: m[0] - m[1])) for own in matches]


def in_parts(tokenizer: Any, words: list[str], at_least: int = 8) -> Iterator[list[str]]:
    """The words in runs of whole sentences, each of which fits in one input."""
    part, size = list[str](), 0
    for word, tokens in zip(words, _token_ids(tokenizer, words), strict=True):
        if part and (size + len(tokens) > LONGEST or (part[-1] == "." and len(part) > at_least)):
            yield part
            part, size = [], 0
        part.append(word)
        size += len(tokens)
    yield part


def show_entities(
    tagger: Any, tokenizer: Any, text: str, tags: list[str], decode: Decoder = _best_tags
) -> Html:
    """A text of any length, with the entities that the tagger finds in it."""
    places = words_of(text)
    if not places:
        raise InputError("Type some text.")
    words = [text[start:end] for start, end in places]
    batches = [word_batch(tokenizer, [part]) for part in in_parts(tokenizer, words)]
    found = [tag for own in predicted_tags(tagger, batches, tags, decode) for tag in own]
    spans = [(places[s][0], places[e][1], kind) for s, e, kind in my.tags_to_spans(found)]
    return Html(labelled_spans(text, spans))
