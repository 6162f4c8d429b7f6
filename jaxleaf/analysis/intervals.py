"""95% intervals by a bootstrap over groups, since photos of one leaf are right or wrong together.

Each draw gives each group a random weight (the Bayesian bootstrap: Rubin 1981). No bootstrap can
draw a mistake that it never saw, so the lower end is found with one more group that is all wrong,
and the upper end with one that is all right. With one photo to a group, that is Clopper and
Pearson's interval.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

CONFIDENCE = 0.95
_DRAWS = 10_000
_TAIL = (1 - CONFIDENCE) / 2

Groups = Int[np.ndarray, "photos"]


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Draws(NamedTuple):
    """Some ratios, as measured and as drawn; NaN where there was nothing to count."""

    values: Float[np.ndarray, "ratios"]
    plain: Float[np.ndarray, "draws ratios"]
    worse: Float[np.ndarray, "draws ratios"]  # with the group that is all wrong
    better: Float[np.ndarray, "draws ratios"]

    def map(self, rising: Callable[[np.ndarray], np.ndarray]) -> "Draws":
        return Draws(*map(rising, self))

    def each(self) -> list[Interval | None]:
        columns = zip(self.values, self.worse.T, self.better.T, strict=True)
        return [None if np.isnan(value) else _interval(value, *ends) for value, *ends in columns]

    def mean(self) -> Interval:
        """Of the ratios' mean. The extra group goes to the one ratio that it moves most."""
        values, plain, worse, better = (x[..., ~np.isnan(self.values)] for x in self)
        down, up = (worse - plain).min(axis=1), (better - plain).max(axis=1)
        ends = (plain.mean(axis=1) + shift / len(values) for shift in (down, up))
        return _interval(values.mean(), *ends)


def resample(
    marks: Shaped[np.ndarray, "photos ratios"],
    counted: Bool[np.ndarray, "photos ratios"],
    groups: Groups,
    worst: int = 0,
) -> Draws:
    """Draws the mean mark of each column's counted photos. A mark is from `worst` to 1."""
    _, leaves = np.unique(groups, return_inverse=True)
    tallies = np.zeros((leaves.max() + 1, 2 * marks.shape[1]), np.int32)
    np.add.at(tallies, leaves, np.hstack([marks * counted, counted]).astype(np.int32))
    # Groups with the same tallies share a draw, as a sum of exponential weights is a gamma. That
    # is quick, and makes the result independent of the photos' order and the groups' names.
    kinds, repeats = np.unique(tallies, axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    weights = rng.standard_gamma(repeats, (_DRAWS, len(repeats)))
    gained, total = np.split(weights @ kinds, 2, axis=1)
    sums, sizes = np.split(tallies, 2, axis=1)
    with np.errstate(invalid="ignore"):
        usual_size = sizes.sum(axis=0) / (sizes > 0).sum(axis=0)
        extra = rng.standard_exponential((_DRAWS, 1)) * usual_size[None]
        return Draws(
            sums.sum(axis=0) / sizes.sum(axis=0),
            gained / total,
            (gained + worst * extra) / (total + extra),
            (gained + extra) / (total + extra),
        )


def share(marks: Shaped[np.ndarray, "photos"], groups: Groups, worst: int = 0) -> Interval:
    """The mean of at least one photo's marks: an accuracy, say."""
    return resample(marks[:, None], np.ones((len(marks), 1), bool), groups, worst).mean()


def _interval(value: np.floating, worse: np.ndarray, better: np.ndarray) -> Interval:
    low, high = np.quantile(worse, _TAIL).round(4), np.quantile(better, 1 - _TAIL).round(4)
    return Interval(float(value), float(min(low, value)), float(max(high, value)))
