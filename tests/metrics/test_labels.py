import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sklearn

from spanbert_lite.metrics import coreference, labels, relations


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("classes", [2, 3, 7])
def test_classes_score_as_in_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    for size in [1, 2, 5, 30, 200] * 4:
        gold, predicted = (rng.integers(classes, size=size).astype(str).tolist() for _ in range(2))
        ours = labels.score_classes(gold, predicted)
        theirs = {
            "accuracy": sklearn.accuracy_score(gold, predicted),
            "macro_f1": sklearn.f1_score(gold, predicted, average="macro"),
            "matthews_correlation": sklearn.matthews_corrcoef(gold, predicted),
        }
        if classes == 2:
            theirs["f1"] = sklearn.f1_score(gold, predicted, labels=["1"], average="macro")
        assert {name: ours[name] / 100 for name in theirs} == pytest.approx(theirs)


def test_numbers_score_as_in_scipy_and_a_constant_scores_zero():
    rng = np.random.default_rng(0)
    gold = rng.integers(6, size=50).tolist()  # with ties
    predicted = (gold + rng.normal(size=50)).round(1).tolist()
    ours = labels.score_numbers(gold, predicted)
    assert ours["pearson"] == pytest.approx(100 * stats.pearsonr(gold, predicted)[0])
    assert ours["spearman"] == pytest.approx(100 * stats.spearmanr(gold, predicted)[0])
    constant = labels.score_numbers(gold, [0.0] * 50)
    assert constant.pop("mean_absolute_error") == np.mean(gold) and set(constant.values()) == {0}


def test_the_negative_label_earns_nothing():
    found = relations.score(list("AAB--"), list("AB---"), "-")
    assert [found[k] for k in ("precision", "recall", "f1")] == pytest.approx([50, 100 / 3, 40])
    silent = relations.score(list("A-"), list("--"), "-")
    assert (silent["precision"], silent["f1"]) == (100, 0)


def test_semeval_pools_directions_but_counts_a_wrong_one_as_a_mistake():
    gold = ["A(e1,e2)", "A(e1,e2)", "A(e2,e1)", "B(e1,e2)", "Other"]
    predicted = ["A(e1,e2)", "A(e2,e1)", "A(e2,e1)", "B(e1,e2)", "B(e2,e1)"]
    # A: 2 of 3 found, and 2 of 3 right. B: its one found, and 1 of 2 right.
    assert relations.score(gold, predicted, "Other")["macro_f1"] == pytest.approx(200 / 3)


def test_coreference_on_the_scorers_worked_example():
    found = coreference.score([[set("abc"), set("defg")]], [[set("ab"), set("cd"), set("fghi")]])
    wanted = {"muc": (2 / 5, 2 / 5), "b_cubed": (35 / 12 / 7, 4 / 8), "ceaf_e": (1.3 / 2, 1.3 / 3)}
    for name, pair in wanted.items():
        assert (found[f"{name}_recall"] / 100, found[f"{name}_precision"] / 100) == pytest.approx(
            pair
        )
    assert found["f1"] == pytest.approx(sum(found[f"{name}_f1"] for name in wanted) / 3)


def test_coreference_sums_over_documents_and_allows_empty_ones():
    found = coreference.score([[set("ab")], [set("abcd")], []], [[set("ab")], [], []])
    assert (found["muc_recall"], found["muc_precision"]) == (25, 100)
    assert coreference.score([[]], [[]])["f1"] == 0
