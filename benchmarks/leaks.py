"""Splits a folder with no groups given, and judges the split by a table that knows the leaves.

    python -m benchmarks.leaks FOLDER TABLE [--seeds=5]

A leak is a test photo of a leaf that also has a photo in training.
"""

import dataclasses
from typing import Any

import numpy as np

from benchmarks.flags import parser_for
from jaxleaf.data.dataset import Dataset, open_dataset
from jaxleaf.data.sets import members
from jaxleaf.data.signatures import match_signatures, sign_photos
from jaxleaf.data.splits import split_dataset


def stretch(dataset: Dataset, size: int, seed: int) -> Dataset:
    """A small set: from each class, `size` photos in a row by PlantVillage's names."""
    rng, rows = np.random.default_rng(seed), []
    for indices in members(dataset.labels.tolist()).values():
        indices.sort(key=lambda index: dataset.photos[index].name.split("___")[-1])
        start = rng.integers(max(len(indices) - size, 1))
        rows += indices[start : start + size]
    return dataclasses.replace(
        dataset.only(rows), fingerprint=f"{dataset.fingerprint}-{size}-{seed}"
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder")
    parser.add_argument("table", help="lists the same photos, with a group for each leaf")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    dataset, truth = open_dataset(arguments.folder, 64), open_dataset(arguments.table, 64)
    leaf_of = {photo.path: photo.group for photo in truth.photos}

    def report(title: str, leaks: list[float]) -> None:
        print(f"{title}: {np.mean(leaks):.1%} leak ({min(leaks):.1%} to {max(leaks):.1%})")

    def leak(part: Dataset, **options: Any) -> float:
        split, leaves = (
            split_dataset(part, **options),
            np.array([leaf_of[p.path] for p in part.photos]),
        )
        return np.isin(leaves[split.test], leaves[split.train]).mean()

    seeds = range(arguments.seeds)
    for split_by in ("group", "image"):
        report(f"by {split_by}", [leak(dataset, seed=seed, split_by=split_by) for seed in seeds])
    for size in (300, 100, 40):
        report(f"{size} a class", [leak(stretch(dataset, size, seed), seed=seed) for seed in seeds])

    split = split_dataset(truth, seed=0)
    print(f"the table's split: {len(split.train)} / {len(split.validation)} / {len(split.test)}")
    print(*split.notes, sep="\n")
    seen = match_signatures(sign_photos(truth, split.test), sign_photos(truth, split.train))
    print(f"test photos that signatures take for training photos: {seen.sum()}")


if __name__ == "__main__":
    main()
