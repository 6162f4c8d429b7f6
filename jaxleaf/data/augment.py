"""Random changes to training images: pure functions of one image, and of draws from [0, 1)."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Key, PRNGKeyArray, UInt8
from ml_collections import ConfigDict
from PIL import Image

from jaxleaf.data.noise import PHOTO_SIDE
from jaxleaf.data.paper_augmentations import VERSIONS, augment_one

Values = Float[Array, "values"]  # an image in [0, 1], flat, so that a CPU's vectors stay full

_NOISY_SHARE = 0.4


def moved_places(
    of_shift: Float[Array, "2"], of_pose: Float[Array, "3"], size: int, flips: bool, shift: float
) -> Int[Array, "pixels"]:
    """Whence each pixel comes after a shift, and one of the square's eight symmetries.

    A leaf has no right way up. Whole pixels move, which blurs nothing, and the edge is mirrored.
    """
    reach, last = round(shift * size), size - 1
    offsets = (of_shift[:, None] * (2 * reach + 1)).astype(int) - reach
    lines = last - jnp.abs(last - jnp.abs(jnp.arange(size)[None] + offsets))
    rows, columns = jnp.where(flips & (of_pose[:2, None] < 0.5), last - lines, lines)
    down, across = jnp.where(flips & (of_pose[2] < 0.5), jnp.array([1, size]), jnp.array([size, 1]))
    return (down * rows[:, None] + across * columns[None]).ravel()


def relight(draws: Float[Array, "5"], values: Values, size: int, strength: float) -> Values:
    """Changes brightness and contrast by up to `strength`, and each channel by half of that."""
    changes = strength * (2 * draws - 1)
    gains = jnp.tile((1 + changes[0]) * (1 + changes[2:] / 2), size)
    lines = (0.5 + (1 + changes[1]) * (values - 0.5)).reshape(size, -1)
    return jnp.clip(gains[None] * lines, 0, 1).ravel()


def add_shrunk_noise(draws: Float[Array, "2"], values: Values, size: int, most: float) -> Values:
    """Approximates noise that some photos had before they were shrunk to this size.

    Shrinking averages most of it away. What stays is a faint grain, and a haze: clipping lifted
    the darkest values and lowered the brightest.

    Args:
        most: the largest standard deviation. The variance is spread evenly up to its square.
    """
    deviation = most * jnp.sqrt(jnp.maximum(1 - draws[0] / _NOISY_SHARE, 0))
    steepness = 1 / (2.4 * deviation + 1e-6)

    def lift(room: Values) -> Values:  # the mean of `max(noise - room, 0)`, near enough
        return 0.4 * jnp.maximum(1 - steepness * room, 0) ** 3

    # A piece of one fixed grain costs a CPU far less than new random numbers.
    start = 3 * (draws[1] * 2 * size**2).astype(int)
    grain = jax.lax.dynamic_slice(_grain(size), (start,), values.shape)
    return jnp.clip(values + deviation * (lift(values) - lift(1 - values) + grain), 0, 1)


@functools.cache
def _grain(size: int) -> Float[np.ndarray, "values"]:
    """Three images' worth of unit noise, shrunk from `PHOTO_SIDE`."""
    side = max(size, PHOTO_SIDE)
    planes = np.random.default_rng(0).standard_normal((3, 3 * side, side), np.float32)
    shrunk = [
        Image.fromarray(x).resize((size, 3 * size), Image.Resampling.BILINEAR) for x in planes
    ]
    return np.dstack(list(map(np.asarray, shrunk))).ravel()


def for_length(settings: ConfigDict, epochs: float) -> tuple[ConfigDict, float]:
    """Returns the settings of a run this long, and the share of photos to relight.

    A short run cannot learn its photos by heart, and shifts and light would only slow it.
    """
    unused = {"shift": epochs < settings.shift_from, "lighting": epochs <= settings.full_at / 5}
    used = ConfigDict({**settings, **{name: 0.0 for name in unused if unused[name]}})
    return used, epochs / max(epochs, settings.full_at)


def augment(
    keys: Key[Array, "batch"],
    images: UInt8[Array, "batch size size 3"],
    settings: ConfigDict,
    share: float = 1.0,
) -> Float[Array, "batch size size 3"]:
    """Applies a config's `augment` section to each image, under its own key. Gives [0, 1].

    Args:
        share: of the images that are relit.
    """
    batch, size = images.shape[:2]
    draws = jax.vmap(lambda key: jax.random.uniform(key, (14,)))(keys)  # each call compiles slowly
    of_shift, of_pose, of_paper, of_light, of_noise, of_share = jnp.split(
        draws, [2, 5, 6, 11, 13], 1
    )
    if settings.flips or settings.shift:
        move = functools.partial(
            moved_places, size=size, flips=settings.flips, shift=settings.shift
        )
        places = jax.vmap(move)(of_shift, of_pose) + size**2 * jnp.arange(batch)[:, None]
        images = images.reshape(-1, 3).take(_finished(places, draws), axis=0, mode="clip")
        images = _finished(images, draws)
    values = images.reshape(batch, -1) / 255
    if settings.dacnn:
        values = _paper_versions(keys, of_paper[:, 0], values.reshape(batch, size, size, 3))
    if settings.lighting:
        of_light = jnp.where(of_share < share, of_light, 0.5)
        light = functools.partial(relight, size=size, strength=settings.lighting)
        values = _finished(jax.vmap(light)(of_light, values), draws)
    if settings.noise:
        add_noise = functools.partial(add_shrunk_noise, size=size, most=settings.noise)
        values = jax.vmap(add_noise)(of_noise, values)
    return _finished(values, draws).reshape(batch, size, size, 3)


def _paper_versions(
    keys: Key[Array, "batch"], draws: Float[Array, "batch"], images: Float[Array, "batch s s 3"]
) -> Float[Array, "batch values"]:
    """DACNN's paper trains on each photo and five changed copies: this draws one of those six."""

    def version(key: PRNGKeyArray, draw: Array, image: Array) -> Values:
        return augment_one(
            jax.random.fold_in(key, 99), image, (draw * VERSIONS).astype(int)
        ).ravel()

    if jax.default_backend() == "cpu":  # under `vmap`, each image would get all five, to keep one
        return jax.lax.map(lambda each: version(*each), (keys, draws, images))
    return jax.vmap(version)(keys, draws, images)


def _finished(x: Array, draws: Array) -> Array:
    """Returns `x`, which a CPU then computes in a loop of its own.

    Fused into a gather or a transposition, it would take ten times as long. XLA's CPU compiler
    fuses across `optimization_barrier`, but not across a branch that it cannot foresee.
    """
    if jax.default_backend() != "cpu":
        return x
    return jax.lax.cond(draws[0, 0] < 1, lambda x: x, jnp.zeros_like, x)
