"""A study's three splits, and the augmented copies that one of them deals out.

An example is a photo or one of its five copies. Of `n` photos, version `v` of photo `p` has the
number `v * n + p`, so a photo keeps its own number.
"""

import dataclasses
import functools
from pathlib import Path
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8
from ml_collections import ConfigDict

from jaxleaf.core.config import load_config
from jaxleaf.core.files import read_json, write_json
from jaxleaf.data.batches import Examples, Indices
from jaxleaf.data.dataset import Dataset
from jaxleaf.data.paper_augmentations import VERSIONS, augment_one
from jaxleaf.inference.classifier import Pixels
from jaxleaf.photos.records import SPLITS
from jaxleaf.workflows.sources import split_for

_AT_ONCE = 8  # copies of one kind; small, since a streamed batch holds few of each kind

Sides = dict[str, Indices]  # "train", "validation" and "test"


@dataclasses.dataclass(frozen=True)
class Splits:
    """The sides under each of an arm's `split` names, and each photo's leaf."""

    sides: dict[str, Sides]
    leaves: Int[np.ndarray, "photos"]
    notes: tuple[str, ...]  # of the split by leaf

    @classmethod
    def make(cls, config: ConfigDict, dataset: Dataset, most_photos: int) -> Self:
        by_leaf, by_image = (
            split_for(load_config(config, {"data.split_by": way}), dataset)
            for way in ("group", "image")
        )
        sides = {
            name: {side: at_most(getattr(split, side), most_photos) for side in SPLITS}
            for name, split in (("leaf", by_leaf), ("image", by_image))
        }
        sides["copies"] = _deal_copies(sides["image"], len(dataset.photos), config.split_seed)
        return cls(sides, np.unique(by_leaf.groups, return_inverse=True)[1], by_leaf.notes)

    def save(self, path: Path) -> None:
        write_json(path, jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), vars(self)))

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path)
        sides = {
            name: {side: np.array(split[side]) for side in SPLITS}
            for name, split in stored["sides"].items()
        }
        return cls(sides, np.array(stored["leaves"]), tuple(stored["notes"]))


def at_most(examples: Indices, count: int, seed: int = 0) -> Indices:
    """Returns a random `count` of the examples, sorted; all of them if `count` is 0."""
    return np.sort(np.random.default_rng(seed).permutation(examples)[: count or None])


def with_copies(photos: Indices, total: int) -> Indices:
    """Returns the numbers of these photos and of all their copies, out of `total` photos."""
    return np.add.outer(total * np.arange(VERSIONS), photos).ravel()


def _deal_copies(by_image: Sides, total: int, seed: int) -> Sides:
    """Deals photos and copies alike into the same shares, heedless of where a copy came from."""
    pool = with_copies(np.concatenate([by_image[side] for side in SPLITS]), total)
    ends = VERSIONS * np.cumsum([len(by_image[side]) for side in SPLITS])
    train, validation, test = np.split(np.random.default_rng(seed).permutation(pool), ends[:-1])
    # A validation side six times as large would take much of the time that training does.
    validation = at_most(validation, len(by_image["validation"]))
    return {"train": np.sort(train), "validation": validation, "test": np.sort(test)}


def examples_of(dataset: Dataset, numbers: Indices) -> Examples:
    """Copies are made when they are asked for, and come out the same every time."""
    versions, photos = np.divmod(numbers, len(dataset.photos))

    def images(indices: Indices) -> Pixels:
        pixels = np.require(dataset.images(photos[indices]), requirements="W")
        for version in range(1, VERSIONS):
            rows = np.flatnonzero(versions[indices] == version)
            for start in range(0, len(rows), _AT_ONCE):
                few = rows[start : start + _AT_ONCE]
                padded = np.resize(few, _AT_ONCE)
                copies = _copies(numbers[indices[padded]], pixels[padded], version)
                pixels[few] = np.asarray(copies)[: len(few)]
        return pixels

    return Examples(dataset.labels[photos], images)


@functools.partial(jax.jit, static_argnums=2)
def _copies(
    numbers: Int[Array, "few"], images: UInt8[Array, "few size size 3"], version: int
) -> UInt8[Array, "few size size 3"]:
    keys = jax.vmap(jax.random.key)(numbers)
    return to_bytes(jax.vmap(augment_one, (0, 0, None))(keys, images / 255, version))


def to_bytes(images: Float[Array, "*shape"]) -> UInt8[Array, "*shape"]:
    """Rounds changed images as saving them would."""
    return jnp.round(255 * images).astype(jnp.uint8)
