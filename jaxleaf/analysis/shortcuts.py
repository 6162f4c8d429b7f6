"""Shortcuts: how well the class can be told from things that are not the leaf."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int, Real, UInt8

_MOST_PER_TREE = 10_000  # photos; bounds the time on a large set


@dataclass(frozen=True)
class Shortcut:
    clue: str
    accuracy: float  # on the test photos
    chance: float  # the largest class's share of them: the most that one constant answer scores
    count: int
    found: bool  # whether the lead over chance is both large and beyond luck


def border_pixels(
    images: UInt8[np.ndarray, "photos height width 3"],
) -> UInt8[np.ndarray, "photos 24"]:
    """The four corners and the middle of each edge, after Noyan 2022 (arXiv:2206.04374)."""
    height, width = images.shape[1:3]
    rows = [0, 0, 0, height // 2, height // 2, -1, -1, -1]
    columns = [0, width // 2, -1, 0, -1, 0, width // 2, -1]
    return images[:, rows, columns].reshape(len(images), 24)


def size_features(sizes: Int[np.ndarray, "photos 2"]) -> Real[np.ndarray, "photos 4"]:
    """Width, height, area and shape."""
    width, height = sizes.T
    return np.stack([width, height, width * height, width / height], axis=1)


def score_shortcut(
    clue: str,
    features: Real[np.ndarray, "photos features"],
    labels: Int[np.ndarray, " photos"],
    train: Int[np.ndarray, " train"],
    test: Int[np.ndarray, " test"],
    trees: int = 100,
) -> Shortcut:
    """Fits a random forest to the training photos' features, and scores it on the test photos."""
    from sklearn.ensemble import RandomForestClassifier  # a second to import

    each = min(len(train), _MOST_PER_TREE)
    forest = RandomForestClassifier(trees, max_samples=each, random_state=0)
    forest.fit(features[train], labels[train])
    accuracy = float(np.mean(forest.predict(features[test]) == labels[test]))
    chance = float(np.bincount(labels[test]).max() / len(test))
    return _judge(clue, accuracy, chance, len(test))


def pool_shortcuts(folds: Sequence[Shortcut]) -> Shortcut:
    """One clue's score over the test photos of all folds."""
    counts = [fold.count for fold in folds]
    accuracy, chance = np.average([(f.accuracy, f.chance) for f in folds], 0, counts).tolist()
    return _judge(folds[0].clue, accuracy, chance, sum(counts))


def _judge(clue: str, accuracy: float, chance: float, count: int) -> Shortcut:
    luck = 2.5 * np.sqrt(chance * (1 - chance) / count)
    # A tenth of the way from chance to a perfect score is worth a user's attention.
    found = bool(accuracy - chance > max(luck, (1 - chance) / 10))
    return Shortcut(clue, accuracy, chance, count, found)
