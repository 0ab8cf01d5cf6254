"""Each check accepts the solution that the learner reads, and names the mistake in wrong ones."""

import ast

import pytest

from spanbert_lite.course.exercises import checks_of, verdict
from tests.course.notebooks import PATHS, defined, imports, read, solutions, tagged

# For each exercise: (text in the solution, what a learner might write, words in the message).
WRONG = {
    "hide_span": [
        ("s <= i <= e", "s <= i < e", "inclusive"),
        ("return [", "words[s] = '[MASK]'; return [", "copy"),
    ],
    "boundary_words": [
        ("words[e + 1]", "words[e]", "still inside"),
        ("s == 0 or ", "", "wraps round"),
        (" or e == len(words) - 1", "", "IndexError"),
    ],
    "mean_surprise": [
        ("math.log", "math.log2", "bits"),
        ("-math", "math", "minus"),
        (" / len(probabilities)", "", "sum"),
        ("return ", "", "`return`"),
    ],
    "wordpiece": [
        ("range(len(word), start, -1)", "range(start + 1, len(word) + 1)", "longest"),
        ('("##" if start else "") + ', "", "## in front"),
        ('return ["[UNK]"]', 'return pieces + ["[UNK]"]', "whole word"),
    ],
    "find_word_starts": [
        ("i == 0 or ", "i > 0 and ", "first piece"),
        ("i == 0 or word != word_ids[i - 1]", "word_ids[i + 1 : i + 2] != [word]", "ends of words"),
    ],
    "covering_pieces": [
        ("a < end and b > start", "a <= end and b >= start", "touches"),
        ("a < end and b > start", "a >= start and b <= end", "sticks out"),
        ("inside[-1])", "inside[-1] + 1)", "inclusive"),
    ],
    "mask_pieces": [
        ("replace=False", "replace=True", "without replacement"),
        ("math.ceil", "round", "Round up"),
        ("rng.integers(", "np.random.randint(", "same `rng`"),
        ("np.full_like(ids, -100)", "np.full(len(ids), -100.0)", "integers"),
        ("elif draw < 0.9", "elif rng.random() < 0.1", "80/10/10"),
        ("ids.copy()", "ids", "copy"),
        ("rng.random()", "rng.random() if (labels >= 0).sum() == 1 else draw", "each piece"),
        ("rng.integers(vocab_size)", "rng.choice(ids)", "any id"),
    ],
    "mlm_logits": [
        (" + head.bias", "", "bias"),
        ("head.layer_norm(F.gelu(", "F.gelu(head.layer_norm(", "after GELU"),
    ],
    "mlm_loss": [
        (".mean()", ".sum()", "sum"),
        (".mean()", ".sum() / labels.numel()", "not of positions"),
        ("log_softmax(-1)", "log_softmax(0)", "last axis"),
        ("labels != -100", "labels > 0", "Piece 0"),
    ],
    "length_probabilities": [
        (" / weights.sum()", "", "add up to 1"),
        ("(1 - p) **", "p **", "changed places"),
    ],
    "merge": [
        ("[1] + 1", "[1]", "touch"),
        ("max(e, merged[-1][1])", "e", "inside the other"),
        ("sorted(spans)", "spans", "Sort"),
    ],
    "choose_spans": [
        (" or len(masked) == budget", "", "Stop the moment"),
        ("math.ceil", "math.floor", "Round up"),
        ("while not word_starts[s]", "while False", "start of the word"),
        ("int(word_starts[i])", "1", "words, not pieces"),
        ("1 + rng.choice(10, p=probabilities)", "min(rng.geometric(0.2), 10)", "truncated"),
        ("merge_spans((i, i) for i in masked)", "[(i, i) for i in sorted(masked)]", "merge"),
        ("rng.integers(n)", "rng.choice(np.flatnonzero(word_starts))", "among pieces"),
        ("masked.add(i)", "pass", "never ends"),
        ("s -= 1", "s += 1 if word_starts[s:].any() else -1", "not right"),
    ],
    "corrupt": [
        ("inputs[s : e + 1] = mask_id", "inputs[s:e] = mask_id", "inclusive"),
        (
            "for s, e in spans",
            "for s, e in [(i, i) for a, b in spans for i in range(a, b + 1)]",
            "one",
        ),
        ("len(unigram), size=e - s + 1, p=unigram", "len(unigram), size=e - s + 1", "unigram"),
        ("size=e - s + 1, ", "", "separately"),
    ],
    "sbo_inputs": [
        ("states[e + 1]", "states[e]", "inside the span"),
        ("torch.arange(M)", "torch.arange(1, M + 1)", "from 0"),
        ("M = e - s + 1", "M = e - s", "inclusive"),
    ],
    "MySboHead": [
        ("[left, right,", "[right, left,", "order"),
        ("F.gelu", "F.relu", "GELU, not ReLU"),
        ("2 * hidden_size + 200", "3 * hidden_size", "linear1.weight has shape"),
        ("return self.layer_norm2", "return self.layer_norm1", "never uses layer_norm2"),
        (", eps=1e-12", "", "eps"),
        ("layer_norm2", "norm2", "self.layer_norm2"),
    ],
    "spanbert_loss": [
        ("(len(sbo_losses) + 1)", "len(sbo_losses)", "plus one"),
        ("(len(sbo_losses) + 1)", "len(mlm_losses)", "count of its own"),
    ],
    "pack": [
        ("<= size", "< size", "exactly full"),
        ("sum(blocks[-1]) + length <= size", "sum(blocks[-1]) < size", "opens the next block"),
        ("return blocks", "return blocks[:-1]", "tail"),
    ],
    "rate_schedule": [
        (" / (1 - warmup)", "", "what is left"),
        ("spent < warmup", "spent <= warmup", "ZeroDivisionError"),
        ("spent / warmup", "spent", "divide by `warmup`"),
    ],
    "accumulate": [
        ("/ total)", "/ len(batch) / len(counts))", "means"),
        ("/ total)", "/ len(counts))", "number of targets"),
        (".backward()", "", "No gradient"),
    ],
    "pointer_loss": [
        (" / 2", "", "sum"),
        ("log_softmax(0)", "log_softmax(1)", "T positions"),
        ("log_softmax", "softmax", "logarithm"),
        ("/ 2", ".item() / 2", "gradient"),
    ],
    "best_span": [
        ("range(s, min(s + max_length, T))", "range(T)", "ends before"),
        ("min(s + max_length, T)", "T", "longer than"),
        ("s + max_length", "s + max_length + 1", "too long"),
        ("range(s, ", "range(s + 1, ", "one piece"),
    ],
    "make_windows": [
        ("[0] + step", "[1] - step", "not the overlap"),
        ("min(start + size, n)", "start + size", "stops at the end"),
        ("windows[-1][1] < n", "windows[-1][0] + step < n", "first window that reaches"),
        ("windows[-1][1] < n", "windows[-1][1] + step <= n", "in no window"),
    ],
    "window_label": [
        ("e < stop", "e <= stop", "outside it"),
        (" + before", "", "in front"),
        (" - start", "", "window's start"),
        ("start <= s", "start < s", "first and last"),
        ("+ before", "+ 6", "should give"),
    ],
    "answer_words": [
        ("text.lower()", "text", "Lower-case"),
        ("c for c in text.lower() if c not in string.punctuation", "text.lower()", "punctuation"),
        ('("a", "an", "the")', "()", "Drop a, an"),
        ("c not in string.punctuation", "c.isalnum() or c.isspace()", "lacks that dash"),
    ],
    "choose_entities": [
        ("e + 1", "e", "inclusive"),
        ("< budget", "<= budget", "Stop as soon"),
        ("< 0.5", "< 0.15", "where half"),
        ("rng.integers(len(entities))", "0", "same entity"),
        ("entities and ", "", "ValueError"),
        ("entities and ", "entities and not masked and ", "every draw"),
        ("rng.random()", "np.random.random()", "only from it"),
    ],
    "fit_probe": [
        (" * torch.eye(X.shape[1])", "", "diagonal"),
        ("penalty * ", "0 * ", "penalty is missing"),
    ],
    "paired_interval": [
        ("ddof=1", "ddof=0", "ddof=1"),
        ("0.975", "0.95", "each side"),
        (" / np.sqrt(n)", "", "square root"),
        ("n - 1", "n", "degrees of freedom"),
        ("subtract(a, b)", "subtract(b, a)", "a - b"),
    ],
    "flops_per_token": [
        ("6 * (", "2 * (", "backward pass"),
        (" + 2 * T * H", "", "Attention"),
        ("scored * ", "", "Only the share"),
    ],
    "chunked_loss": [
        ("grad_E +=", "grad_E =", "Every chunk adds"),
        ("loss +=", "loss =", "to the total"),
        ("len(y), chunk", "len(y) - chunk, chunk", "last chunk"),
        (" - F.one_hot(targets[part], len(E))", "", "Subtract 1"),
        ("(y[part] @ E.T)", "(y @ E.T)[part]", "held at once"),
    ],
    "sorted_batches": [
        ("np.argsort", "np.sort", "not their lengths"),
        ("rng.shuffle(batches)", "pass", "one order"),
        ("np.argsort(lengths)", "rng.permutation(len(lengths))", "mixes"),
    ],
    "process_loss": [
        (" * len(counts)", "", "averaged"),
        ("my_sum /", "my_sum.item() /", "tensor"),
    ],
    "word_f1": [
        (
            "(Counter(predicted) & Counter(reference)).total()",
            "len({*predicted} & {*reference})",
            "set",
        ),
        ("2 * precision * recall / (precision + recall)", "(precision + recall) / 2", "harmonic"),
        ("shared == 0", "False", "ZeroDivisionError"),
    ],
    "null_margin": [
        ("min(null", "max(null", "lowest null"),
        ("min(null_scores) - max(span_scores)", "max(span_scores) - min(null_scores)", "sign"),
    ],
    "tune_threshold": [
        ("-math.inf, ", "", "Never answering"),
        ("margins > threshold", "margins >= threshold", "equals it"),
    ],
    "path_score": [
        ("start[tags[0]] + ", "", "start score"),
        ("transitions[a, b]", "transitions[b, a]", "from a to b"),
        (" + moved", "", "each pair"),
        ("return start[tags[0]] +", "r = start[tags[0]]; r += 1; return r - 1 +", "changed an arg"),
    ],
    "log_partition": [
        ("start + emissions[0]", "emissions[0]", "Begin with"),
        ("logsumexp", "amax", "best path alone"),
        ("+ transitions)", "+ transitions.T)", "from a to b"),
        ("logsumexp(0)", "exp().sum(0).log()", "overflows"),
    ],
    "viterbi": [
        ("path[::-1]", "path", "Reverse"),
        ("return path[::-1]", "return emissions.argmax(1)", "ignores the transitions"),
        ("+ transitions)", "+ transitions.T)", "from a to b"),
    ],
    "span_margins": [
        ("gain_b - C", "gain_b - C + gain_i", "gains no I"),
        ("gain_b - C", "-C", "gain of B"),
        ("-math.inf", "0", "put -inf"),
    ],
    "mark_entities": [
        (
            "    marked = []",
            "    marked, (subject, object_) = [], sorted([subject, object_])",
            "second",
        ),
        ("[1])", "[1] - 1)", "inclusive"),
    ],
    "micro_f1": [
        ("g == p != negative", "g == p", "no hit"),
        ("2 * precision * recall / (precision + recall)", "(precision + recall) / 2", "harmonic"),
        ("hits == 0", "False", "ZeroDivisionError"),
    ],
    "confusion": [("return counts", "return counts.T", "Rows are gold"), ("+= 1", "= 1", "twice")],
    "pair_input": [
        (" - 3", "", "count towards"),
        ("(len(a) + 2) + [1] * (len(b) + 1)", "(len(a) + 1) + [1] * (len(b) + 2)", "first [SEP]"),
        ("(a if len(a) > len(b) else b)", "(b or a)", "longer text"),
        ("a, b = list(a), list(b)", "pass", "copy of the list"),
        ("len(a) > len(b)", "len(a) >= len(b)", "At a tie"),
    ],
    "prune": [
        ("len(kept) < k", "len(kept) < k and _ > 0", "negative score"),
        ("return sorted(kept)", "return kept", "order of position"),
        ("reverse=True", "reverse=False", "highest"),
        ("s < a <= e < b or a < s <= b < e", "s <= b and a <= e", "inside another"),
        (" or a < s <= b < e", "", "cross"),
        ("s < a <= e < b", "s < a < e < b", "cross"),
    ],
    "antecedent_loss": [
        ("logsumexp(0)", "sum()", "not their logarithms"),
        ("logsumexp(0)", "max()", "best alone"),
        ("j + 1", "j", "comes first"),
        ("return -log_p", "return log_p", "minus"),
        ("logsumexp(0)", "logsumexp(0).item()", "gradient"),
        (" or [0]", "", "dummy is the right"),
        ("logsumexp(0)", "exp().sum().log()", "logsumexp"),
    ],
    "link": [
        (" if len(cluster) > 1", "", "linked to nothing"),
        ("j is None", "not j", "is None"),
        ("else first[j]", "else j", "chain"),
    ],
    "b_cubed_recall": [
        (" ** 2", "", "squared"),
        ("len(K) for K in key)", "len(K & R) for K in key for R in response)", "still counts"),
        ("sum(len(K) for K in key)", "len(key)", "not of clusters"),
        ("(key, response)", "(response, key)", "precision"),
    ],
    "repeated_nouns": [
        (".lower()", "", "lower case"),
        (" if len(group) > 1", "", "occurs once"),
        ("> 1", "== 2", "more than twice"),
        ("if is_noun[i]", "if True", "where it is a noun"),
    ],
    "choose_mentions": [
        ("rng.permutation(list(groups))", "list(groups)", "random order"),
        ("int(rng.choice(groups[noun]))", "groups[noun][0]", "among them at random"),
        (" if j != i", "", "its own referent"),
        ("[:budget]", "", "budget of 1"),
    ],
    "copy_log_probs": [
        ("log_softmax", "softmax", "logarithms"),
        ("(v * h)", "h", "by v"),
        (".log_softmax(0)", "", "scores"),
    ],
    "copy_loss": [
        ("logsumexp(0)", "sum()", "not their logarithms"),
        ("logsumexp(0)", "exp().sum().log()", "logsumexp"),
        ("-log_p", "log_p", "minus"),
    ],
    "answer_f1": [("max(f1.shape)", "min(f1.shape)", "larger"), (", maximize=True", "", "pairing")],
    "pick_answers": [
        ("(a < d and c < b) or ", "", "overlaps"),
        ("a < d and c < b", "a <= d and c <= b", "exclusive"),
        (" or text[c:d] in text[a:b]", "", "holds a chosen"),
        ("[:count]", "", "stop at"),
        ("for c, d in chosen\n", "for c, d in chosen[-1:]\n", "every chosen"),
        ("a < d and c < b", "c <= a < d", "from the left"),
    ],
    "candidate_score": [
        (".mean()", ".sum()", "the sum"),
        (".log_softmax(1)", "", "log-probabilities"),
        ("range(len(pieces))", ":", "mask k"),
    ],
    "pronoun_loss": [
        ("-right + ", "", "Add -s(a)"),
        ("+ beta", "- beta", "margin is added"),
        ("alpha * ", "10 * ", "arguments"),
        (".relu()", ".relu().item()", "hinge has no"),
    ],
    "entity_vector": [
        ("e + 1", "e", "inclusive"),
        ("stack([states[s : e + 1].mean(0)", "cat([states[s : e + 1]", "each mention first"),
    ],
    "ign_f1": [
        ("len(correct) / len(gold)", "(len(correct) - c) / len(gold)", "unchanged"),
        ("len(predicted) - c", "len(predicted - seen)", "wrong prediction"),
    ],
    "kernel_features": [
        ("2 * sigma", "sigma", "2σ²"),
        (".clamp(min=1e-10)", "", "Clamp"),
        (".sum(0)", ".mean(0)", "not a mean"),
    ],
    "verdict": [
        ("pi @ node_logits.softmax(1)", "(pi @ node_logits).softmax(0)", "not their logits"),
        ("node_scores.softmax(0)", "node_scores", "softmax of the scores"),
    ],
    "hide_title": [
        (", flags=re.IGNORECASE", "", "case"),
        ("(the )?", "", '"the" in front'),
        ("\\b(the )?", "(the )?\\b", "whole word too"),
        ("\\b", "", "whole words"),
        ("re.escape(title)", "title", "re.escape"),
    ],
    "find_answers": [
        ("\\b", "", "whole words"),
        ('"\\b', '"', "whole words"),
        ("context)]", "context)][:1]", "every place"),
    ],
    "span_logits": [("ffn(h) @ h.T", "h @ ffn(h).T", "Rows are"), ("@ h.T", "@ ffn(h).T", "Only")],
    "matrix_loss": [
        ("zeros(1)", "zeros(0)", "needs its 1"),
        ("-logits", "logits", "negated"),
        (".logsumexp(0)", ".exp().sum().log()", "overflows"),
        ("answers.logsumexp(0)", "answers.exp().sum().log()", "overflows"),
    ],
    "as_readings": [
        (" if kind == label", "", "own type"),
        ('"{label}"', "{label}", "quotation"),
        ("descriptions.items()", "sorted(descriptions.items())", "order"),
    ],
    "read_cells": [
        ("range(s, n)", "range(n)", "cannot end before"),
        ("range(s, n)", "range(s + 1, n)", "s = e"),
        ("-cell[2]", "cell[2]", "best first"),
        ("> 0", ">= 0", "above 0"),
        ("> 0", "> 0 and cell[1]", "first piece"),
    ],
    "flatten": [("b < s", "b <= s", "inclusive"), ("in kept", "in kept[-1:]", "every cell")],
    "label_and_rationale": [
        ("range(first, T)", "range(1, T)", "in the context"),
        ("range(s, T)", "range(first, T)", "cannot end before"),
        ("range(s, T)", "range(s + 1, T)", "one piece"),
        ("matrices[:, 0, 0]", "matrices.amax((1, 2))", "(0, 0) alone"),
    ],
    "split_by_document": [
        ("[part[name] for name in documents]", "list(part.values())", "each question"),
        ("part[name] for name in documents", "rng.choice(turns) for _ in documents", "two parts"),
        ("rng.permutation", "list", "Shuffle"),
        ("k % 4", "k % 3", "6 should be train"),
        ("sorted(set", "list(set", "Sort it"),
    ],
    "lead_interval": [
        ("rng.integers(len(groups), size=len(groups))", "range(len(groups))", "replacement"),
        (
            "documents == name] for name in np.unique(documents)",
            "[k]] for k in range(660)",
            "whole",
        ),
        ("np.concatenate([groups[k] for", "np.array([groups[k].mean() for", "documents' means"),
        ("2.5, 97.5", "5, 95", "percentile 2.5"),
        ("2.5, 97.5", "0.025, 0.975", "0 to 100"),
        ("for k in drawn", "for k in set(drawn)", "counts twice"),
    ],
    "miss_kind": [
        ("end <= a or b <= start", "end < a or b < start", "exclusive"),
        ("start <= a and b <= end", "start < a and b < end", "holds all"),
        (' if a <= start and end <= b else "shifted"', "", "other lacks"),
        ("if start <= a and b <= end", "if end - start > b - a", "It is longer"),
    ],
}
EXERCISES = [(int(p.name[:2]), read(p), name) for p in PATHS for name in solutions(read(p))]


