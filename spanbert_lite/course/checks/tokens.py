"""Checks on tokenization: subword tokens, words and character offsets (lessons 02 and 13)."""

from typing import Any

from transformers import BertTokenizer

from spanbert_lite.course.checks.common import Mistakes, compare, expect_whole_numbers

_TOKENS = ["[UNK]", "l", "light", "lighthouse", "house", "##house", "##s", "##ight", "keep", "##er"]


def check_wordpiece(answer: Any) -> None:
    real = BertTokenizer(vocab={token: i for i, token in enumerate(_TOKENS)})
    unknown = "If any part has no token, the whole word becomes one [UNK]."
    cases: dict[str, Mistakes] = {
        "lighthouse": {
            "Try the longest token first, not the shortest.": ["l", "##ight", "##house"]
        },
        "keeper": {
            "After the first token, look tokens up with ## in front.": ["[UNK]"],
            "Keep the ## on the tokens that you return.": ["keep", "er"],
        },
        "lighthousehouses": {},
        # The added space makes a second key, so that two wrong results can share one hint.
        "keepx": {unknown: ["keep", "[UNK]"], unknown + " ": ["keep"]},
        "er": {},
    }
    for word, mistakes in cases.items():
        wanted = real.tokenize(word)
        compare(answer(word, set(_TOKENS)), wanted, f"With {_TOKENS}, {word!r}", mistakes)


def check_find_word_starts(answer: Any) -> None:
    for word_ids in ([0, 1, 1, 1, 2, 3, 3], [0, 0], [4, 5, 5], []):
        wanted = [i == 0 or word != word_ids[i - 1] for i, word in enumerate(word_ids)]
        indices = [i for i, is_start in enumerate(wanted) if is_start]
        mistakes = {
            "The first token always starts a word.": [False, *wanted[1:]],
            "Those are the ends of words. Compare with the token before.": [*wanted[1:], True],
            "Return one True or False for each token, not indices.": indices,
        }
        compare(answer(word_ids), wanted, f"find_word_starts({word_ids})", mistakes)


def check_covering_tokens(answer: Any) -> None:
    offsets = [(0, 2), (3, 6), (7, 11), (11, 12), (12, 13)]  # In the 1850 ##s .
    touching = "A token that only touches the range does not overlap it: ends are exclusive."
    inside = "Keep every token that overlaps the range, even if it sticks out."
    cases: list[tuple[int, int, Any, Mistakes]] = [
        (0, 6, (0, 1), {"The last token, e, is inclusive.": (0, 2)}),
        (3, 11, (1, 2), {touching: (1, 3)}),
        (11, 12, (3, 3), {touching: (2, 3), touching + " ": (2, 4)}),
        (3, 9, (1, 2), {inside: (1, 1)}),
        (8, 10, (2, 2), {inside: None}),
        (2, 3, None, {}),
        (3, 13, (1, 4), {}),
    ]
    for start, end, wanted, mistakes in cases:
        call = f"With offsets {offsets}, the characters [{start}, {end})"
        got = answer(offsets, start, end)
        compare(got, wanted, call, mistakes)
        expect_whole_numbers(got or ())


def check_split_words(answer: Any) -> None:
    texts = ["the renal failure", "Renal toxin and the toxin", "the renal ward", "hepatic"]

    def tokenize(word: str) -> list[str]:
        return [word] if word.lower() in ("the", "and", "failure", "ward") else [word[:2], word[2:]]

    mistakes = {
        "Leave out the words that are one token.": ["the", "renal"],
        "Put the most frequent first.": ["hepatic", "toxin"],
        "Return the words, without their counts.": [("renal", 3), ("toxin", 2)],
        "Return only the first `count` of them.": ["renal", "toxin", "hepatic"],
        "Lower-case the texts, so that Renal counts as renal.": ["renal", "toxin", "Renal"],
    }
    got = answer(list(texts), tokenize, 2)
    compare(got, ["renal", "toxin"], f"For {texts} and count = 2, it", mistakes)
    got = answer(list(texts), tokenize, 9)
    compare(got, ["renal", "toxin", "hepatic"], "With count = 9, it", mistakes)
