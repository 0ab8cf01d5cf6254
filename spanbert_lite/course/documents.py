"""Feed whole documents to the learner's encoder, for coreference and for document relations."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from spanbert_lite.course.mine import my
from spanbert_lite.course.tagging import in_parts, word_batch
from spanbert_lite.display.html import Html, table
from spanbert_lite.report import InputError
from spanbert_lite.tasks.coref.data import Document
from spanbert_lite.text.words import places_of, words_of

WIDEST = 8  # words in a candidate mention
MOST_WORDS = 5000  # of a text that a learner types


def typed_words(text: str) -> tuple[list[str], list[tuple[int, int]]]:
    """The words of a text, and each one's [start, end) in characters."""
    places = list(words_of(text))
    if not places:
        raise InputError("Type some text.")
    if len(places) > MOST_WORDS:
        raise InputError(f"The text has {len(places):,} words. Use at most {MOST_WORDS:,}.")
    return [text[start:end] for start, end in places], places


def encoder_inputs(tokenizer: Any, words: Sequence[str], at_least: int) -> dict[str, Tensor]:
    """A row for each run of whole sentences. All but the last have more than `at_least` words."""
    return word_batch(tokenizer, list(in_parts(tokenizer, list(words), at_least)))


def word_states(encoder: Any, inputs: dict[str, Tensor]) -> Tensor:
    """(W, H): the hidden state of each word's first token, through all the rows."""
    states, firsts = encoder(inputs["ids"], inputs["mask"]), inputs["firsts"]
    return states[torch.arange(len(states))[:, None], firsts][firsts > 0]


def candidate_spans(words: int) -> Tensor:
    """(N, 2): every inclusive (s, e) of up to `WIDEST` words."""
    spans = [(s, e) for s in range(words) for e in range(s, min(s + WIDEST, words))]
    return torch.tensor(spans)


def coreference_batches(tokenizer: Any, document: Document, size: int) -> list[dict[str, Any]]:
    """The document in parts of about `size` words. Spans count words from the start of a part.

    `is_mention` (N,) marks the gold ones among the `candidates`. `mentions` (K, 2) has the gold
    mentions in order, and `antecedents[i]` lists the earlier ones in the cluster of mention i.
    """
    cluster_of = {span: k for k, cluster in enumerate(document.clusters or ()) for span in cluster}
    count, batches = max(1, round(len(document.words) / size)), []
    for part in range(count):
        start, stop = (len(document.words) * k // count for k in (part, part + 1))
        own = {
            (s - start, e - start): k for (s, e), k in cluster_of.items() if start <= s <= e < stop
        }
        mentions, candidates = sorted(own), candidate_spans(stop - start)
        clusters = [own[span] for span in mentions]
        batch = {
            "inputs": encoder_inputs(tokenizer, document.words[start:stop], at_least=80),
            "candidates": candidates,
            "is_mention": torch.tensor([(s, e) in own for s, e in candidates.tolist()]),
            "mentions": torch.tensor(mentions),
            "antecedents": [
                [j for j in range(i) if clusters[j] == k] for i, k in enumerate(clusters)
            ],
        }
        if mentions:
            batches.append(batch)
    return batches


def entity_batch(
    tokenizer: Any, text: str, entities: Sequence[Sequence[tuple[int, int]]]
) -> dict[str, Any]:
    """From each entity's mentions in characters to `inputs`, and its `mentions` in words."""
    words, places = typed_words(text)
    in_words = [[my.covering_tokens(places, *span) for span in own] for own in entities]
    # A mention of invisible characters covers no word. The first word stands in for it.
    mentions = [[span or (0, 0) for span in own] for own in in_words]
    return {"inputs": encoder_inputs(tokenizer, words, at_least=300), "mentions": mentions}


def named_entities(text: str, listed: str) -> tuple[list[str], list[list[tuple[int, int]]]]:
    """From "Anna Berg/Berg, Oslo" to each entity's first name, and its places in the text."""
    entities = [[name.strip() for name in entity.split("/")] for entity in listed.split(",")]
    if not 2 <= len(entities) <= 50 or not all(map(all, entities)):
        raise InputError("List from 2 to 50 entities, with commas between them.")
    spans = [[span for name in names for span in places_of(text, name)] for names in entities]
    for names, own in zip(entities, spans, strict=True):
        if not own:
            raise InputError(f"The passage does not contain {names[0]!r}.")
    return [names[0] for names in entities], spans


def show_facts(
    names: Sequence[str], facts: Mapping[tuple[int, int, str], float], threshold: float
) -> Html:
    """The ten most likely facts, each with its probability."""
    rows = [["head", "relation", "tail", "probability", "above the threshold"]]
    for (h, t, relation), p in sorted(facts.items(), key=lambda item: -item[1])[:10]:
        rows.append([names[h], relation, names[t], f"{p:.0%}", "yes" if p > threshold else "no"])
    note = f"The best {len(rows) - 1} of the {len(facts)} facts that the model finds possible."
    return Html(table(rows, note if facts else "The model finds no fact at all likely."))
