"""Whether a difference in accuracy exceeds the noise, and whether a run had converged."""

import dataclasses
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import stats

from jaxleaf.analysis.intervals import CONFIDENCE

TOLERANCE = 0.01  # a change in validation accuracy that still counts as none
FITTED = 0.98  # the training accuracy at which the loss has little left to teach
FEWEST_CHECKS = 5
_FEWEST_LEAVES = 6  # five that all favour one side are still chance, one time in sixteen


@dataclasses.dataclass(frozen=True)
class Verdict:
    claim: str
    outcome: str  # "holds", "holds in part", "mixed", "fails", "inconclusive" and so on
    evidence: str

    def __str__(self) -> str:
        evidence = (" " * 17 + line for line in textwrap.wrap(self.evidence, 80))
        return "\n".join([f"{self.outcome:<15}{self.claim}", *evidence])


@dataclasses.dataclass(frozen=True)
class Score:
    """Which test examples each seed's model got right.

    Attributes:
        groups: each example's leaf. Photos of one leaf are right or wrong together, so the leaf is
            the unit that a test set samples.
    """

    right: Bool[np.ndarray, "seeds examples"]
    groups: Int[np.ndarray, "examples"]

    @property
    def by_seed(self) -> Float[np.ndarray, "seeds"]:
        return self.right.mean(axis=1)

    @property
    def mean(self) -> float:
        return float(self.right.mean())

    @property
    def spread(self) -> float | None:
        """The standard deviation over seeds, which one seed does not tell."""
        return float(self.by_seed.std(ddof=1)) if len(self.right) > 1 else None


@dataclasses.dataclass(frozen=True)
class Difference:
    """One mean accuracy less another, with its two standard errors.

    Attributes:
        seed_error: from training again; None if either side has one seed.
        test_error: from testing on other leaves.
        margin: half the width of the interval that both make together.
        leaves: how many tell the two apart.
    """

    value: float
    seed_error: float | None
    test_error: float
    margin: float
    leaves: int

    @property
    def exceeds_noise(self) -> bool:
        return abs(self.value) > self.margin and self.leaves >= _FEWEST_LEAVES


