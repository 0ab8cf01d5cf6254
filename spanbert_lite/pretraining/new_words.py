"""`--new-words`: give the corpus's most frequent split words a token of their own.

BERT's vocabulary splits "hypotension" into four subwords. A large model can put them together
again, but a small one has too few layers for that, and learns much more from one embedding.
"""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers.models import WordPiece
from torch import Tensor, nn
from transformers import PreTrainedTokenizerBase

from spanbert_lite.pretraining.model import SpanBertForPreTraining
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.report import InputError, counted, say
from spanbert_lite.text.corpus import load_corpus

MOST_WORDS = 3000
WIDEST_MODEL = 256  # the gain was measured on small models only
FEWEST_OCCURRENCES = 5  # a word must occur this often, both in the text and during the run
LEAST_SAVING = 0.05  # of the tokens. Below this, the vocabulary suits the text already
SAMPLE_PARTS, PART_TOKENS = 100, 100_000  # words are counted in at most this much of a corpus

Word = tuple[int, ...]  # the ids of its subwords


def add_frequent_words(
    model: SpanBertForPreTraining,
    tokenizer: PreTrainedTokenizerBase,
    files: list[Path],
    settings: PretrainSettings,
) -> bool:
    """Extend the model and its tokenizer, if the settings allow it. Return whether they changed."""
    if not can_have_new_words(model, tokenizer, settings):
        return False
    corpus = load_corpus(files, tokenizer, settings.text_field)
    words = choose_words(corpus.ids, tokenizer, settings)
    if words:
        add_words(model, tokenizer, words)
    return bool(words)


def can_have_new_words(
    model: SpanBertForPreTraining, tokenizer: PreTrainedTokenizerBase, settings: PretrainSettings
) -> bool:
    is_wordpiece = isinstance(tokenizer.backend_tokenizer.model, WordPiece)
    if settings.new_words is None:
        return is_wordpiece and model.config.hidden_size <= WIDEST_MODEL
    if settings.new_words and not is_wordpiece:
        raise InputError("--new-words needs a WordPiece vocabulary, like BERT's. Leave it out.")
    return settings.new_words > 0


def choose_words(
    ids: np.ndarray, tokenizer: PreTrainedTokenizerBase, settings: PretrainSettings
) -> dict[str, Word]:
    """The words to add, most frequent first. `ids` (tokens,) is the whole corpus."""
    prefix = tokenizer.backend_tokenizer.model.continuing_subword_prefix
    spelling = {index: token for token, index in tokenizer.get_vocab().items()}
    continues = np.zeros(max(spelling) + 1, bool)  # (V,)
    continues[[index for index, token in spelling.items() if token.startswith(prefix)]] = True

    stride = max(PART_TOKENS, math.ceil(len(ids) / SAMPLE_PARTS))
    parts = [ids[start : start + PART_TOKENS] for start in range(0, len(ids), stride)]
    counts = Counter(word for part in parts for word in _split_words(part, continues))
    tokens = sum(map(len, parts))
    passes = min(1, _tokens_in_run(settings, len(ids)) / tokens)

    words: dict[str, Word] = {}
    for word, count in counts.most_common():
        if count * passes < FEWEST_OCCURRENCES or len(words) == (settings.new_words or MOST_WORDS):
            break
        text = "".join(spelling[index].removeprefix(prefix) for index in word)
        if not any(character.isdigit() for character in text):
            words[text] = word
    saving = sum(counts[word] * (len(word) - 1) for word in words.values()) / tokens
    if settings.new_words is None and saving < LEAST_SAVING:
        return {}
    examples = f", such as {', '.join(list(words)[:3])}" if words else ""
    say(
        f"Added {counted(len(words), 'word')} to the vocabulary{examples}. "
        f"The text now has {saving:.0%} fewer tokens."
    )
    return words


def _split_words(ids: np.ndarray, continues: np.ndarray) -> list[Word]:
    """Each whole word of two subwords or more."""
    starts = np.flatnonzero(~continues[ids])
    bounds = np.stack([starts[:-1], starts[1:]], axis=1)[np.diff(starts) > 1]  # (words, 2)
    return [tuple(ids[start:end].tolist()) for start, end in bounds.tolist()]


def _tokens_in_run(settings: PretrainSettings, corpus_tokens: int) -> float:
    """An upper bound on the tokens that the run reads. It is infinite for a budget in minutes."""
    return min(
        (settings.epochs or math.inf) * corpus_tokens,
        (settings.max_steps or math.inf) * settings.batch_size * settings.max_seq_length,
        settings.max_tokens or math.inf,
    )


@torch.no_grad()
def add_words(
    model: SpanBertForPreTraining, tokenizer: PreTrainedTokenizerBase, words: dict[str, Word]
) -> None:
    """Extend both in place. Every old token keeps its id.

    The words go into WordPiece's own vocabulary. `tokenizer.add_tokens` would also match them in
    the middle of other words.
    """
    vocabulary, old = tokenizer.get_vocab(), tokenizer.backend_tokenizer.model
    first = max(vocabulary.values()) + 1
    tokenizer.backend_tokenizer.model = WordPiece(
        vocabulary | {text: first + k for k, text in enumerate(words)},
        unk_token=old.unk_token,
        continuing_subword_prefix=old.continuing_subword_prefix,
        max_input_chars_per_word=old.max_input_chars_per_word,
    )
    subwords = [list(word) for word in words.values()]
    rows = torch.stack([_merged(model.embeddings[ids]) for ids in subwords])  # (words, E)
    model.encoder.resize_token_embeddings(first + len(words), mean_resizing=False)
    model.embeddings[first:] = rows
    heads: list[Any] = [model.mlm, model.sbo] if model.sbo else [model.mlm]
    for head in heads:  # a word is no likelier than its subwords
        biases = torch.stack([head.bias[ids].min() for ids in subwords])
        head.bias = nn.Parameter(torch.cat([head.bias[:first], biases]))


def _merged(embeddings: Tensor) -> Tensor:  # (subwords, E) -> (E,)
    """The subwords' mean direction, scaled to their mean norm. A plain mean would be too short."""
    return nn.functional.normalize(embeddings.mean(0), dim=0) * embeddings.norm(dim=1).mean()
