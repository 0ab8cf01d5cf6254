"""From text to a model's inputs: load a tokenizer, tokenise, add the special tokens, and pad.

The last part of this file trains a new WordPiece vocabulary, for a model trained from scratch.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from tokenizers.trainers import WordPieceTrainer
from transformers import AutoTokenizer, BertTokenizer, PreTrainedTokenizerBase

from spanbert_lite.formats.corpus import read_corpus
from spanbert_lite.models.hub import model_folder
from spanbert_lite.report import InputError, say, warn
from spanbert_lite.storage import cached, digest, read_json, read_versioned, write_json
from spanbert_lite.text.spans import CharSpan
from spanbert_lite.text.words import after_marks


def load_tokenizer(model: str | Path) -> PreTrainedTokenizerBase:
    """Load the tokenizer of a hub model, a folder, or a cased or uncased vocab.txt.

    Unlike `AutoTokenizer`, this never lower-cases text for a vocabulary that has capitals.
    """
    path = model_folder(model, weights=False)
    tokenizer = _read(path) if path.is_file() or has_vocabulary(path) else None
    if tokenizer is None or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(
            "holds no vocabulary. Add the tokenizer's files to it, or name them with --tokenizer.",
            model,
        )
    for role in ("mask", "pad", "unk"):
        if getattr(tokenizer, f"{role}_token_id") is None:
            raise InputError(f"has no {role} token, so it is not a BERT-family model.", model)
    if _lowercases(tokenizer) and _is_cased(tokenizer):
        tokenizer = _read(path, do_lower_case=False)
        if _lowercases(tokenizer):
            raise InputError(
                "has a cased vocabulary, but its tokenizer lower-cases text. "
                "Remove that step from the normalizer in its tokenizer.json.",
                model,
            )
        if path.is_dir():
            warn("its vocabulary is cased but its files lower-case text. Keeping the case.", model)
    if tokenizer.model_max_length > 1_000_000:  # what transformers reports for "not stated"
        tokenizer.model_max_length = 512
    return tokenizer


def has_vocabulary(folder: Path) -> bool:
    return any(any(folder.glob(files)) for files in ("vocab.*", "tokenizer.json", "*.model"))


def _read(path: Path, **options: Any) -> PreTrainedTokenizerBase:
    try:
        if path.suffix == ".txt" and path.is_file():
            return BertTokenizer(vocab=str(path), **options)
        if (path / "vocab.txt").is_file() and not _names_its_tokenizer(path):
            return BertTokenizer(vocab=str(path / "vocab.txt"), **options)
        return AutoTokenizer.from_pretrained(path, trust_remote_code=False, **options)
    except Exception as error:  # tokenizers raises bare Exceptions
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"holds no tokenizer that can be loaded ({reason})", path) from None


def _names_its_tokenizer(folder: Path) -> bool:
    """Whether the files say which tokenizer to use. The SpanBERT authors' old configs do not."""
    config = folder / "config.json"
    has_type = config.is_file() and "model_type" in read_json(config)
    return has_type or (folder / "tokenizer_config.json").is_file()


def _lowercases(tokenizer: PreTrainedTokenizerBase) -> bool:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer is not None and "A" not in normalizer.normalize_str("A")


def _is_cased(tokenizer: PreTrainedTokenizerBase) -> bool:
    own = tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()
    tokens = [token for token in own if not token.startswith(("[", "<"))]
    return sum(any("A" <= c <= "Z" for c in token) for token in tokens) > len(tokens) / 100


