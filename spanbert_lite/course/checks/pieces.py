"""Lesson 01."""

from typing import Any

from transformers import BertTokenizer

from spanbert_lite.course.exercises import compare

_PIECES = ["[UNK]", "l", "light", "lighthouse", "house", "##house", "##s", "##ight", "keep", "##er"]


def wordpiece(answer: Any) -> None:
    real = BertTokenizer(vocab={piece: i for i, piece in enumerate(_PIECES)})
    unknown = "If any part has no piece, the whole word becomes one [UNK]."
    cases: dict[str, dict[str, Any]] = {
        "lighthouse": {
            "Try the longest piece first, not the shortest.": ["l", "##ight", "##house"]
        },
        "keeper": {
            "After the first piece, look pieces up with ## in front.": ["[UNK]"],
            "Keep the ## on the pieces that you return.": ["keep", "er"],
        },
        "lighthousehouses": {},
        "keepx": {unknown: ["keep", "[UNK]"], unknown + " ": ["keep"]},
        "er": {},
    }
    for word, mistakes in cases.items():
        wanted = real.tokenize(word)
        compare(answer(word, set(_PIECES)), wanted, f"With {_PIECES}, {word!r}", mistakes)


def find_word_starts(answer: Any) -> None:
    for word_ids in ([0, 1, 1, 1, 2, 3, 3], [0, 0], [4, 5, 5], []):
        wanted = [i == 0 or word != word_ids[i - 1] for i, word in enumerate(word_ids)]
        mistakes = {
            "The first piece always starts a word.": [False, *wanted[1:]],
            "Those are the ends of words. Compare with the piece before.": [*wanted[1:], True],
            "Return one True or False for each piece, not indices.": [
                i for i, starts in enumerate(wanted) if starts
            ],
        }
        compare(answer(word_ids), wanted, f"find_word_starts({word_ids})", mistakes)


def covering_pieces(answer: Any) -> None:
    offsets = [(0, 2), (3, 6), (7, 11), (11, 12), (12, 13)]  # In the 1850 ##s .
    touching = "A piece that only touches the range does not overlap it: ends are exclusive."
    inside = "Keep every piece that overlaps the range, even if it sticks out."
    cases: list[tuple[int, int, Any, dict[str, Any]]] = [
        (0, 6, (0, 1), {"The last piece, e, is inclusive.": (0, 2)}),
        (3, 11, (1, 2), {touching: (1, 3)}),
        (11, 12, (3, 3), {touching: (2, 3), touching + " ": (2, 4)}),
        (3, 9, (1, 2), {inside: (1, 1)}),
        (8, 10, (2, 2), {inside: None}),
        (2, 3, None, {}),
    ]
    for start, end, wanted, mistakes in cases:
        call = f"With offsets {offsets}, the characters [{start}, {end})"
        compare(answer(offsets, start, end), wanted, call, mistakes)


EXERCISES = {check.__name__: check for check in (wordpiece, find_word_starts, covering_pieces)}
