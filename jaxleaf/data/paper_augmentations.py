"""DACNN's five augmentations (its Table 4): pure functions of a key and one image in [0, 1]."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxleaf.data.luma import LUMA

Image = Float[Array, "height width 3"]

_BLUR_RADIUS = 2  # the Gaussian's standard deviation in pixels, which is Pillow's "radius"


def gaussian_noise(key: PRNGKeyArray, image: Image) -> Image:
    """The paper's "30% Gaussian noise", read as 0.3 of the image's own standard deviation."""
    noise = jax.random.normal(key, image.shape, image.dtype)
    return jnp.clip(image + 0.3 * image.std() * noise, 0, 1)


def colour_jitter(key: PRNGKeyArray, image: Image) -> Image:
    """Saturation +20%, brightness +20%, then contrast +30%, as `PIL.ImageEnhance` defines them."""
    image = _away_from(_grey(image), image, 1.2)
    image = _away_from(0, image, 1.2)
    return _away_from(_grey(image).mean(), image, 1.3)


def _grey(image: Image) -> Float[Array, "height width 1"]:
    red, green, blue = (weight * image[..., i : i + 1] for i, weight in enumerate(LUMA))
    return red + green + blue


def _away_from(origin: Array | float, image: Image, factor: float) -> Image:
    return jnp.clip(origin + factor * (image - origin), 0, 1)


def fancy_pca(key: PRNGKeyArray, image: Image) -> Image:
    """Adds `Σ α_i λ_i p_i` to every pixel, each α_i being normal with standard deviation 0.1.

    λ and p are the eigenvalues and eigenvectors of the covariance of this image's colours. That
    covariance times normal noise has the same distribution, and needs no decomposition.
    """
    colours = image.reshape(-1, 3)
    centred = colours - colours.mean(axis=0, keepdims=True)
    shift = centred.T @ centred / len(colours) @ (0.1 * jax.random.normal(key, (3,)))
    return jnp.clip(image + shift[None, None], 0, 1)


def mirror(key: PRNGKeyArray, image: Image) -> Image:
    """Swaps left and right."""
    return image[:, ::-1]


def gaussian_blur(key: PRNGKeyArray, image: Image) -> Image:
    """A Gaussian blur of radius 2. Beyond the edge, the edge's pixels repeat."""
    down, across = map(_blur_matrix, image.shape[:2])
    # Two matrix products are far quicker on a CPU than a convolution of three channels.
    return jnp.clip(jnp.einsum("ir,rcx,jc->ijx", down, image, across, precision="highest"), 0, 1)


def _blur_matrix(length: int) -> Float[np.ndarray, "length length"]:
    offsets = np.arange(-4 * _BLUR_RADIUS, 4 * _BLUR_RADIUS + 1)
    weights = np.exp(-0.5 * (offsets / _BLUR_RADIUS) ** 2)
    pixels = np.arange(length)[:, None]
    matrix = np.zeros((length, length), np.float32)
    np.add.at(matrix, (pixels, np.clip(pixels + offsets, 0, length - 1)), weights / weights.sum())
    return matrix


AUGMENTATIONS: dict[str, Callable[[PRNGKeyArray, Image], Image]] = {
    "gaussian_noise": gaussian_noise,
    "colour_jitter": colour_jitter,
    "fancy_pca": fancy_pca,
    "mirror": mirror,
    "gaussian_blur": gaussian_blur,
}
VERSIONS = 1 + len(AUGMENTATIONS)  # of a photo: itself, and a copy under each


def augment_one(key: PRNGKeyArray, image: Image, index: int | Int[Array, ""]) -> Image:
    """The image itself for index 0, and for 1 to 5 its copy under that one of `AUGMENTATIONS`."""
    return jax.lax.switch(index, [lambda _, image: image, *AUGMENTATIONS.values()], key, image)
