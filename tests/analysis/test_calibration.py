import numpy as np
import pytest
from scipy import stats

from jaxleaf.analysis import calibration
from jaxleaf.analysis.calibration import calibrate, probabilities_of


def honest_answers(seed, count, sharpness=5):
    """Logits, and classes drawn with exactly the probabilities that those give."""
    rng = np.random.default_rng(seed)
    logits = sharpness * rng.normal(size=(count, 4))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("overconfidence", [0.3, 1, 4])
def test_the_temperature_undoes_a_known_overconfidence(overconfidence):
    logits, truth = honest_answers(0, 5000)
    found = calibration.fit_temperature(overconfidence * logits, truth)
    assert found == pytest.approx(overconfidence, rel=0.06)


def test_a_few_right_answers_claim_neither_certainty_nor_an_error_rate():
    truth = np.arange(8) % 2
    logits = 30 * np.eye(2)[truth]
    fitted = calibrate(logits, truth, np.arange(8), 0.02)
    assert probabilities_of(logits, fitted.temperature).max() == pytest.approx(9 / 10)
    assert fitted.error_rate is None and "8 validation photos are too few to" in fitted.note


def test_the_claimed_error_rate_holds_on_new_photos():
    new_logits, new_truth = honest_answers(999, 20_000)
    rates, shares = [], []
    for seed in range(40):
        fitted = calibrate(*honest_answers(seed, 1000), np.arange(1000), 0.05)
        assert fitted.error_rate == 0.05
        sure = probabilities_of(new_logits, fitted.temperature).max(axis=1) >= fitted.unsure_below
        rates.append(np.mean(new_logits.argmax(axis=1)[sure] != new_truth[sure]))
        shares.append(sure.mean())
    assert np.mean(np.array(rates) <= 0.05) >= 0.9
    assert np.mean(shares) > 0.6  # and not by doubting everything


def test_repeats_of_a_few_leaves_support_no_claim():
    truth = np.arange(400) % 2
    logits = 9 * np.eye(2)[truth]
    assert calibrate(logits, truth, np.arange(400), 0.02).error_rate == 0.02
    assert calibrate(logits, truth, np.arange(400) % 20, 0.02).error_rate is None
    logits[0] = logits[1]  # one mistake does not show that the others are independent
    assert calibrate(logits, truth, np.arange(400) % 20, 0.02).error_rate is None


def test_a_toss_up_between_two_classes_is_never_sure():
    truth = np.arange(400) % 2
    assert calibrate(9 * np.eye(2)[truth], truth, np.arange(400), 0.02).unsure_below == 0.7


def test_a_model_that_guesses_claims_nothing():
    logits, _ = honest_answers(0, 2000)
    fitted = calibrate(logits, np.arange(2000) % 4, np.arange(2000), 0.02)
    assert fitted.error_rate is None and "errs too often" in fitted.note
    assert probabilities_of(logits, fitted.temperature).max() < fitted.unsure_below


def test_the_bound_is_clopper_and_pearsons():
    exact = [stats.binomtest(k, 50).proportion_ci().high for k in (0, 3, 50)]
    bounds = calibration.error_bound(np.array([0.0, 3, 50]), np.full(3, 50.0))
    np.testing.assert_allclose(bounds, exact, rtol=1e-6)
