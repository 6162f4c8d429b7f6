"""Which photos a step sees: a function of the seed and the step alone, so a run resumes exactly."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int, Shaped

if TYPE_CHECKING:
    from jaxleaf.data.dataset import Dataset

Indices = Int[np.ndarray, "_count"]

_CHUNK = 320


@dataclass(frozen=True)
class Examples:
    """One side of a split. Its images are read when they are asked for.

    They are uint8 pixels, or else the maps that a network's frozen layers have made of them.
    """

    labels: Int[np.ndarray, "examples"]
    images: Callable[[Indices], Shaped[np.ndarray, "count *example"]]

    @classmethod
    def of(cls, dataset: "Dataset", side: Indices) -> "Examples":
        return cls(dataset.labels[side], lambda indices: dataset.images(side[indices]))

    @functools.cached_property
    def first(self) -> Shaped[np.ndarray, "*example"]:
        """Tells the shape and the type of all."""
        return self.images(np.zeros(1, int))[0]

    def chunks(self) -> Iterator[Shaped[np.ndarray, "count *example"]]:
        """Yields all images a few at a time, so that memory does not grow with their number."""
        for start in range(0, len(self), _CHUNK):
            yield self.images(np.arange(start, min(start + _CHUNK, len(self))))

    def __len__(self) -> int:
        return len(self.labels)


def shuffled_batch(seed: int, step: int, batch_size: int, count: int) -> Indices:
    """Returns a step's examples. Epochs follow without a gap, so every batch is full."""
    epochs, places = np.divmod(np.arange(step * batch_size, (step + 1) * batch_size), count)
    return np.concatenate(
        [_epoch_order(seed, int(e), count)[places[epochs == e]] for e in np.unique(epochs)]
    )


@functools.lru_cache(maxsize=4)
def _epoch_order(seed: int, epoch: int, count: int) -> Indices:
    return np.random.default_rng([seed, epoch]).permutation(count)
