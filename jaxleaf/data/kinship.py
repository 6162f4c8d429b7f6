"""Which photos belong together, and which of them contradict a label or a given split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from jaxleaf.core.errors import UserError
from jaxleaf.data.duplicates import find_copies
from jaxleaf.data.sets import Numbers, Sets, members
from jaxleaf.photos.names import class_key
from jaxleaf.photos.records import SPLITS, Photo

if TYPE_CHECKING:
    from jaxleaf.data.dataset import Dataset


@dataclass(frozen=True)
class Kinship:
    """What is known, not guessed, of the photos that belong together. Photos are indices."""

    kin: Numbers  # given groups and copies, joined
    given: list[str]  # each photo's group by the source or the pattern, or ""
    copies: list[list[int]]  # each set of two or more
    conflicts: list[list[int]]  # those sets that have more than one label

    @property
    def in_conflict(self) -> set[int]:
        return {index for copies in self.conflicts for index in copies}

    def leaks(self, sides: Sequence[str]) -> dict[int, int]:
        """Returns each photo whose kin lie on a later side, with one of those that lie last.

        Training is before validation, and validation before test. Photos in conflict do not count.
        """
        ranks, in_conflict = [SPLITS.index(side) for side in sides], self.in_conflict
        leaks = {}
        for kin in members(self.kin.tolist()).values():
            if kept := [index for index in kin if index not in in_conflict]:
                last = max(kept, key=ranks.__getitem__)
                leaks.update({index: last for index in kept if ranks[index] < ranks[last]})
        return dict(sorted(leaks.items()))


def find_kin(dataset: "Dataset", group_pattern: str = "") -> Kinship:
    """Joins the source's groups, the pattern's groups, and copies."""
    photos = dataset.photos
    # Several sources' names start with the source's number, which is none of the user's.
    numbered = dataset.origins.any()
    names = [photo.name.partition("/")[2] if numbered else photo.name for photo in photos]
    listed, matched = [photo.group for photo in photos], _match_pattern(names, group_pattern)
    copies = [rows for rows in members(find_copies(dataset).tolist()).values() if len(rows) > 1]
    # One table for both kinds of name, so that a name in split.csv stands for one group.
    named = members(map(class_key, listed + matched))  # "Plant 7" is "plant 7"
    named.pop("", None)
    kin = Sets(len(photos))
    for first, *others in [*copies, *named.values()]:
        for other in others:
            kin.join(first % len(photos), other % len(photos))
    return Kinship(
        kin.numbers(),
        given=[group or match for group, match in zip(listed, matched, strict=True)],
        copies=copies,
        conflicts=[rows for rows in copies if len({photos[i].label for i in rows}) > 1],
    )


def given_sides(photos: Sequence[Photo]) -> list[str]:
    """Returns each photo's side by the source. A photo with none is on the training side."""
    return [photo.split or "train" for photo in photos]


def _match_pattern(names: Sequence[str], pattern: str) -> list[str]:
    """Returns what the pattern's brackets, or else all of it, match in each path; "" if nothing."""
    if not pattern:
        return [""] * len(names)
    fix = r"Give a regular expression such as 'plant_(\d+)', whose brackets hold the group's name."
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UserError(f"group_pattern '{pattern}' is not valid: {error}. {fix}") from None
    matches = [expression.search(name) for name in names]
    found = ["/".join(filter(None, m.groups() or [m[0]])).strip() if m else "" for m in matches]
    if not any(found):
        raise UserError(
            f"group_pattern '{pattern}' matches no photo's path, such as '{names[0]}'. {fix}"
        )
    return found
