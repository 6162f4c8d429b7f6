"""Ways to bring the same batches to the devices: held in memory, or streamed from the disk."""

import functools
import math
from collections.abc import Callable, Generator
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped

from jaxleaf.data.batches import Examples
from jaxleaf.training.devices import Devices

Batches = tuple[Shaped[Array, "steps batch *example"], Int[Array, "steps batch"]]
Indices = Int[np.ndarray, "steps batch"]
Plan = Callable[[int], Indices]

_READERS = 4
_PIECE_BYTES = 2**27


class Feed(Protocol):
    def __call__(self, plan: Plan, calls: int) -> Generator[Batches, None, None]:
        """Yields the images and labels of the examples `plan(0)`, …, `plan(calls - 1)`."""


def resident_feed(examples: Examples, devices: Devices) -> Feed:
    """Keeps all images on every device, so that a batch needs only indices, and no exchange."""
    images = _upload(examples, devices)
    take = jax.jit(lambda images, indices: images[indices], out_shardings=devices.by_batch)

    def feed(plan: Plan, calls: int) -> Generator[Batches, None, None]:
        for indices in map(plan, range(calls)):
            batches = take(images, _share_out(indices.astype(np.int32), devices))
            yield batches, _share_out(examples.labels[indices], devices)

    return feed


def _upload(examples: Examples, devices: Devices) -> Shaped[Array, "rows *example"]:
    """Goes piece by piece, to spare the host's memory. Each process reads its share of a piece."""
    pieces = math.ceil(len(examples) * examples.first.nbytes / _PIECE_BYTES)
    length = math.ceil(len(examples) / pieces / devices.count) * devices.count
    rows = np.arange(pieces * length).reshape(pieces, 1, length) % len(examples)

    @functools.partial(jax.jit, donate_argnums=0, out_shardings=devices.replicated)
    def place(images: Array, piece: Array, start: int) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(images, piece[0], start, axis=0)

    images = jnp.zeros_like(
        examples.first, shape=(rows.size, *examples.first.shape), device=devices.replicated
    )
    for number, indices in enumerate(rows):
        piece = _read(examples, indices, devices)
        images = place(images, piece, number * length).block_until_ready()
    return images


def host_feed(examples: Examples, devices: Devices) -> Feed:
    """Keeps one copy of all images, for CPU devices, which share the host's memory."""
    held = Examples(examples.labels, examples.images(np.arange(len(examples))).__getitem__)
    return lambda plan, calls: (_batches(held, plan(call), devices) for call in range(calls))


def streamed_feed(examples: Examples, devices: Devices) -> Feed:
    """Reads ahead on Grain's threads."""
    import grain  # slow to import, and most runs fit in memory

    def feed(plan: Plan, calls: int) -> Generator[Batches, None, None]:
        options = grain.ReadOptions(num_threads=_READERS, prefetch_buffer_size=_READERS)
        reads = grain.MapDataset.range(calls).map(
            lambda call: _batches(examples, plan(call), devices)
        )
        iterator = iter(reads.to_iter_dataset(options))
        try:
            yield from iterator
        finally:
            iterator.close()

    return feed


def _batches(examples: Examples, indices: Indices, devices: Devices) -> Batches:
    return _read(examples, indices, devices), _share_out(examples.labels[indices], devices)


def _read(examples: Examples, indices: Indices, devices: Devices) -> Array:
    """Each process reads only the images that its own devices get."""
    shape = examples.first.shape

    def images_of(share: Any) -> np.ndarray:
        own = indices[share[:2]]
        return examples.images(own.ravel()).reshape(*own.shape, *shape)

    return jax.make_array_from_callback((*indices.shape, *shape), devices.by_batch, images_of)


def _share_out(numbers: Indices, devices: Devices) -> Array:
    return jax.make_array_from_callback(numbers.shape, devices.by_batch, numbers.__getitem__)


def choose_feed(loading: str, size: int, devices: Devices) -> Callable[[Examples, Devices], Feed]:
    """Resolves a config's `data.loading`, for examples of `size` bytes in all."""
    if loading == "stream" or (loading == "auto" and size > devices.room_for_data()):
        return streamed_feed
    return host_feed if devices.on_cpu else resident_feed