@dataclasses.dataclass(frozen=True)
class Result:
    """A score, with what a reader needs to weigh it.

    Attributes:
        unconverged: what `why_unconverged` says of its runs.
        published: the paper's accuracy, if it gives one.
    """

    title: str
    score: Score
    unconverged: str = ""
    published: float | None = None


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Two results under one condition, such as a kind of noise."""

    first: Result
    second: Result
    condition: str = ""
    same_runs: bool = False

    @property
    def difference(self) -> Difference:
        return compare(self.first.score, self.second.score, same_runs=self.same_runs)

    @property
    def published(self) -> float | None:
        first, second = self.first.published, self.second.published
        return None if first is None or second is None else round(first - second, 6)

    @property
    def outcome(self) -> str:
        """Where the first stands: "higher", "lower", "within noise" or "inconclusive"."""
        if self.first.unconverged or self.second.unconverged:
            return "inconclusive"
        if not (difference := self.difference).exceeds_noise:
            return "within noise"
        return "higher" if difference.value > 0 else "lower"


def judge(comparisons: Sequence[Comparison]) -> str:
    """Judges the claim that the first result is the higher in every one of the comparisons."""
    outcomes = {comparison.outcome for comparison in comparisons}
    if "lower" in outcomes:
        return "fails"
    if "inconclusive" in outcomes:
        return "inconclusive"
    if "higher" not in outcomes:
        return "not shown"
    return "holds in part" if "within noise" in outcomes else "holds"


def compare(first: Score, second: Score, *, same_runs: bool = False) -> Difference:
    """Returns `first - second`, with a t interval on Welch and Satterthwaite's degrees of freedom.

    Chance agreement between one seed and one leaf counts in both errors, so the interval errs on
    the wide side.

    Args:
        same_runs: both scores come from the same trained networks, so seeds are paired too.
    """
    by_seed = [first.by_seed - second.by_seed] if same_runs else [first.by_seed, second.by_seed]
    of_seeds = [(float(x.var(ddof=1)) / len(x), len(x) - 1) for x in by_seed if len(x) > 1]
    of_test = _sampling_variance(first, second)
    parts = [of_test, *of_seeds]
    variance = sum(part for part, _ in parts)
    margin = 0.0 if of_test[1] else math.inf
    if variance:
        freedom = variance**2 / sum(part**2 / count for part, count in parts if part)
        margin += float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom)) * math.sqrt(variance)
    seed_error = math.sqrt(sum(part for part, _ in of_seeds))
    return Difference(
        first.mean - second.mean,
        seed_error if len(of_seeds) == len(by_seed) else None,
        math.sqrt(of_test[0]),
        margin,
        _telling_leaves(first, second),
    )


def _telling_leaves(first: Score, second: Score) -> int:
    """The leaves on which the scores differ or, for two test sets, the leaves of the smaller."""
    if not np.array_equal(first.groups, second.groups):
        return min(len(np.unique(score.groups)) for score in (first, second))
    return len(np.unique(first.groups[first.right.mean(axis=0) != second.right.mean(axis=0)]))


def _sampling_variance(first: Score, second: Score) -> tuple[float, int]:
    """The cluster-robust variance of the difference, and its degrees of freedom.

    Each leaf's pulls on the two means are subtracted before they are squared. That pairs the leaves
    that both tests hold, and leaves the others independent.
    """
    pulls = [
        (score.right.mean(axis=0) - score.mean) / len(score.groups) for score in (first, second)
    ]
    leaves, leaf_of = np.unique(np.concatenate([first.groups, second.groups]), return_inverse=True)
    by_leaf = np.bincount(leaf_of, np.concatenate([pulls[0], -pulls[1]]))
    freedom = len(leaves) - 1
    return float(np.square(by_leaf).sum()) * len(leaves) / freedom if freedom else 0.0, freedom


def paired_p_value(gains: Int[np.ndarray, "photos"], groups: Int[np.ndarray, "photos"]) -> float:
    """The chance of so large a lead, either way, if each leaf were as likely to favour each model.

    The test is exact, and with one photo to a leaf it is McNemar's.

    Args:
        gains: 1 where the first model alone is right, -1 where the second is, and 0 elsewhere.
    """
    leads = np.abs(np.bincount(groups, gains)).astype(int)
    chances = np.ones(1)  # of each sum of the leads that fall to the first model
    for size, count in zip(*np.unique(leads[leads > 0], return_counts=True), strict=True):
        of_size = np.zeros(size * count + 1)
        of_size[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, of_size)
    totals = 2 * np.arange(len(chances)) - leads.sum()
    return min(float(chances[np.abs(totals) >= abs(gains.sum())].sum()), 1.0)


def holm(p_values: Float[np.ndarray, "tests"]) -> Float[np.ndarray, "tests"]:
    """Raises p-values so that many tests together err no more often than one (Holm 1979)."""
    order = np.argsort(p_values)
    raised = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(raised, 1)[np.argsort(order)]


def why_unconverged(
    validation: Float[np.ndarray, "seeds checks"],
    training: Float[np.ndarray, "seeds checks"],
    baseline: float,
    annealed: bool = True,
) -> str:
    """Returns why more training might still change the score, or "" if the runs had converged.

    A learning rate that falls to zero flattens any curve, so a flat end is not enough. There must
    also be a sign that the schedule cannot give: the training photos are fitted, or the curve was
    already as high at half time, when the rate was still large.

    Args:
        validation: accuracies, at evenly spaced steps up to the last.
        training: accuracies on training photos, at the same steps.
        baseline: the accuracy of always naming the largest class.
        annealed: whether the rate fell. If not, single checks jitter to the end, so the means of
            five stretches are compared, allowing for twice the standard error of a difference.
    """
    curve, tolerance = validation.mean(axis=0), TOLERANCE
    if len(curve) < FEWEST_CHECKS:
        return "too few validations to tell"
    if training[:, -1].min() < (1 + baseline) / 2:
        return "barely learned its training photos"
    if not annealed:
        jitter = np.diff(curve[len(curve) // 2 :]).std(ddof=1)
        tolerance += 2 * jitter / math.sqrt(len(curve) // FEWEST_CHECKS)
        curve = np.array([stretch.mean() for stretch in np.array_split(curve, FEWEST_CHECKS)])
    if curve[-1] < curve.max() - tolerance:
        return "ended below its best validation"
    if curve[-1] > curve[: len(curve) * 4 // 5].max() + tolerance:
        return "still rising in the last fifth"
    rose_late = curve[-1] > curve[: len(curve) // 2].max() + tolerance
    if rose_late and training[:, -1].mean() < FITTED:
        return "rose in the second half, and had not fitted its training photos"
    return ""
