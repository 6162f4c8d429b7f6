"""`compare`: whether models differ, by a paired test on the test photos that they share."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxleaf.analysis.comparisons import holm, paired_p_value
from jaxleaf.analysis.intervals import CONFIDENCE, Groups, Interval, share
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import read_json
from jaxleaf.core.plurals import counted
from jaxleaf.core.runs import METRICS, PathLike
from jaxleaf.data.sets import Sets, members
from jaxleaf.photos.names import class_key
from jaxleaf.reports.pages import printable
from jaxleaf.reports.summary import percent
from jaxleaf.workflows.marks import Mark, read_marks

_SAME_PHOTOS = (
    "Train with the same --data and split_seed; or `evaluate` each model on the same new photos, "
    "and compare the folders that it writes."
)


@dataclasses.dataclass(frozen=True)
class Pair:
    """Two runs, on the test photos that both have under the same label.

    Attributes:
        accuracies: of the first and the second, on those photos.
        alone_right: how many of them only the first got right, and how many only the second.
        difference: the first's accuracy less the second's, with its 95% interval.
        p_value: raised by Holm's method if several pairs were tested.
        unshared: each run's test photos that are not among them.
        relabelled: those of them that both runs have, but under different labels.
    """

    first: str
    second: str
    photos: int
    groups: int
    accuracies: tuple[float, float]
    alone_right: tuple[int, int]
    difference: Interval
    p_value: float
    unshared: tuple[int, int]
    relabelled: int

    @property
    def better(self) -> str | None:
        """The run that is shown to be the more accurate, if either is."""
        if self.p_value >= 1 - CONFIDENCE:
            return None
        return self.first if self.difference.value > 0 else self.second

    def lines(self) -> list[str]:
        verdict = f"{self.better} is better" if self.better else "No difference is shown"
        chance = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        lead, low, high = (f"{100 * x:+.1f}" for x in self.difference)
        lines = [
            f"{verdict} ({chance}).",
            f"{' against '.join(map(percent, self.accuracies))} on the same "
            f"{counted(self.photos, 'photo')}, in {counted(self.groups, 'group')}: {lead} points "
            f"(95% interval {low} to {high}).",
            "The first alone is right on {:,}, and the second alone on {:,}.".format(
                *self.alone_right
            ),
        ]
        if any(self.unshared):
            lines.append(
                "Their test photos are not all the same. Left out: {:,} of the first's and {:,} of "
                "the second's".format(*self.unshared)
                + (f", {self.relabelled:,} of each for unlike labels." if self.relabelled else ".")
            )
        return [f"{self.first} against {self.second}", *(f"  {line}" for line in lines)]


@dataclasses.dataclass(frozen=True)
class Comparisons:
    pairs: tuple[Pair, ...]  # every two runs that share a test photo
    notes: tuple[str, ...]

    def __str__(self) -> str:
        lines = [line for pair in self.pairs for line in (*pair.lines(), "")]
        return "\n".join(map(printable, [*lines, *self.notes]))


def compare(*runs: PathLike) -> Comparisons:
    """Tests whether each two runs differ in accuracy. A photo is known by its bytes, not its place.

    Args:
        *runs: folders that `train` or `evaluate` wrote. A cross-validated run gives the answers of
            all its folds.
    """
    folders = [Path(run).expanduser() for run in runs]
    if len(folders) < 2 or len({folder.resolve() for folder in folders}) < len(folders):
        raise UserError("compare needs two runs or more, each given once: compare RUN RUN.")
    marks = {str(folder): _by_photo(read_marks(folder)) for folder in folders}
    pairs, notes = [], []
    for first, second in itertools.combinations(marks, 2):
        if pair := _pair(first, second, marks[first], marks[second]):
            pairs.append(pair)
        else:
            notes.append(f"{first} and {second} share no test photo under the same label.")
    if notes:
        notes.append(_SAME_PHOTOS)
    if not pairs:
        raise UserError(" ".join(notes))
    if len(pairs) > 1:
        notes.append(f"The p-values allow for {len(pairs)} comparisons; the intervals do not.")
    notes += [
        f"{folder} was split by image, which leaks: its accuracy may be too high."
        for folder in folders
        if read_json(folder / METRICS).get("leaky")
    ]
    notes.append("This compares trained models. Another seed can move a recipe's score as well.")
    raised = holm(np.array([pair.p_value for pair in pairs])).tolist()
    pairs = [dataclasses.replace(x, p_value=p) for x, p in zip(pairs, raised, strict=True)]
    return Comparisons(tuple(pairs), tuple(notes))


def _by_photo(marks: Sequence[Mark]) -> dict[tuple[str, int], Mark]:
    """Identical files are told apart by number."""
    twins = members(mark.sha256 for mark in marks)
    return {(sha, n): marks[row] for sha, rows in twins.items() for n, row in enumerate(rows)}


def _pair(
    first: str, second: str, ours: dict[tuple[str, int], Mark], theirs: dict[tuple[str, int], Mark]
) -> Pair | None:
    both = [(ours[photo], theirs[photo]) for photo in ours if photo in theirs]
    shared = [(a, b) for a, b in both if class_key(a.truth) == class_key(b.truth)]
    if not shared:
        return None
    right = np.array([(a.right, b.right) for a, b in shared], int)
    gains, groups = right[:, 0] - right[:, 1], _joint_groups(shared)
    return Pair(
        first,
        second,
        photos=len(shared),
        groups=len(np.unique(groups)),
        accuracies=(float(right[:, 0].mean()), float(right[:, 1].mean())),
        alone_right=(int((gains > 0).sum()), int((gains < 0).sum())),
        difference=share(gains, groups, worst=-1),
        p_value=paired_p_value(gains, groups),
        unshared=(len(ours) - len(shared), len(theirs) - len(shared)),
        relabelled=len(both) - len(shared),
    )


def _joint_groups(shared: Sequence[tuple[Mark, Mark]]) -> Groups:
    """Photos that either run holds to be of one leaf count as one."""
    groups = Sets(len(shared))
    for of_run in zip(*shared, strict=True):
        for one, *others in members(mark.group for mark in of_run).values():
            for other in others:
                groups.join(one, other)
    return groups.numbers()
