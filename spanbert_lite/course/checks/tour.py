"""Lesson 01."""

import math
from typing import Any

from spanbert_lite.course.exercises import compare, expect

_WORDS = ["the", "ferry", "leaves", "at", "seven", "today"]


def hide_span(answer: Any) -> None:
    def hidden(first: int, stop: int) -> list[str]:
        return ["[MASK]" if first <= i < stop else word for i, word in enumerate(_WORDS)]

    for s, e in [(1, 3), (2, 2), (0, 5)]:
        words = list(_WORDS)
        mistakes = {
            "The end is inclusive: word e is hidden too.": hidden(s, e),
            "Each hidden word gets a [MASK] of its own.": [*_WORDS[:s], "[MASK]", *_WORDS[e + 1 :]],
        }
        compare(answer(words, s, e), hidden(s, e + 1), f"Hiding ({s}, {e})", mistakes)
        expect(words == _WORDS, "It changed the list that it was given. Work on a copy.")


def boundary_words(answer: Any) -> None:
    for s, e in [(2, 3), (1, 4), (1, 1)]:
        mistakes = {
            "Those are inside the span. The boundaries are just outside.": (_WORDS[s], _WORDS[e]),
            "Word e is still inside the span, so go one further.": (_WORDS[s - 1], _WORDS[e]),
        }
        wanted = (_WORDS[s - 1], _WORDS[e + 1])
        compare(answer(_WORDS, s, e), wanted, f"The span ({s}, {e})", mistakes)
    wrapped = {"Index -1 wraps round to the last word.": (_WORDS[-1], _WORDS[2])}
    compare(answer(_WORDS, 0, 1), None, "The span (0, 1), at the start,", wrapped)
    compare(answer(_WORDS, 4, 5), None, "The span (4, 5), at the end,")


def mean_loss(answer: Any) -> None:
    for p in ([0.5, 0.1, 0.01], [1.0], [0.2, 0.9]):
        loss = -sum(map(math.log, p)) / len(p)
        mistakes = {
            "The logarithm of a probability is negative, so it needs a minus sign.": -loss,
            "That is the sum. Divide by the number of guesses.": loss * len(p),
            "That is in bits. Nats use the natural logarithm.": loss / math.log(2),
            "Take each logarithm first, and the mean afterwards.": -math.log(sum(p) / len(p)),
        }
        compare(answer(p), loss, f"mean_loss({p})", mistakes)


EXERCISES = {check.__name__: check for check in (hide_span, boundary_words, mean_loss)}