def run(notebook, source, name):
    """Define an answer among the lesson's own imports."""
    namespace = {}
    exec(ast.unparse(ast.Module(imports(notebook), [])), namespace)
    exec(compile(source.replace(f"lesson.check({name})", ""), "<answer>", "exec"), namespace)
    return namespace[name]


@pytest.mark.parametrize(("lesson", "notebook", "name"), EXERCISES, ids=[e[2] for e in EXERCISES])
def test_exercise(lesson, notebook, name):
    solution = solutions(notebook)[name]
    assert verdict(lesson, run(notebook, solution, name)) == (True, f"✓ {name}: passed.")
    [stub] = [c.source for c in tagged(notebook, "exercise") if defined(c.source) == [name]]
    assert "not written yet (line" in verdict(lesson, run(notebook, stub, name))[1]
    assert len(WRONG[name]) >= 2
    for old, new, words in WRONG[name]:
        assert old in solution
        passed, message = verdict(lesson, run(notebook, solution.replace(old, new), name))
        assert not passed and words in message, (new, message)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_every_check_has_an_exercise_with_a_hint(path):
    notebook = read(path)
    assert list(solutions(notebook)) == list(checks_of(int(path.name[:2])))
    assert len(solutions(notebook)) >= 3
    assert all("<summary>Hint" in cell.source for cell in tagged(notebook, "solution"))