def structural_ids(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """The ids of special tokens such as [CLS] and [MASK], except [UNK], which stands for text."""
    return sorted(set(tokenizer.all_special_ids) - {tokenizer.unk_token_id})


def warn_of_unknown(unknown: int, tokens: int) -> None:
    if unknown > 0.05 * tokens:
        warn(
            f"{unknown / tokens:.0%} of the tokens are unknown to this vocabulary, and all look "
            "alike to the model. Choose a model for the text's language."
        )


class TextTokenizer:
    """Turns text into token ids. It never pads or truncates, and reads "[SEP]" as plain text."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase):
        # A copy, because tokenizer.json may ask for truncation, and so may the last caller.
        self.backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.backend.no_truncation()
        self.backend.no_padding()
        self.backend.encode_special_tokens = True
        # A SentencePiece model can still spell a special token from text. It becomes [UNK].
        self._safe = np.arange(max(tokenizer.get_vocab().values()) + 1, dtype=np.int32)
        self._safe[structural_ids(tokenizer)] = tokenizer.unk_token_id

    def ids(self, texts: Sequence[str]) -> list[np.ndarray]:
        encodings = self.backend.encode_batch_fast(texts, add_special_tokens=False)
        return [self._safe[encoding.ids] for encoding in encodings]

    def with_offsets(self, text: str) -> tuple[np.ndarray, list[CharSpan]]:
        """Return the token ids, and the characters that each token came from."""
        encoding = self.backend.encode(text, add_special_tokens=False)
        offsets = encoding.offsets
        if offsets and not text.isascii():  # an uncased vocabulary drops a token's last accent
            limits = [start for start, _ in offsets[1:]] + [len(text)]
            offsets = [
                (start, after_marks(text, end, limit))
                for (start, end), limit in zip(offsets, limits, strict=True)
            ]
        return self._safe[encoding.ids], offsets

    def context_tokens(self, context: str) -> tuple[np.ndarray, list[CharSpan]]:
        """Like `with_offsets`, but the first word gets a space too, which RoBERTa's tokens mark."""
        ids, offsets = self.with_offsets(f" {context}" if context else "")
        return ids, [(max(start - 1, 0), max(end - 1, 0)) for start, end in offsets]


class Frame:
    """Puts a family's special tokens around one segment or two: [CLS] A [SEP] B [SEP] in BERT."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase):
        # Learn the layout by letting the tokenizer frame two one-token texts.
        pair = tokenizer(tokenizer.unk_token, tokenizer.unk_token, return_token_type_ids=True)
        ids = np.array(pair["input_ids"], dtype=np.int64)
        a, b = np.flatnonzero(ids == tokenizer.unk_token_id)
        self.before, self.between, self.after = ids[:a], ids[a + 1 : b], ids[b + 1 :]
        self.second_type = pair["token_type_ids"][b]

    def size(self, segments: int) -> int:
        return len(self.before) + len(self.after) + (segments - 1) * len(self.between)

    def aligned(self, *segments: np.ndarray) -> np.ndarray:
        """Lay out values, such as tags, like the segments' tokens, with 0 at each special token."""
        parts = [part for segment in segments for part in (0 * self.between, segment)]
        return np.concatenate([0 * self.before, *parts[1:], 0 * self.after])

    def single(self, a: np.ndarray) -> dict[str, np.ndarray]:
        return {"input_ids": np.concatenate([self.before, a, self.after])}

    def pair(self, a: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
        ids = np.concatenate([self.before, a, self.between, b, self.after])
        types = np.zeros_like(ids)
        types[len(ids) - len(b) - len(self.after) :] = self.second_type
        return {"input_ids": ids, "token_type_ids": types}


def pad_rows(rows: Sequence[Any], value: int, length: int = 0) -> np.ndarray:
    """Pad rows with `value` to the longest one, or to `length`, and stack them.

    The result is int64, unless the rows are float32. If a row is a matrix, both axes are padded.
    """
    dtype = np.float32 if getattr(rows[0], "dtype", None) == np.float32 else np.int64
    shapes = [row.shape if isinstance(row, np.ndarray) else (len(row),) for row in rows]
    *outer, last = map(max, zip(*shapes, strict=True))
    padded = np.full((len(rows), *outer, max(length, last)), value, dtype)
    for b, row in enumerate(rows):
        padded[b][tuple(map(slice, shapes[b]))] = row
    return padded


def pad_inputs(
    rows: Sequence[Mapping[str, np.ndarray]],
    pad_id: int,
    length: int,
    per_token: Sequence[str] = ("input_ids",),
) -> dict[str, np.ndarray]:
    """Stack each of a model's inputs, and add the attention mask.

    Token ids are padded with [PAD], and all else with 0. The inputs that have one entry for each
    token are padded to `length`.
    """
    inputs = {}
    for name in rows[0]:
        value = pad_id if name == "input_ids" else 0
        least = length if name in per_token else 0
        inputs[name] = pad_rows([row[name] for row in rows], value, least)
    inputs["attention_mask"] = (inputs["input_ids"] != pad_id).astype(np.int64)
    return inputs


FORMAT_VERSION = 1  # raise it whenever the same text would give another vocabulary
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_SPARE = [f"[unused{i}]" for i in range(1, 100)]  # as in BERT; fine-tuning uses them as markers


def train_vocabulary(
    files: Sequence[Path], size: int, text_field: str = "text"
) -> PreTrainedTokenizerBase:
    """A tokenizer of at most `size` tokens. The same text always gives the same vocabulary."""
    key = digest(f"{FORMAT_VERSION}\0{text_field}\0{size}", files)
    build = partial(_train, files, size, text_field)
    vocabulary = cached("vocabularies", key, build, _read_vocabulary)
    return BertTokenizer(vocab=vocabulary, do_lower_case=False, model_max_length=512)


def _read_vocabulary(folder: Path) -> dict[str, int]:
    tokens = read_versioned(folder / "vocabulary.json", FORMAT_VERSION)["pieces"]
    if not (isinstance(tokens, dict) and tokens.keys() >= set(_SPECIAL)):
        raise ValueError("not a vocabulary")
    return tokens


def _train(files: Sequence[Path], size: int, text_field: str, folder: Path) -> None:
    say("Training a vocabulary.")

    def texts() -> Iterator[str]:
        return (paragraph.text for paragraph in read_corpus(files, text_field))

    blank = BertTokenizer(do_lower_case=False).backend_tokenizer
    characters: Counter[str] = Counter()
    for text in texts():
        characters.update(text)
    # Each character takes two places, "a" and "##a". Leave a third of the room for longer tokens.
    room = (size - len(_SPECIAL + _SPARE)) // 3
    visible = [c for c, _ in characters.most_common() if blank.normalizer.normalize_str(c).strip()]
    alphabet = sorted(visible[:room])
    # The trainer numbers the "##a" tokens in random order and breaks ties by number. Listing
    # them up front fixes that order.
    trainer = WordPieceTrainer(
        vocab_size=size,
        special_tokens=[*_SPECIAL, *_SPARE, *(f"##{c}" for c in alphabet)],
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        min_frequency=2,
        show_progress=False,
    )
    backend = Tokenizer.from_str(blank.to_str())
    backend.train_from_iterator(texts(), trainer)
    tokens = backend.get_vocab(with_added_tokens=False)
    write_json(folder / "vocabulary.json", {"format_version": FORMAT_VERSION, "pieces": tokens})
