"""Splitting a dataset so that the test score is one of leaves that the model has never seen."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxleaf.core.errors import UserError
from jaxleaf.core.plurals import counted
from jaxleaf.data.batches import Indices
from jaxleaf.data.dealing import deal
from jaxleaf.data.groups import group_by_image, group_by_leaf
from jaxleaf.data.kinship import given_sides
from jaxleaf.photos.records import SPLITS, LeftOut, Photo

if TYPE_CHECKING:
    from jaxleaf.data.dataset import Dataset


@dataclass(frozen=True)
class Split:
    """Each of a dataset's photos is on one side, or left out. Sides are sorted indices."""

    train: Indices
    validation: Indices
    test: Indices
    groups: tuple[str, ...]  # one for each photo
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]  # sentences for the user


def split_dataset(
    dataset: "Dataset",
    *,
    seed: int,
    split_by: str = "group",
    validation_fraction: float = 0.1,
    test_fraction: float = 0.2,
    group_pattern: str = "",
    folds: int = 0,
    fold: int = 0,
) -> Split:
    """Returns a stratified split in which no group is on two sides.

    A given split is kept, and any side that it lacks is carved from its training side.

    Args:
        dataset: the photos.
        seed: chooses among the possible splits. The photos' order and place do not.
        split_by: "group", or "image" for the papers' leaky protocol.
        validation_fraction: of all photos.
        test_fraction: of all photos; unused with `folds`.
        group_pattern: a regular expression that finds a group's name in a photo's path.
        folds: if not 0, the number of parts to deal all photos into, whatever split is given.
        fold: the part, from 0, that is the test side.
    """
    photos = dataset.photos
    shares = _shares(validation_fraction, 1 / folds if folds else test_fraction)
    if split_by not in ("group", "image"):
        raise UserError(f"split_by is '{split_by}'. Set it to 'group' or 'image'.")
    if folds and not 0 <= fold < folds:
        raise UserError(f"There is no fold {fold}. Choose one from 0 to {folds - 1}.")
    if len(dataset.classes) < 2:
        raise UserError(
            f"A classifier needs two classes or more, and {dataset.source} has only "
            f"{_listed(dataset.classes) or 'unreadable photos'}. Put each class's photos, the "
            "healthy ones too, in a folder of their own, and give the folder above them."
        )

    given = given_sides(photos) if split_by == "group" and not folds else ["train"] * len(photos)
    if split_by == "image":
        groups, reasons, notes = group_by_image(photos)
    else:
        groups, reasons, notes = group_by_leaf(dataset, given, group_pattern, folds)
    sides = {index: side for index, side in enumerate(given) if index not in reasons}
    if folds and split_by == "group" and any(photo.split for photo in photos):
        notes.append("The source's own split is set aside, so that the folds test every photo.")
    if set(given) != {"train"}:
        notes.insert(0, _note_on_given(photos, set(sides.values()), shares))

    def lacking() -> list[str]:
        return [side for side in shares if side == "train" or side not in sides.values()]

    def carve(shares: Sequence[float]) -> dict[int, int]:
        counts: dict[str, Counter[int]] = {}
        pool = [index for index, side in sides.items() if side == "train"]
        for index, label in zip(pool, dataset.labels[pool].tolist(), strict=True):
            counts.setdefault(groups[index], Counter())[label] += 1
        parts = deal(counts, shares, seed)
        return {index: parts[groups[index]] for index in pool}

    # A class needs a group for each side; but where the test side is given, training is enough.
    needed = max(len(lacking()), folds) if "test" in lacking() else 1
    _check_sizes(dataset, groups, sides, reasons, needed)
    if folds:
        sides |= {index: "test" for index, part in carve([1] * folds).items() if part == fold}
    missing = lacking()
    sides |= {i: missing[part] for i, part in carve([shares[side] for side in missing]).items()}

    train, validation, test = (
        np.array([index for index in sides if sides[index] == side], np.int64) for side in SPLITS
    )
    notes.extend(_check_sides(dataset, sides, list(shares)))
    left_out = tuple(LeftOut(photos[index].path, reasons[index]) for index in sorted(reasons))
    return Split(train, validation, test, tuple(groups), left_out, tuple(notes))


def _shares(validation: float, test: float) -> dict[str, float]:
    """The sides to fill, in the order in which a scarce class goes to them."""
    if not (validation >= 0 and 0 < test < 1 - validation):
        raise UserError(
            f"A validation share of {validation:g} and a test share of {test:g} make no split. "
            "Keep both above 0 and their sum below 1, and use two folds or more."
        )
    shares = {"train": 1 - validation - test, "test": test, "validation": validation}
    return {side: share for side, share in shares.items() if share}


def _note_on_given(photos: Sequence[Photo], present: set[str], shares: dict[str, float]) -> str:
    note = "The source's own split is kept."
    if unplaced := sum(not photo.split for photo in photos):
        note += f" Its training side takes the {counted(unplaced, 'photo')} with no split."
    if lacking := [side for side in shares if side not in present]:
        note += f" The {' and '.join(lacking)} photos are carved from its training side."
    return note


def _check_sizes(
    dataset: "Dataset", groups: list[str], sides: dict[int, str], left: dict[int, str], needed: int
) -> None:
    pool = [(dataset.photos[i].label, groups[i]) for i, side in sides.items() if side == "train"]
    sizes, spread = Counter(label for label, _ in pool), Counter(label for label, _ in set(pool))
    lost = Counter(dataset.photos[index].label for index in left)
    small = [
        f"'{label}' has {counted(sizes[label], 'photo')} to train on"
        + (f", in {counted(spread[label], 'group')}" if spread[label] < sizes[label] else "")
        + (f", after {lost[label]} left out as leaks or label conflicts" if lost[label] else "")
        for label in dataset.classes
        if spread[label] < needed
    ]
    if small:
        raise UserError(
            f"A class is too small to split: {'; '.join(small)}. Each needs at least {needed}, of "
            "different leaves; copies, and the photos of one group, count as one. Add photos, or "
            "merge or remove the class. `jaxleaf audit` lists the copies, leaks and conflicts."
        )


def _check_sides(dataset: "Dataset", sides: dict[int, str], wanted: list[str]) -> Iterator[str]:
    """Refuses a split that cannot be trained and scored, and yields a note on any lesser gap."""
    filled = {(side, dataset.photos[index].label) for index, side in sides.items()}
    for side in wanted:
        absent = [label for label in dataset.classes if (side, label) not in filled]
        if absent and (side == "train" or len(absent) == len(dataset.classes)):
            raise UserError(
                f"The groups are too few to split: they leave the {side} side no photo of "
                f"{_listed(absent)}. Add photos of other leaves, or give smaller groups."
            )
        if absent:
            yield f"The {side} side has no photo of {_listed(absent)}."


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(f"'{label}'" for label in labels)
