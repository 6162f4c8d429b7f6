import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from jaxleaf.analysis.intervals import share
from jaxleaf.analysis.metrics import cross_entropy, reliability, scores


def test_scores_equal_scikit_learns():
    rng = np.random.default_rng(0)
    truth, predicted = rng.choice(3, 200, p=[0.7, 0.2, 0.1]), rng.choice(4, 200)
    ours = scores(truth, predicted, np.arange(200), list("abcde"))
    assert ours["accuracy"] == reference.accuracy_score(truth, predicted)
    assert ours["macro_f1"] == pytest.approx(reference.f1_score(truth, predicted, average="macro"))
    recall = reference.recall_score(truth, predicted, labels=[0, 1, 2], average="macro")
    assert ours["balanced_accuracy"] == pytest.approx(recall)
    assert (
        ours["confusion"] == reference.confusion_matrix(truth, predicted, labels=range(5)).tolist()
    )
    each = reference.precision_recall_fscore_support(
        truth, predicted, labels=[0, 1, 2], average=None
    )
    for name, values in zip(("precision", "recall", "f1", "count"), each, strict=True):
        assert [ours["per_class"][c][name] for c in "abc"] == pytest.approx(values)
    assert ours["per_class"]["a"]["specificity"] == reference.recall_score(truth > 0, predicted > 0)
    absent = ours["per_class"]["e"]
    assert [absent[name] for name in ("precision", "recall", "f1")] == [None] * 3
    assert (absent["count"], absent["specificity"], absent["intervals"]["f1"]) == (0, 1, None)


def test_a_few_right_answers_prove_no_perfect_score():
    truth = np.arange(12) % 3
    ours = scores(truth, truth, np.arange(12), list("abc"))
    for of in (ours, ours["per_class"]["a"]):
        assert all(low < 0.87 and high == 1 for low, high in of["intervals"].values())


@pytest.mark.parametrize("right", [0, 7, 38, 40])
def test_with_a_photo_to_a_leaf_the_interval_is_clopper_and_pearsons(right):
    exact = stats.binomtest(right, 40).proportion_ci()
    ours = share(np.arange(40) < right, np.arange(40))
    assert ours == pytest.approx((right / 40, *exact), abs=0.01)


def test_more_shots_of_the_same_leaves_narrow_nothing_and_order_is_nothing():
    right, leaves = np.arange(30) < 25, np.arange(30)
    shots = np.random.default_rng(0).permutation(np.repeat(leaves, 4))
    assert share(right[shots], 100 - shots) == pytest.approx(share(right, leaves))


def test_the_interval_covers_the_true_accuracy_when_leaves_differ():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        leaves = np.repeat(np.arange(45), rng.integers(1, 8, 45))
        right = rng.random(len(leaves)) < rng.beta(0.9, 0.1, 45)[leaves]
        _, low, high = share(right, leaves)
        covered += low <= 0.9 <= high
    assert covered >= 94


def test_calibration_error_weighs_each_bins_gap():
    confidence, right = np.array([1.0, 1.0, 1.0, 0.5]), np.array([True, True, False, True])
    assert reliability(confidence, right)["calibration_error"] == pytest.approx(1 / 4 + 1 / 8)


def test_cross_entropy_of_known_logits():
    logits = np.log([[0.5, 0.5], [0.2, 0.8]]) + 1000
    assert cross_entropy(np.array([0, 0]), logits) == pytest.approx(-np.log(0.5 * 0.2) / 2)
