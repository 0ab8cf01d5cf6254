"""Train a new cased WordPiece vocabulary."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.trainers import WordPieceTrainer
from transformers import BertTokenizer, PreTrainedTokenizerBase

from spanbert_lite.formats.corpus import read_corpus
from spanbert_lite.report import say
from spanbert_lite.storage import cached, digest, read_versioned, write_json

FORMAT_VERSION = 1  # raise it whenever the same text would give another vocabulary
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_SPARE = [f"[unused{i}]" for i in range(1, 100)]  # as in BERT; fine-tuning uses them as markers


def train_vocabulary(
    files: Sequence[Path], size: int, text_field: str = "text"
) -> PreTrainedTokenizerBase:
    """A tokenizer of at most `size` pieces. The same text always gives the same vocabulary."""
    key = digest(f"{FORMAT_VERSION}\0{text_field}\0{size}", files)
    vocabulary = cached("vocabularies", key, partial(_train, files, size, text_field), _read)
    return BertTokenizer(vocab=vocabulary, do_lower_case=False, model_max_length=512)


def _read(folder: Path) -> dict[str, int]:
    pieces = read_versioned(folder / "vocabulary.json", FORMAT_VERSION)["pieces"]
    if not (isinstance(pieces, dict) and pieces.keys() >= set(_SPECIAL)):
        raise ValueError("not a vocabulary")
    return pieces


def _train(files: Sequence[Path], size: int, text_field: str, folder: Path) -> None:
    say("Training a vocabulary.")

    def texts() -> Iterator[str]:
        return (paragraph.text for paragraph in read_corpus(files, text_field))

    blank = BertTokenizer(do_lower_case=False).backend_tokenizer
    characters: Counter[str] = Counter()
    for text in texts():
        characters.update(text)
    # Each character takes two places, "a" and "##a". Leave a third of the room for longer pieces.
    room = (size - len(_SPECIAL + _SPARE)) // 3
    visible = [c for c, _ in characters.most_common() if blank.normalizer.normalize_str(c).strip()]
    alphabet = sorted(visible[:room])
    # The trainer numbers the "##a" pieces in random order and breaks ties by number. Listing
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
    pieces = backend.get_vocab(with_added_tokens=False)
    write_json(folder / "vocabulary.json", {"format_version": FORMAT_VERSION, "pieces": pieces})
