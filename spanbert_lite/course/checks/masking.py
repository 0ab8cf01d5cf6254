"""Checks on masking: choose tokens, spans or mentions, corrupt them, and collate a batch.

These exercises are in lessons 01, 04, 05, 07, 08 and 23. Two right samplers may use their random
numbers differently, so a sampler is checked by its properties and its distribution. A span (s, e)
counts tokens, or words in lessons 01 and 08, and e is inclusive.
"""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from spanbert_lite.course.checks.common import (
    FiniteGenerator,
    Mistakes,
    Span,
    compare,
    expect,
    expect_repeatable,
    expect_result,
    expect_whole_numbers,
    read_only,
    same,
)
from spanbert_lite.course.materials import Vocabulary
from spanbert_lite.masking.spans import (
    mask_budget,
    merge_spans,
    sample_spans,
    span_length_probabilities,
)

_WORDS = ["the", "ferry", "leaves", "at", "seven", "today"]
_BLOCKS = [np.arange(10, 16), np.arange(20, 45), np.arange(50, 53)]
_SPANS = {6: [(0, 0), (2, 3)], 25: [(1, 22), (24, 24)], 3: [(2, 2)]}  # by the block's length
_VOCABULARY = Vocabulary(2, 3, 1, 4, np.eye(60)[7], lambda ids: ids % 2 == 0)


def check_hide_span(answer: Any) -> None:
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


def check_boundary_words(answer: Any) -> None:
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


def check_choose_tokens(answer: Any) -> None:
    seen: set[int] = set()
    for seed in range(200):
        n = [54, 7, 1, 30][seed % 4]
        positions = list(answer(n, FiniteGenerator(seed)))
        expect_whole_numbers(positions)
        gave = f"For n = {n} it gave {[int(i) for i in positions]}."
        expect(len(positions) == mask_budget(n), f"{gave} Choose {mask_budget(n)}: round 15% up.")
        expect(all(0 <= i < n for i in positions), f"{gave} Positions run from 0 to n - 1.")
        expect(len(set(positions)) == len(positions), f"{gave} Choose without replacement.")
        seen.update(positions if n == 54 else ())
    expect(len(seen) == 54, "Some positions are never chosen. Draw from all n, with `rng`.")
    expect_repeatable(lambda rng: answer(54, rng))


def _expect_80_10_10(outcomes: list[int], what: str) -> None:
    """Each outcome is 0 for [MASK], 1 for a random token, or 2 for an unchanged token."""
    shares = np.bincount(outcomes, minlength=3) / len(outcomes)
    expect(
        np.abs(shares - [0.8, 0.1, 0.1]).max() < 0.03,
        f"Of the {what}, {shares[0]:.0%} became [MASK], {shares[1]:.0%} random and "
        f"{shares[2]:.0%} stayed, not 80/10/10. Make one draw, and compare it with 0.8 and 0.9.",
    )


def check_mask_tokens(answer: Any) -> None:
    original, mask_id, positions = np.arange(1000, 1054), 4, np.arange(0, 54, 6)
    chosen, outcomes_by_seed, random_tokens = np.isin(np.arange(54), positions), [], []
    for seed in range(400):
        ids = original.copy()
        result = answer(ids, positions, mask_id, 30_000, FiniteGenerator(seed))
        expect(isinstance(result, tuple) and len(result) == 2, "Return two arrays: inputs, labels.")
        inputs, labels = result
        expect(all(isinstance(x, np.ndarray) for x in result), "Both must be NumPy arrays.")
        expect((ids == original).all(), "It changed `ids`. Work on a copy.")
        expect(inputs.shape == labels.shape == ids.shape, "Both results need the length of `ids`.")
        expect(inputs.dtype.kind == labels.dtype.kind == "i", "Ids and labels must be integers.")
        expect((labels == -100)[~chosen].all(), "Label the tokens that were not chosen with -100.")
        expect(
            (labels == ids)[chosen].all(),
            "The label of each chosen token is its original id, also when it is left unchanged.",
        )
        expect((inputs == ids)[~chosen].all(), "It changed a token that was not chosen.")
        outcomes_by_seed.append(np.select([inputs == mask_id, inputs == ids], [0, 2], 1)[chosen])
        random_tokens += inputs[(inputs != mask_id) & (inputs != ids)].tolist()
    is_mixed = any(len(set(outcomes)) > 1 for outcomes in outcomes_by_seed)
    expect(is_mixed, "All chosen tokens were treated alike. Draw 80/10/10 for each token.")
    _expect_80_10_10(np.concatenate(outcomes_by_seed).tolist(), "chosen tokens")
    expect(
        len(set(random_tokens)) > 200 and all(0 <= token < 30_000 for token in random_tokens),
        "A random token may be any id below `vocab_size`, and each is equally likely.",
    )
    expect_repeatable(lambda rng: answer(original.copy(), positions, mask_id, 30_000, rng))


