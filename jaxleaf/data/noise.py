"""HOResNet's three kinds of noise: pure functions of a key, an image in [0, 1] and a level.

Each value, that is each channel of each pixel, is treated on its own, so a batch works as well.
The paper does not define its levels; these are the usual meanings, as in MATLAB's `imnoise`.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

Pixels = Float[Array, "*shape"]
Level = float | Float[Array, ""]

LEVELS = (0.005, 0.01, 0.015, 0.02)  # those of the paper's Tables 6 to 8
PHOTO_SIDE = 256  # of the photos to which it adds them


def gaussian(key: PRNGKeyArray, image: Pixels, level: Level) -> Pixels:
    """Adds normal noise whose variance is `level`."""
    noise = jax.random.normal(key, image.shape, image.dtype)
    return jnp.clip(image + level**0.5 * noise, 0, 1)


def salt_and_pepper(key: PRNGKeyArray, image: Pixels, level: Level) -> Pixels:
    """Replaces the fraction `level` of the values, half of them by 0 and half by 1."""
    draws = jax.random.uniform(key, image.shape)
    return jnp.where(draws < level, draws < level / 2, image)


def hybrid(key: PRNGKeyArray, image: Pixels, level: Level) -> Pixels:
    """Gaussian noise, then salt and pepper, both at `level`."""
    first, second = jax.random.split(key)
    return salt_and_pepper(second, gaussian(first, image, level), level)


NOISES: dict[str, Callable[[PRNGKeyArray, Pixels, Level], Pixels]] = {
    "gaussian": gaussian,
    "salt_and_pepper": salt_and_pepper,
    "hybrid": hybrid,
}
