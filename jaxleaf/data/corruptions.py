"""Ways to spoil a photo, each at several levels, to see how a model's accuracy bears up."""

import io
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image, ImageFilter

from jaxleaf.data.noise import LEVELS, NOISES, gaussian, salt_and_pepper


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
    levels: tuple[float, ...]
    harmless: float
    taught_by: tuple[str, ...]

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


# Once a photo is shrunk, salt and pepper leaves much the same grain as `augment.noise` does.
CORRUPTIONS = {
    "gaussian": Corruption(
        "Gaussian noise", "variance, where white is 1", LEVELS, 0, ("noise", "dacnn")
    ),
    "salt_and_pepper": Corruption(
        "Salt and pepper", "share of values replaced", LEVELS, 0, ("noise",)
    ),
    "hybrid": Corruption(
        "Hybrid noise", "variance, and share replaced", LEVELS, 0, ("noise", "dacnn")
    ),
    "blur": Corruption("Blur", "standard deviation, pixels", (1, 2, 3, 4), 0, ("dacnn",)),
    "jpeg": Corruption("JPEG", "quality, of 100", (75, 50, 25, 10), 100, ()),
    "brightness": Corruption(
        "Brightness", "% darker or brighter", (-40, -20, 20, 40), 0, ("lighting", "dacnn")
    ),
    "colour_cast": Corruption(
        "Colour cast",
        "% more red and less blue",
        (-20, -10, 10, 20),
        0,
        ("lighting", "colour", "dacnn"),
    ),
}
_CHANGES = {"blur": blur, "jpeg": compress, "brightness": brighten, "colour_cast": warm}


def spoil(photo: Image.Image, kinds: Collection[str], seed: int) -> Iterator[Image.Image]:
    """Yields a copy of the photo for each level of each kind, in order."""
    noisy = _add_noises(np.uint32(seed), np.asarray(photo)) if NOISES.keys() & kinds else {}
    for kind in kinds:
        if kind in noisy:
            yield from map(Image.fromarray, np.asarray(noisy[kind]))
        else:
            yield from (_CHANGES[kind](photo, level) for level in CORRUPTIONS[kind].levels)


@jax.jit
def _add_noises(
    seed: Any, pixels: UInt8[Array, "height width 3"]
) -> dict[str, UInt8[Array, "levels height width 3"]]:
    """All twelve share two draws. That is quick, and luck cannot bend a curve."""
    first, second = jax.random.split(jax.random.key(seed))

    def at(level: Float[Array, ""]) -> dict[str, Array]:
        grainy = gaussian(first, pixels / 255, level)
        dotted, both = jax.vmap(salt_and_pepper, (None, 0, None))(
            second, jnp.stack([pixels / 255, grainy]), level
        )
        return {"gaussian": grainy, "salt_and_pepper": dotted, "hybrid": both}

    noisy = jax.vmap(at)(jnp.array(LEVELS))
    return jax.tree.map(lambda x: (255 * x).round().astype(jnp.uint8), noisy)
