"""Cuts a leaf out of a laboratory photo, and sets it among drawn foliage.

A model that has seen only single leaves on paper takes any clutter for a disease.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Bool, Float, PRNGKeyArray, UInt8
from PIL import Image as Pillow
from PIL import ImageDraw

Image = Float[Array, "size size 3"]  # in [0, 1]

_GRID = 56  # the side at which the leaf is looked for
_OTHER_TINT = 0.04  # how far a leaf's tint is from its background's, at least
_SHEET = 6  # the side of the foliage, in photos
_SHAPES = 60 * _SHEET**2


def into_scene(key: PRNGKeyArray, image: Image, chance: float) -> Image:
    """Never changes a photo that does not show something on a plain background."""
    size, draws = len(image), jax.random.uniform(key, (8,))
    mask, found = find_leaf(image)

    def scene() -> Image:
        placed = _place(draws[:4], jnp.concatenate([image, mask], axis=-1))
        leaf, covered = jnp.minimum(placed[..., :3] * 2 ** (draws[4] / 2), 1), placed[..., 3:]
        top, left = (draws[5:7] * (_SHEET - 1) * size).astype(int)
        foliage = jax.lax.dynamic_slice(_foliage(size), (top, left, 0), image.shape) / 255
        return covered * leaf + (1 - covered) * foliage

    return jax.lax.cond(found & (draws[7] < chance), scene, lambda: image)


def find_leaf(image: Image) -> tuple[Float[Array, "size size 1"], Bool[Array, ""]]:
    """Returns a mask of what differs in tint from the border, and whether to trust it."""
    small = _resize(image, _GRID)
    tint = small / (small.sum(axis=-1, keepdims=True) + 0.15)  # shadows have the paper's tint
    tint -= tint.mean(axis=-1, keepdims=True)
    paper = jnp.median(_border(tint), axis=0)
    differs = jnp.linalg.norm(tint - paper[None, None], axis=-1, keepdims=True) > _OTHER_TINT
    solid = (_resize(_resize(differs.astype(float), _GRID // 2), _GRID) > 0.5).astype(float)
    # A grey lesion may match the paper. Whatever has leaf on all four sides is leaf.
    sides = [jax.lax.cummax(solid, axis, back) for axis in (0, 1) for back in (False, True)]
    inside = jnp.stack(sides).min(axis=0)

    brightness = _border(small).mean(axis=-1)
    smooth = jnp.median(jnp.abs(jnp.diff(brightness))) < 0.02  # unlike soil
    green = paper[1] - paper[2] > 0.05  # or brown: a close-up, whose border is the leaf itself
    found = smooth & ~green & (_border(differs).mean() < 0.2) & (inside.mean() > 0.05)
    return jnp.clip(4 * _resize(inside, len(image)) - 1.5, 0, 1), found


def _place(
    draws: Float[Array, "4"], image: Float[Array, "size size 4"]
) -> Float[Array, "size size 4"]:
    """From half the size, among its mirror images, to a close-up; at any angle."""
    size, reach, angle = len(image), 2 ** (2.2 * draws[0] - 1.2), 2 * jnp.pi * draws[1]
    rows, columns = reach * (jnp.mgrid[:size, :size] - size / 2)
    centre = size * (0.5 + 0.3 * reach * (draws[2:] - 0.5))
    down = centre[0] + jnp.cos(angle) * rows + jnp.sin(angle) * columns
    across = centre[1] + jnp.cos(angle) * columns - jnp.sin(angle) * rows
    places = [size - 1 - jnp.abs(size - 1 - jnp.abs(x) % (2 * size - 2)) for x in (down, across)]
    return jax.vmap(lambda plane: map_coordinates(plane, places, 1, "nearest"), 2, 2)(image)


@functools.cache
def _foliage(size: int) -> UInt8[np.ndarray, "side side 3"]:
    """One large sheet of green, yellow and brown ellipses, from which each scene takes a piece."""
    side, rng = _SHEET * size, np.random.default_rng(0)
    sheet = Pillow.new("RGB", (side, side), (66, 50, 33))
    turns = np.linspace(0, 2 * np.pi, 48)
    for x, y, angle, length, width, red, green, blue, light in rng.random((_SHAPES, 9)):
        outline = (0.04 + 0.3 * length**2) * (np.cos(turns) + (0.1j + 0.6j * width) * np.sin(turns))
        points = side * (x + 1j * y) + size * outline * np.exp(1j * np.pi * angle)
        colour = np.array([0.15 + 0.6 * red**1.5, 0.35 + 0.4 * green, 0.05 + 0.4 * blue**2])
        fill = tuple((255 * colour * (0.15 + 1.1 * light)).astype(int))
        ImageDraw.Draw(sheet).polygon([(point.real, point.imag) for point in points], fill)

    def mottle(cells: int) -> Float[np.ndarray, "side side 1"]:
        values = Pillow.fromarray(rng.standard_normal((_SHEET * cells,) * 2, np.float32))
        return np.asarray(values.resize(sheet.size, Pillow.Resampling.BILINEAR))[..., None]

    shaded = np.asarray(sheet) * np.exp(0.2 * mottle(14) + 0.08 * mottle(75))
    return np.minimum(shaded, 255).astype(np.uint8)


def _resize(image: Float[Array, "_old _old c"], side: int) -> Float[Array, "side side c"]:
    return jax.image.resize(image, (side, side, image.shape[-1]), "linear")


def _border(image: Array) -> Array:
    return jnp.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
