"""Making a model's confidence mean what it says, and choosing below which one it is unsure."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

# The bound on the error rate is the upper end of a 95% interval. Few thresholds are tried, since
# among many one would pass by luck.
LEVEL = 0.975
THRESHOLDS = np.array([0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99])
UNSURE_WITHOUT_A_CLAIM = 0.8
_TEMPERATURES = 0.05, 20


class Calibration(NamedTuple):
    """What the validation photos told of a model's confidence.

    Attributes:
        temperature: divides the logits.
        unsure_below: the confidence under which an answer is unsure.
        error_rate: what the other answers stay under, on photos like those; None if not shown.
        note: that claim, or why there is none, in words.
    """

    temperature: float = 1.0
    unsure_below: float = UNSURE_WITHOUT_A_CLAIM
    error_rate: float | None = None
    note: str = ""


def probabilities_of(
    logits: Float[Any, "photos classes"], temperature: float
) -> Float[Any, "photos classes"]:
    """`softmax(logits / temperature)`, for NumPy's arrays or JAX's."""
    xp = logits.__array_namespace__()
    odds = xp.exp((logits - logits.max(axis=1, keepdims=True)) / temperature)
    return odds / odds.sum(axis=1, keepdims=True)


def calibrate(
    logits: Float[np.ndarray, "photos classes"],
    truth: Int[np.ndarray, "photos"],
    groups: Int[np.ndarray, "photos"],
    error_rate: float,
) -> Calibration:
    """Fits the temperature and the threshold to validation photos, of the leaves in `groups`."""
    temperature = fit_temperature(logits, truth)
    confidence = probabilities_of(logits, temperature).max(axis=1)
    wrong = logits.argmax(axis=1) != truth
    worth = 1 / design_effect(wrong, groups)
    threshold = choose_threshold(confidence, wrong, error_rate, worth)
    if threshold is not None:
        note = (
            f"Answers below {threshold:.0%} confidence are marked unsure. On photos like the "
            f"validation ones, at most {100 * error_rate:g}% of the others should be wrong."
        )
        return Calibration(temperature, threshold, error_rate, note)
    too_few = error_bound(np.zeros(1), np.array([worth * len(truth)]))[0] > error_rate
    cause = "are too few" if too_few else "are too few, or the model errs too often on them,"
    note = (
        f"The model claims no error rate: its {len(truth):,} validation photos {cause} to show "
        f"one of {100 * error_rate:g}%. Answers below {UNSURE_WITHOUT_A_CLAIM:.0%} confidence are "
        "marked unsure."
    )
    return Calibration(temperature, note=note)


def fit_temperature(
    logits: Float[np.ndarray, "photos classes"], truth: Int[np.ndarray, "photos"]
) -> float:
    """Minimises the cross-entropy of `logits / T` (Guo et al. 2017).

    As in Platt's method, n photos vouch for a probability of no more than (n + 1) / (n + 2). A few
    right answers would otherwise drive every confidence to 1.
    """
    count, classes = logits.shape
    doubt = 1 / (count + 2)
    targets = np.where(truth[:, None] == np.arange(classes)[None], 1 - doubt, doubt / (classes - 1))
    low, high = _TEMPERATURES
    for _ in range(30):  # the loss is convex in 1 / T, so its slope changes sign once
        middle = (low * high) ** 0.5
        too_sure = ((probabilities_of(logits, middle) - targets) * logits).sum() > 0
        low, high = (middle, high) if too_sure else (low, middle)
    return float(middle)


def choose_threshold(
    confidence: Float[np.ndarray, "photos"],
    wrong: Bool[np.ndarray, "photos"],
    error_rate: float,
    worth: float = 1.0,
) -> float | None:
    """Returns the lowest of `THRESHOLDS` above which the error rate is shown to hold, if any.

    Args:
        worth: how many independent photos each one counts for.
    """
    sure = confidence[None] >= THRESHOLDS[:, None]
    bounds = error_bound(worth * sure[:, wrong].sum(axis=1), worth * sure.sum(axis=1))
    return next(iter(THRESHOLDS[bounds <= error_rate].tolist()), None)


def error_bound(
    errors: Float[np.ndarray, "cases"], counts: Float[np.ndarray, "cases"]
) -> Float[np.ndarray, "cases"]:
    """Clopper and Pearson's upper bound on an error rate, at `LEVEL`."""
    from scipy.special import betaincinv

    return np.where(errors < counts, betaincinv(errors + 1, counts - errors, LEVEL), 1.0)


def design_effect(wrong: Bool[np.ndarray, "photos"], groups: Int[np.ndarray, "photos"]) -> float:
    """How many photos it takes to tell as much as one independent photo (Kish 1965).

    Photos of one leaf tend to be wrong together, and a few errors cannot show that they are not.
    So one more leaf is counted, all of whose photos are wrong.
    """
    _, leaves = np.unique(groups, return_inverse=True)
    by_leaf, size = np.bincount(leaves, wrong - wrong.mean()), len(wrong) / (leaves.max() + 1)
    return max(float((np.square(by_leaf).sum() + size**2) / (len(wrong) * wrong.var() + size)), 1.0)
