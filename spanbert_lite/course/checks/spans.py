"""Lesson 05. Right samplers may draw differently, so these check properties and distributions."""

from itertools import pairwise
from typing import Any

import numpy as np

from spanbert_lite.course.checks.mlm import expect_80_10_10
from spanbert_lite.course.exercises import (
    FiniteGenerator,
    compare,
    expect,
    expect_repeatable,
    expect_whole_numbers,
    read_only,
)
from spanbert_lite.masking.spans import (
    mask_budget,
    merge_spans,
    sample_spans,
    span_length_probabilities,
)


def length_probabilities(answer: Any) -> None:
    for p, max_words in [(0.2, 10), (0.5, 3)]:
        raw = p * (1 - p) ** np.arange(max_words)
        swapped = span_length_probabilities(1 - p, max_words)
        mistakes = {
            "They do not add up to 1. Divide by their sum.": raw,
            "That piles the tail on the last length. Drop it instead.": [*raw[:-1], raw[-1] / p],
            "p and 1 - p have changed places.": swapped,
            "The last length, max_words, is missing.": span_length_probabilities(p, max_words - 1),
        }
        wanted = span_length_probabilities(p, max_words)
        got = answer(p, max_words)
        compare(got, wanted, f"p = {p}, max_words = {max_words}", mistakes)
        expect(
            isinstance(got, np.ndarray) and got.dtype == float, "Return a NumPy array of floats."
        )
        expect(abs(got.sum() - 1) < 1e-9, "Do not round them. They must add up to exactly 1.")


def merge(answer: Any) -> None:
    cases: list[tuple[list[tuple[int, int]], dict[str, Any]]] = [
        ([(1, 4), (3, 6)], {}),
        ([(1, 2), (3, 5)], {"Spans that touch merge too.": [(1, 2), (3, 5)]}),
        ([(1, 2), (4, 5)], {"Token 3 is visible, so these stay apart.": [(1, 5)]}),
        ([(1, 8), (2, 3)], {"One span is inside the other. Keep the later end.": [(1, 3)]}),
        ([(7, 8), (1, 2)], {"Sort them first.": [(7, 8)], "Sort them.": [(7, 8), (1, 2)]}),
        ([(5, 6), (1, 2), (3, 4), (9, 9)], {}),
        ([(1, 2), (5, 9), (6, 7), (10, 11), (14, 14)], {}),
        ([], {}),
    ]
    for spans, mistakes in cases:
        compare(read_only(answer)(spans), merge_spans(spans), f"merge({spans})", mistakes)


def _always_exclusive(answer: Any) -> bool:
    """Whether it meets the budget exactly when its ends are read as excluded."""
    draws = (answer(np.ones(100, bool), FiniteGenerator(seed)) for seed in range(10))
    return all(sum(e - s for s, e in spans) == 15 for spans in draws)


