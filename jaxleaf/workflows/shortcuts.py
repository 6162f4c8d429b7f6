"""Looking for shortcuts in a dataset's photos, for `audit`, `train` and `evaluate`."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxleaf.analysis.shortcuts import Shortcut, border_pixels, score_shortcut, size_features
from jaxleaf.data.batches import Indices
from jaxleaf.data.dataset import Dataset
from jaxleaf.data.dealing import deal
from jaxleaf.data.kinship import given_sides

# A smaller forest than `audit`'s, since every run waits for it.
_SHORTCUT_TREES, _SHORTCUT_PHOTOS = 30, 3000
_FEWEST_FOR_SHORTCUTS = 10  # photos on each side


def score_shortcuts(
    dataset: Dataset, train: Indices, test: Indices, trees: int = 100
) -> tuple[Shortcut, ...]:
    """How well each clue, learned from `train`, tells the classes of `test`."""
    used = np.concatenate([train, test])
    batches = np.array_split(used, len(used) // 1024 + 1)
    photos = [dataset.photos[index] for index in used]
    clues = {
        "border pixels": np.concatenate([border_pixels(dataset.thumbnails(b)) for b in batches]),
        "image size": size_features(np.array([(p.width, p.height) for p in photos])),
    }
    fitted, scored = np.split(np.arange(len(used)), [len(train)])
    return tuple(
        score_shortcut(clue, features, dataset.labels[used], fitted, scored, trees)
        for clue, features in clues.items()
    )


def find_shortcuts(dataset: Dataset, train: Indices, test: Indices) -> list[dict[str, Any]]:
    few = train[:: len(train) // _SHORTCUT_PHOTOS + 1]
    return list(map(dataclasses.asdict, score_shortcuts(dataset, few, test, _SHORTCUT_TREES)))


def shortcuts_in_source(
    dataset: Dataset, scored: Indices, groups: Sequence[str]
) -> list[dict[str, Any]]:
    """Learns the clues from the source's training side, or else from half of the scored groups."""
    train, test = np.flatnonzero(np.array(given_sides(dataset.photos)) == "train"), scored
    if np.isin(scored, train).any() or not len(train):
        counts: dict[str, Counter[int]] = {}
        for index, label in zip(scored, dataset.labels[scored].tolist(), strict=True):
            counts.setdefault(groups[index], Counter())[label] += 1
        halves = deal(counts, [1, 1], seed=0)
        in_second = np.array([halves[groups[index]] for index in scored], bool)
        train, test = scored[~in_second], scored[in_second]
    if min(len(train), len(test)) < _FEWEST_FOR_SHORTCUTS:
        return []
    return find_shortcuts(dataset, train, test)
