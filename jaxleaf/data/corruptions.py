"""Ways to spoil a photo, each at several levels, to see how a model's accuracy bears up."""

import functools
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8
from PIL import Image, ImageFilter

from jaxleaf.data.noise import LEVELS, NOISES

Levels = tuple[float, ...]
Spoil = Callable[[Image.Image, Levels, int], Sequence[Image.Image]]  # the last is a seed


@dataclass(frozen=True)
class Corruption:
    """One way to spoil a photo.

    Attributes:
        unit: what a level measures.
        harmless: where the unspoilt photo stands on that scale.
        taught_by: the fields of a config's `augment` section that show a network the like.
    """

    title: str
    unit: str
    levels: Levels
    harmless: float
    taught_by: tuple[str, ...]
    spoil: Spoil

    def was_trained_for(self, augmentation: Mapping[str, Any]) -> bool:
        return any(augmentation.get(field) for field in self.taught_by)


def blur(photo: Image.Image, deviation: float) -> Image.Image:
    return photo.filter(ImageFilter.GaussianBlur(deviation))


def compress(photo: Image.Image, quality: float) -> Image.Image:
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=int(quality))
    return Image.open(file).convert("RGB")


def brighten(photo: Image.Image, percent: float) -> Image.Image:
    return _amplify(photo, percent, percent, percent)


def warm(photo: Image.Image, percent: float) -> Image.Image:
    """A wrong white balance: more red and less blue, or below 0 the reverse."""
    return _amplify(photo, percent, 0, -percent)


def _amplify(photo: Image.Image, *percents: float) -> Image.Image:
    tables = np.outer(1 + np.array(percents) / 100, np.arange(256))
    return photo.point(tables.round().clip(0, 255).astype(int).ravel().tolist())


def _at_each_level(change: Callable[[Image.Image, float], Image.Image]) -> Spoil:
    return lambda photo, levels, seed: [change(photo, level) for level in levels]


def _noise(kind: str) -> Spoil:
    def spoil(photo: Image.Image, levels: Levels, seed: int) -> list[Image.Image]:
        noisy = _add_noise(kind, levels, np.uint32(seed), np.asarray(photo))
        return [Image.fromarray(pixels) for pixels in np.asarray(noisy)]

    return spoil


@functools.partial(jax.jit, static_argnums=(0, 1))
def _add_noise(
    kind: str, levels: Levels, seed: Any, pixels: UInt8[Array, "height width 3"]
) -> UInt8[Array, "levels height width 3"]:
    # One key for all levels: the numbers are drawn once, and luck does not bend a curve.
    add = functools.partial(NOISES[kind], jax.random.key(seed), pixels / 255)
    return (255 * jax.vmap(add)(jnp.array(levels))).round().astype(jnp.uint8)


# Once a photo is shrunk, salt and pepper leaves much the same grain as `augment.noise` does.
CORRUPTIONS = {
    "gaussian": Corruption(
        "Gaussian noise", "variance, where white is 1", LEVELS, 0,
        ("noise", "dacnn"), _noise("gaussian"),
    ),
    "salt_and_pepper": Corruption(
        "Salt and pepper", "share of values replaced", LEVELS, 0,
        ("noise",), _noise("salt_and_pepper"),
    ),
    "hybrid": Corruption(
        "Both noises", "variance, and share replaced", LEVELS, 0,
        ("noise", "dacnn"), _noise("hybrid"),
    ),
    "blur": Corruption(
        "Blur", "standard deviation, pixels", (1, 2, 3, 4), 0,
        ("dacnn",), _at_each_level(blur),
    ),
    "jpeg": Corruption(
        "JPEG", "quality, of 100", (75, 50, 25, 10), 100,
        (), _at_each_level(compress),
    ),
    "brightness": Corruption(
        "Brightness", "% darker or brighter", (-40, -20, 20, 40), 0,
        ("lighting", "dacnn"), _at_each_level(brighten),
    ),
    "colour_cast": Corruption(
        "Colour cast", "% more red and less blue", (-20, -10, 10, 20), 0,
        ("colour", "dacnn"), _at_each_level(warm),
    ),
}  # fmt: skip