def choose_spans(answer: Any) -> None:
    expect(
        isinstance(answer(np.ones(9, bool), FiniteGenerator(0)), list), "Return a list of (s, e)."
    )
    expect(
        not _always_exclusive(answer), "Your ends are exclusive. In a span (s, e), e is inclusive."
    )
    for seed in range(300):
        n = [50, 7, 1, 126, 33][seed % 5]
        starts = np.random.default_rng(seed).random(n) < 0.6
        starts[0] = True
        given = starts.copy()
        drawn = answer(given, FiniteGenerator(seed))
        expect((given == starts).all(), "It changed `word_starts`. Only read it.")
        expect_whole_numbers(end for span in drawn for end in span)
        spans = [(int(s), int(e)) for s, e in drawn]
        where = f"For {n} tokens it gave {spans}."
        budget = mask_budget(n)
        expect(all(0 <= s <= e < n for s, e in spans), f"{where} Stop at the end of the block.")
        expect(
            all(s > e + 1 for (_, e), (s, _) in pairwise(spans)),
            f"{where} Sort the spans, and merge those that overlap or touch.",
        )
        expect(all(starts[s] for s, _ in spans), f"{where} Move left to the start of the word.")
        used = sum(e - s + 1 for s, e in spans)
        count = f"{where} That masks {used}, and the budget is {budget}."
        expect(used <= budget, f"{count} Stop the moment it is met, even inside a span.")
        expect(used >= budget, f"{count} Round up, and do not count a token twice.")
        expect(
            sum(e + 1 < n and not starts[e + 1] for _, e in spans) <= 1,
            f"{where} Several end inside a word. A length counts words, not tokens, from 1.",
        )

    expect_repeatable(lambda rng: answer(np.ones(40, bool), rng))
    starts = np.array([True, True, False, False, False, False])  # a short word and a long one
    on_long = np.mean([answer(starts, FiniteGenerator(k))[0][0] for k in range(400)])
    expect(on_long > 0.72, "Draw the anchor among tokens, not among words.")
    starts = np.array([True, False, False, False, False, True])  # the long one first
    on_short = np.mean([answer(starts, FiniteGenerator(k))[0][0] == 5 for k in range(400)])
    expect(on_short < 0.28, "Move left to the start of the anchor's word, not right to the next.")

    starts = np.arange(1000) % 2 == 0  # words of two tokens
    yours, ours = (
        np.array([span for k in range(300) for span in sampler(starts, FiniteGenerator(k))])
        for sampler in (answer, sample_spans)
    )
    expect(len(np.unique(yours, axis=0)) > 500, "It repeats itself. Draw everything from `rng`.")
    expect(abs(yours[:, 0].mean() - 500) < 40, "Draw the anchor from the whole block.")
    words, our_words = ((spans[:, 1] - spans[:, 0] + 1) / 2 for spans in (yours, ours))
    expect(
        (words == 10).sum() > 0.45 * (words == 9).sum() or words.mean() < 2.5,
        "Almost no span has 10 words. Lengths run from 1 to 10, and not from 0 to 9.",
    )
    expect(
        abs(words.mean() - our_words.mean()) < 0.3
        and abs((words == 1).mean() - (our_words == 1).mean()) < 0.05,
        f"Your spans average {words.mean():.1f} words and {(words == 1).mean():.0%} have one; the "
        f"package's, {our_words.mean():.1f} and {(our_words == 1).mean():.0%}. Draw lengths from "
        "1 to 10 with the truncated probabilities.",
    )


def corrupt(answer: Any) -> None:
    original, spans, mask_id = np.arange(20, 32), [(1, 4), (7, 9)], 4
    unigram = np.zeros(40)
    unigram[[10, 11]] = 0.8, 0.2
    inside = np.isin(np.arange(12), [1, 2, 3, 4, 7, 8, 9])
    outcomes, drawn = [], []
    for seed in range(1500):
        ids = original.copy()
        result = answer(ids, spans, mask_id, unigram, FiniteGenerator(seed))
        is_ids = isinstance(result, np.ndarray) and result.dtype.kind == "i"
        expect(is_ids, "Return a NumPy array of whole numbers.")
        expect((ids == original).all(), "It changed `ids`. Work on a copy.")
        expect(result.shape == ids.shape, "Return an array as long as `ids`.")
        expect((result == ids)[~inside].all(), "It changed a token outside the spans.")
        possible = (result == ids) | np.isin(result, [mask_id, 10, 11])
        expect(possible.all(), "It drew a token whose probability is 0. Draw with p=unigram.")
        kinds = np.select([result == mask_id, result == ids], [0, 2], 1)
        for s, e in spans:
            got = result[s : e + 1].tolist()
            expect(
                len(set(kinds[s : e + 1])) == 1,
                f"The span ({s}, {e}) became {got}, where [MASK] is {mask_id}. Make one draw for "
                "the whole span, and remember that e is inclusive.",
            )
            outcomes.append(kinds[s])
            drawn += [got] if kinds[s] == 1 else []
    expect_80_10_10(outcomes, "spans")
    expect_repeatable(lambda rng: answer(original.copy(), spans, mask_id, unigram, rng))
    expect(outcomes[::2] != outcomes[1::2], "Each span needs a draw of its own.")
    tokens = np.concatenate(drawn)
    expect(abs((tokens == 10).mean() - 0.8) < 0.06, "Draw random tokens with p=unigram.")
    expect(any(len(set(span)) > 1 for span in drawn), "Draw each random token separately.")


EXERCISES = {
    check.__name__: check for check in (length_probabilities, merge, choose_spans, corrupt)
}