def check_length_probabilities(answer: Any) -> None:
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


def check_merge(answer: Any) -> None:
    cases: list[tuple[list[Span], Mistakes]] = [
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
        expect_result(answer, [spans], merge_spans(spans), mistakes)


def _has_exclusive_ends(answer: Any) -> bool:
    """Return whether the sampler masks exactly 15% when its ends are read as exclusive."""
    draws = (answer(np.ones(100, bool), FiniteGenerator(seed)) for seed in range(10))
    return all(sum(e - s for s, e in spans) == 15 for spans in draws)


def check_choose_spans(answer: Any) -> None:
    got = answer(np.ones(9, bool), FiniteGenerator(0))
    expect(isinstance(got, list), "Return a list of (s, e).")
    is_exclusive = _has_exclusive_ends(answer)
    expect(not is_exclusive, "Your ends are exclusive. In a span (s, e), e is inclusive.")
    for seed in range(300):
        n = [50, 7, 1, 126, 33][seed % 5]
        starts = np.random.default_rng(seed).random(n) < 0.6
        starts[0] = True
        given = starts.copy()
        drawn = answer(given, FiniteGenerator(seed))
        expect((given == starts).all(), "It changed `word_starts`. Only read it.")
        expect_whole_numbers(end for span in drawn for end in span)
        spans = [(int(s), int(e)) for s, e in drawn]
        gave = f"For {n} tokens it gave {spans}."
        budget = mask_budget(n)
        expect(all(0 <= s <= e < n for s, e in spans), f"{gave} Stop at the end of the block.")
        expect(
            all(s > e + 1 for (_, e), (s, _) in pairwise(spans)),
            f"{gave} Sort the spans, and merge those that overlap or touch.",
        )
        expect(all(starts[s] for s, _ in spans), f"{gave} Move left to the start of the word.")
        used = sum(e - s + 1 for s, e in spans)
        count = f"{gave} That masks {used}, and the budget is {budget}."
        expect(used <= budget, f"{count} Stop the moment it is met, even inside a span.")
        expect(used >= budget, f"{count} Round up, and do not count a token twice.")
        expect(
            sum(e + 1 < n and not starts[e + 1] for _, e in spans) <= 1,
            f"{gave} Several end inside a word. A length counts words, not tokens, from 1.",
        )

    expect_repeatable(lambda rng: answer(np.ones(40, bool), rng))
    starts = np.array([True, True, False, False, False, False])  # a short word and a long one
    on_long = np.mean([answer(starts, FiniteGenerator(k))[0][0] for k in range(400)])
    expect(on_long > 0.72, "Draw the anchor among tokens, not among words.")
    starts = np.array([True, False, False, False, False, True])  # a long word and a short one
    on_short = np.mean([answer(starts, FiniteGenerator(k))[0][0] == 5 for k in range(400)])
    expect(on_short < 0.28, "Move left to the start of the anchor's word, not right to the next.")

    # Compare the span lengths with the package's, on a block in which each word has two tokens.
    starts = np.arange(1000) % 2 == 0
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


def check_corrupt(answer: Any) -> None:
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
            if kinds[s] == 1:
                drawn.append(got)
    _expect_80_10_10(outcomes, "spans")
    expect_repeatable(lambda rng: answer(original.copy(), spans, mask_id, unigram, rng))
    expect(outcomes[::2] != outcomes[1::2], "Each span needs a draw of its own.")
    tokens = np.concatenate(drawn)
    expect(abs((tokens == 10).mean() - 0.8) < 0.06, "Draw random tokens with p=unigram.")
    expect(any(len(set(span)) > 1 for span in drawn), "Draw each random token separately.")


def check_list_targets(answer: Any) -> None:
    cases = [(0, 6, [(2, 3)]), (2, 6, [(0, 0), (2, 2), (4, 5)]), (1, 25, [(1, 22)])]
    cases += [(0, 4, []), (0, 4, [(1, 2)])]
    for b, n, spans in cases:
        result = read_only(answer)(b, spans, n)
        is_pair = isinstance(result, tuple) and [type(part) for part in result] == [list, list]
        expect(is_pair, "Return two lists.")
        every = [(b, i + 1, s + 1, e + 1) for s, e in spans for i in range(s, e + 1)]
        unshifted = [(b, i - 1) for b, i, _, _ in every]
        call = f"For b = {b}, n = {n} and the spans {spans},"
        mistakes: Mistakes = {
            "[CLS] stands in front, so add 1 to every position.": unshifted,
            "e is inclusive.": [(b, i) for b, i, _, e in every if i < e],
        }
        compare(result[0], [row[:2] for row in every], f"{call} MLM's list", mistakes)
        bounded = [(b, i, s, e) for b, i, s, e in every if s > 1 and e < n]
        wanted = [(b, i, s, e) for b, i, s, e in bounded if i - s < 20]
        mistakes = {
            "The head has only 20 offsets, from 0 to 19.": bounded,
            "Leave out a span at either end of the block.": every,
            "Add 1 to s and e too.": [(b, i, s - 1, e - 1) for b, i, s, e in wanted],
        }
        compare(result[1], wanted, f"{call} SBO's list", mistakes)


def _fixed_sampler(word_starts: Any, rng: Any = None) -> list[Span]:
    is_right = getattr(word_starts, "dtype", None) == np.bool_ and len(word_starts) in _SPANS
    expect(is_right, "Give the sampler vocabulary.word_starts(ids), without [CLS] and [SEP].")
    return list(_SPANS[len(word_starts)])


def check_collate(answer: Any) -> None:
    blocks, changed = [block.copy() for block in _BLOCKS], set[Any]()
    framed = [[2, *block, 3] + [1] * (25 - len(block)) for block in _BLOCKS]
    mlm = [
        (b, i + 1)
        for b, block in enumerate(_BLOCKS)
        for s, e in _SPANS[len(block)]
        for i in range(s, e + 1)
    ]
    sbo = [(0, 3, 3, 4), (0, 4, 3, 4), *((1, i, 2, 23) for i in range(2, 22))]
    for seed in range(20):
        rng, calls = FiniteGenerator(seed), list[Any]()

        def sampler(word_starts: Any, given: Any, calls: list[Any] = calls) -> Any:
            calls.append(given)
            return _fixed_sampler(word_starts)

        batch = answer(blocks, sampler, _VOCABULARY, rng)
        expect(len(calls) == 3, "Call the argument `sampler` once for each block.")
        expect(all(given is rng for given in calls), "Use the argument `rng`, and not a new one.")
        names = {"inputs", "mask", "originals", "mlm_targets", "sbo_targets"}
        expect(
            isinstance(batch, dict) and batch.keys() == names, f"Return a dict of {sorted(names)}."
        )
        for name, tensor in batch.items():
            kind = torch.bool if name == "mask" else torch.long
            expect(getattr(tensor, "dtype", None) == kind, f"{name} must be a tensor of {kind}.")
        expect(same(blocks, _BLOCKS), "It changed a block. The next epoch would see the masks.")
        hint = "Each row is [CLS], the block, [SEP], and then [PAD] up to the longest row."
        expect(same(batch["originals"], framed), f"originals is wrong. {hint}")
        expect(batch["inputs"].shape == (3, 27), f"inputs has the wrong shape. {hint}")
        is_real = batch["originals"] != 1
        expect(
            batch["mask"].equal(is_real), "mask is False at [PAD], and True at all other tokens."
        )
        compare(batch["mlm_targets"], mlm, "mlm_targets")
        at_the_end = any(row[:2] in ([1, 25], [2, 3]) for row in batch["sbo_targets"].tolist())
        expect(not at_the_end, "A span at a block's end is an SBO target. n is len(ids), unpadded.")
        compare(batch["sbo_targets"], sbo, "sbo_targets")
        differing = (batch["inputs"] != batch["originals"]).nonzero().tolist()
        changed.update(map(tuple, differing))
    expect(changed, "The inputs are never masked. Build them from my.corrupt.")
    expect(
        changed == set(mlm), "The masks are not at the targets. Corrupt a block before framing it."
    )
    empty = answer(blocks[2:], _fixed_sampler, _VOCABULARY, FiniteGenerator(0))["sbo_targets"]
    expect(
        empty.shape == (0, 4), "With no SBO targets, the shape must be (0, 4). Use .view(-1, 4)."
    )
    expect(empty.dtype == torch.long, "An empty list becomes floats. Add dtype=torch.long.")
    expect_repeatable(lambda rng: answer(blocks, _fixed_sampler, _VOCABULARY, rng)["inputs"])


def check_shortcut_share(answer: Any) -> None:
    names = [(1, 3), (6, 8), (11, 13)]
    wrong_shares = {
        "Count hidden words, and not names.": 1 / 2,
        "That is the share with no shortcut.": 3 / 4,
    }
    cases: list[tuple[set[int], float, Mistakes]] = [
        ({2, 6, 7, 8}, 1 / 4, wrong_shares),
        ({0, 4, 11}, 1.0, {"Count only the hidden words that are in a name.": 1 / 3}),
        ({6, 7}, 1.0, {"Both ends are inclusive, so word 8 is visible.": 0.0}),
        ({1, 2, 3, 12, 13}, 2 / 5, {}),
        ({0, 1, 2, 4, 6, 7, 8, 10}, 2 / 5, {}),
    ]
    for hidden, wanted, mistakes in cases:
        call = f"With the names {names} and the hidden positions {sorted(hidden)}, it"
        compare(read_only(answer)(hidden, names), wanted, call, mistakes)
    call = "With the names [(0, 0), (2, 6)] and the hidden positions [0, 2, 3, 4], it"
    compare(answer({0, 2, 3, 4}, [(0, 0), (2, 6)]), 3 / 4, call)


def _noun_groups(words: list[str], is_noun: list[bool], least: int) -> dict[str, list[int]]:
    """Return the positions of each noun that occurs at least `least` times."""
    groups: dict[str, list[int]] = {}
    for i in np.flatnonzero(is_noun).tolist():
        groups.setdefault(words[i], []).append(i)
    return {word: group for word, group in groups.items() if len(group) >= least}


def check_repeated_nouns(answer: Any) -> None:
    texts = ["sea* and sea* and fog*", "Gulls* eat , gulls* fly"]  # a star marks a noun
    texts += ["light* we light a light*", "sea* , sea* , sea*"]
    for text in texts:
        words, is_noun = text.replace("*", "").split(), ["*" in word for word in text.split()]
        lower = [word.lower() for word in words]
        wanted = _noun_groups(lower, is_noun, 2)
        mistakes = {
            "Leave out a noun that occurs once.": _noun_groups(lower, is_noun, 1),
            "Compare the words in lower case.": _noun_groups(words, is_noun, 2),
            "A noun may occur more than twice.": {w: g for w, g in wanted.items() if len(g) == 2},
            "Only count a word where it is a noun.": _noun_groups(lower, [True] * len(words), 2),
        }
        expect_result(answer, [words, is_noun], wanted, mistakes)


def check_choose_mentions(answer: Any) -> None:
    groups, hidden = {"sea": [0, 4, 9], "fog": [2, 6], "gull": [3, 7]}, Counter[int]()
    for seed, budget in enumerate([1, 2, 5] * 60 + [0]):
        got = read_only(lambda g, b, s=seed: answer(g, b, FiniteGenerator(s)))(groups, budget)
        expect(isinstance(got, dict), "Return a dict, from each hidden position to its referents.")
        nouns = [next(word for word, group in groups.items() if i in group) for i in got]
        expect(len({*nouns}) == len(nouns), "Hide only one occurrence of each noun.")
        expect(len(got) == min(budget, 3), f"A budget of {budget} hid {len(got)} of three nouns.")
        for word, (i, referents) in zip(nouns, got.items(), strict=True):
            expect(isinstance(referents, list), "Each mention's referents must be a list.")
            expect(i not in referents, "A mention is not its own referent.")
            expect(sorted([i, *referents]) == groups[word], "Every other occurrence is a referent.")
        if budget == 1:
            hidden.update(list(got))
    every = all(any(hidden[i] for i in group) for group in groups.values())
    expect(every, "With a budget of 1, some noun is never hidden. Visit them in random order.")
    expect(len(hidden) > 5, "Some occurrences are never hidden. Choose among them at random.")
    expect_repeatable(lambda rng: answer({k: list(g) for k, g in groups.items()}, 2, rng))
