"""Random changes to training images: pure functions of a key and one image in [0, 1]."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key, PRNGKeyArray
from ml_collections import ConfigDict
from PIL import Image as Pillow

from jaxleaf.data.noise import PHOTO_SIDE
from jaxleaf.data.paper_augmentations import VERSIONS, augment_one

Image = Float[Array, "size size 3"]

_NOISY_SHARE = 0.4


def flip_and_turn(key: PRNGKeyArray, image: Image) -> Image:
    """One of the square's eight symmetries, since a leaf has no right way up."""
    mirror, upend, transpose = jax.random.bernoulli(key, shape=(3,))
    image = jnp.where(mirror, image[:, ::-1], image)
    image = jnp.where(upend, image[::-1], image)
    return jnp.where(transpose, image.swapaxes(0, 1), image)


def shift(key: PRNGKeyArray, image: Image, fraction: float) -> Image:
    """Moves the image by up to `fraction` of its side; by whole pixels, which blurs nothing."""
    reach = round(fraction * len(image))
    padded = jnp.pad(image, [(reach, reach), (reach, reach), (0, 0)], mode="reflect")
    top, left = jax.random.randint(key, (2,), 0, 2 * reach + 1)
    return jax.lax.dynamic_slice(padded, (top, left, 0), image.shape)


def relight(key: PRNGKeyArray, image: Image, strength: float) -> Image:
    """Changes brightness and contrast, each by up to `strength`."""
    brightness, contrast = 1 + jax.random.uniform(key, (2,), minval=-strength, maxval=strength)
    return jnp.clip(brightness * (0.5 + contrast * (image - 0.5)), 0, 1)


def add_shrunk_noise(key: PRNGKeyArray, image: Image, deviation: Float[Array, ""]) -> Image:
    """Approximates noise that was added before the photo was shrunk to this size.

    Shrinking averages most of it away. What stays is a faint grain, and a haze: clipping lifted
    the darkest values and lowered the brightest.
    """

    def lift(room: Image) -> Image:  # the mean of `max(noise - room, 0)`, near enough
        return 0.4 * deviation * jnp.maximum(1 - room / (2.4 * deviation + 1e-6), 0) ** 3

    # A piece of one fixed grain costs a CPU far less than new random numbers.
    grain = _grain(len(image))
    start = 3 * jax.random.randint(key, (), 0, (grain.size - image.size) // 3)
    piece = jax.lax.dynamic_slice(grain, (start,), (image.size,)).reshape(image.shape)
    return jnp.clip(image + lift(image) - lift(1 - image) + deviation * piece, 0, 1)


@functools.cache
def _grain(size: int) -> Float[np.ndarray, "values"]:
    """Three images' worth of unit noise, shrunk from `PHOTO_SIDE`."""
    side = max(size, PHOTO_SIDE)
    planes = np.random.default_rng(0).standard_normal((3, 3 * side, side), np.float32)
    shrunk = [
        Pillow.fromarray(x).resize((size, 3 * size), Pillow.Resampling.BILINEAR) for x in planes
    ]
    return np.dstack(shrunk).ravel()


def augment(
    keys: Key[Array, "batch"], images: Float[Array, "batch size size 3"], settings: ConfigDict
) -> Float[Array, "batch size size 3"]:
    """Applies a config's `augment` section to each image, under that image's own key."""

    def change(key: PRNGKeyArray, image: Image) -> Image:
        paper_key, choice_key, light_key, shift_key, flip_key, level_key, noise_key = (
            jax.random.split(key, 7)
        )
        if settings.dacnn:
            # The paper trains on each photo and five changed copies: draw one of those six.
            image = augment_one(paper_key, image, jax.random.randint(choice_key, (), 0, VERSIONS))
        if settings.shift:
            image = shift(shift_key, image, settings.shift)
        if settings.flips:
            image = flip_and_turn(flip_key, image)
        if settings.lighting:
            image = relight(light_key, image, settings.lighting)
        if settings.noise:
            variance = jnp.maximum(1 - jax.random.uniform(level_key) / _NOISY_SHARE, 0)
            image = add_shrunk_noise(noise_key, image, settings.noise * jnp.sqrt(variance))
        return image

    if settings.dacnn and jax.default_backend() == "cpu":
        # Under `vmap`, every image would get all five of the paper's changes, to keep one.
        return jax.lax.map(lambda pair: change(*pair), (keys, images))
    return jax.vmap(change)(keys, images)


def for_length(settings: ConfigDict, epochs: float) -> ConfigDict:
    """Resolves `full_at`. A short run cannot learn its photos by heart, and only loses by these."""
    share = min(epochs / settings.full_at, 1) if settings.full_at else 1
    weaker = {name: share * settings[name] for name in ("shift", "lighting")}
    return ConfigDict({**settings, **weaker})
