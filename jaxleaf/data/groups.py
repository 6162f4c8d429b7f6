"""The groups that a split keeps whole, the photos that it leaves out, and what to tell the user."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from jaxleaf.core.plurals import counted
from jaxleaf.data.kinship import Kinship, find_kin
from jaxleaf.data.sets import members
from jaxleaf.data.shots import LONGEST_BURST, count_neighbours, join_runs
from jaxleaf.photos.records import Photo

if TYPE_CHECKING:
    from jaxleaf.data.dataset import Dataset

_LEAKY = (
    "This split by image is leaky: it ignores groups, copies and any given split, so other photos "
    "of a test leaf may be in training, and the score may be too high."
)


class Grouping(NamedTuple):
    groups: list[str]
    reasons: dict[int, str]  # why a photo is left out
    notes: list[str]


def group_by_image(photos: Sequence[Photo]) -> Grouping:
    """Makes each photo a group, named for its content so that its place decides nothing."""
    groups = [""] * len(photos)
    for sha256, twins in members(photo.sha256 for photo in photos).items():
        for number, index in enumerate(twins):
            groups[index] = f"photo-{sha256[:12]}-{number}"
    return Grouping(groups, {}, [_LEAKY])


def group_by_leaf(dataset: "Dataset", sides: Sequence[str], pattern: str, folds: int) -> Grouping:
    """Joins given groups, copies and runs. No group's kept photos lie on two given `sides`."""
    photos, kinship = dataset.photos, find_kin(dataset, pattern)
    leaks = kinship.leaks(sides)
    reasons = {
        index: f"given as {sides[index]}, but a copy of, or in one group with, "
        f"the {sides[other]} photo {photos[other].name}"
        for index, other in leaks.items()
    }
    for copies in kinship.conflicts:
        for index in copies:
            other = next(photos[i] for i in copies if photos[i].label != photos[index].label)
            reasons[index] = f"label conflict: its copy {other.name} is labelled {other.label}"

    # A run is a guess, so it neither widens a given group nor counts as a leak in a given split.
    kin = kinship.kin.tolist()
    known = {number for number, name in zip(kin, kinship.given, strict=True) if name}
    free = {i: side for i, side in enumerate(sides) if kin[i] not in known and i not in reasons}
    numbers, in_runs = join_runs(photos, kinship.kin, free, folds)
    groups = [""] * len(photos)
    for rows in members(numbers.tolist()).values():
        names = [kinship.given[i] for i in rows if kinship.given[i]]
        name = min(names or [f"found-{photos[i].sha256[:12]}" for i in rows])
        for index in rows:
            groups[index] = name

    notes = [*_notes_on_groups(photos, kinship, groups, free, in_runs)]
    if kinship.conflicts:
        notes.append(
            f"Left out for a label conflict: {counted(len(kinship.in_conflict), 'photo')}, "
            "copies of one another under different labels."
        )
    if leaks:
        counts = Counter(sides[index] for index in leaks)
        lost = ", ".join(
            f"{counted(counts[side], 'photo')} given as {side}" for side in sorted(counts)
        )
        notes.append(
            "The given split leaks: groups or copies cross its sides. Its test side is kept. "
            f"Left out: {lost}."
        )
    return Grouping(groups, reasons, notes)


def _notes_on_groups(
    photos: Sequence[Photo],
    kinship: Kinship,
    groups: Sequence[str],
    free: dict[int, str],
    in_runs: Counter[str],
) -> Iterator[str]:
    """What the grouping rests on, and where it may fall short. `free` have no given group."""
    listed, sizes = sum(bool(photo.group) for photo in photos), Counter(groups)
    bases = {
        "the source's groups": listed,
        "group_pattern": sum(map(bool, kinship.given)) - listed,
        "copies": sum(map(len, kinship.copies)),
        **{f"runs of shots by {basis}": count for basis, count in sorted(in_runs.items())},
    }
    rests = ", ".join(
        f"{basis} ({counted(count, 'photo')})" for basis, count in bases.items() if count
    )
    yield "Photos that may show the same leaf form a group, and are kept together. " + (
        f"The photos make {counted(len(sizes), 'group')}, going by {rests}."
        if rests
        else "Here each photo stands alone: no group was given, and no copies or runs were found."
    )

    fix = "If a leaf was shot more than once, give a group column or group_pattern."
    if tested := sum(side == "test" for side in free.values()):
        if (neighbours := count_neighbours(photos, free)) > tested / 10:
            yield (
                "Shot next to a training photo, so maybe of the same leaf: "
                f"{counted(neighbours, 'photo')} on the given test side. {fix}"
            )
    elif (loose := sum(sizes[groups[index]] < LONGEST_BURST for index in free)) > len(photos) / 10:
        yield (
            f"For {counted(loose, 'photo')} the group is only a guess, which may miss other "
            f"shots of the same leaf. {fix}"
        )
