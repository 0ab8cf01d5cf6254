import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from transformers import AutoTokenizer

import spanbert_lite as sl
from spanbert_lite.text.sentences import split_sentences
from spanbert_lite.text.tokenizer import Frame, TextTokenizer, structural_ids, train_vocabulary
from spanbert_lite.text.words import WordStarts
from tests.helpers import ARTICLES, LINES, without_network


def test_a_cased_vocabulary_is_never_lower_cased(bert, wordpiece, tmp_path, capsys):
    """A folder shaped like the authors' hub models: a configuration and vocab.txt, no more."""
    folder = tmp_path / "bare"
    folder.mkdir()
    shutil.copy(bert / "config.json", folder)
    pieces = wordpiece.convert_ids_to_tokens(range(len(wordpiece)))
    (folder / "vocab.txt").write_text("\n".join(pieces), encoding="utf-8")
    assert AutoTokenizer.from_pretrained(folder).tokenize("Skerrow") != ["Skerrow"]
    tokenizer = sl.load_tokenizer(folder)
    assert "cased" in capsys.readouterr().err
    assert tokenizer.tokenize("Skerrow") == ["Skerrow"]
    assert tokenizer.model_max_length == 512
    tokenizer.save_pretrained(tmp_path / "again")
    assert AutoTokenizer.from_pretrained(tmp_path / "again").tokenize("Skerrow") == ["Skerrow"]


def test_an_uncased_vocabulary_still_lower_cases(tmp_path):
    path = tmp_path / "vocab.txt"
    path.write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ntide\n", encoding="utf-8")
    assert sl.load_tokenizer(path).tokenize("Tide") == ["tide"]


def test_a_folder_with_no_vocabulary_is_refused(bert, tmp_path):
    shutil.copy(bert / "config.json", tmp_path)
    with pytest.raises(sl.InputError, match=r"no (vocabulary|tokenizer)"):
        sl.load_tokenizer(tmp_path)


def test_an_unreachable_model_is_a_clear_error(tmp_path):
    command = [sys.executable, "-m", "spanbert_lite", "pretrain", "--corpus", str(ARTICLES)]
    command += ["--output-dir", str(tmp_path / "run"), "--model", "nobody/nothing"]
    environment = os.environ | without_network(tmp_path)
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "'nobody/nothing' is not a folder here, and could not be fetched" in done.stderr
    assert "Traceback" not in done.stderr


def test_special_token_strings_are_text_and_nothing_is_truncated(tokenizer):
    tokenizer("The tide", truncation=True, max_length=8, padding="max_length")  # leaves them on
    text = " ".join(tokenizer.all_special_tokens) + " " + LINES[0]
    [ids] = TextTokenizer(tokenizer).ids([text])
    assert len(ids) > 50
    assert not np.isin(ids, structural_ids(tokenizer)).any()


def test_the_frame_is_the_tokenizers_own(tokenizer):
    a, b = TextTokenizer(tokenizer).ids(LINES[:2])
    theirs = tokenizer(LINES[0], LINES[1], return_token_type_ids=True)
    ours = Frame(tokenizer).pair(a, b)
    assert {key: row.tolist() for key, row in ours.items()} == {key: theirs[key] for key in ours}
    assert Frame(tokenizer).single(a)["input_ids"].tolist() == tokenizer(LINES[0])["input_ids"]


def test_word_starts_from_ids_agree_with_the_characters(tokenizer):
    word_starts = WordStarts(tokenizer)
    for line in LINES:
        ids, offsets = TextTokenizer(tokenizer).with_offsets(line)
        # The lone space piece of byte-level BPE has no characters, and belongs to the next word.
        after_space = [False] + [start == end for start, end in offsets[:-1]]
        expected = [
            not joined and (start == 0 or not line[start - 1 : start + 1].isalnum())
            for (start, _), joined in zip(offsets, after_space, strict=True)
        ]
        assert word_starts(ids).tolist() == expected
        assert not all(expected)


def test_a_word_never_starts_inside_a_character(bpe):
    ids, offsets = TextTokenizer(bpe).with_offsets("Ærø’s 灯台 🐑, “né”.")
    for i in np.flatnonzero(WordStarts(bpe)(ids))[1:]:
        assert offsets[i][0] >= offsets[i - 1][1]


def test_a_new_vocabulary_is_repeatable_and_within_its_size(wordpiece):
    assert train_vocabulary([ARTICLES], 700).get_vocab() == wordpiece.get_vocab()
    assert len(wordpiece) == 700
    assert len(wordpiece.all_special_ids) == 5


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Renn met J. Quill at 3.5 knots.", '"Why?"', "He left (e.g. by boat).", "1903 came."],
        ["It rose approx. two metres!", "Él volvió."],
        ["潮が満ちた。", "船が出た。"],
    ],
)
def test_sentences(sentences):
    assert list(split_sentences(" \t".join(sentences))) == sentences


def test_splitting_sentences_loses_no_text():
    rng = np.random.default_rng(0)
    for size in [*range(60), 50_000]:
        line = "".join(rng.choice(list('aB1.!?。" )\t'), size))
        assert "".join("".join(split_sentences(line)).split()) == "".join(line.split())
    assert [len(part) for part in split_sentences("x" * 30_000)] == [20_000, 10_000]
