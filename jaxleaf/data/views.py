"""The changed views of a photo that a pretrained network trains on, and how many there are."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key, PRNGKeyArray, UInt8
from ml_collections import ConfigDict

from jaxleaf.data.augment import augment
from jaxleaf.data.batches import Indices
from jaxleaf.data.luma import LUMA
from jaxleaf.data.scenes import Image, into_scene

ONLY_IN_VIEWS = ("colour", "scenes")  # of the fields of `augment`

_VIEWS_OF_A_THOUSAND = 2000
_MOST_OF_A_PHOTO = 16


class Views(NamedTuple):
    """Each of the photos as it is, then the changed views."""

    plain: Indices  # sorted
    changed: Indices

    @property
    def photos(self) -> Indices:
        return np.concatenate(self)

    def rows_of_plain(self, photos: Indices) -> Indices:
        return np.searchsorted(self.plain, photos)

    def rows_for_training(self, train: Indices) -> Indices:
        changed = len(self.plain) + np.arange(len(self.changed))
        return np.concatenate([self.rows_of_plain(train), changed])


def plan_views(config: ConfigDict, train: Indices, validation: Indices) -> Views:
    """A photo that stands in `train` several times gets as many times the changed views."""
    # Views stand in for photos that are lacking: 8 times the photos get only twice the views.
    automatic = round(_VIEWS_OF_A_THOUSAND * (len(train) / 1000) ** (1 / 3))
    count = config.views * len(train) or min(automatic, _MOST_OF_A_PHOTO * len(train))
    if config.steps:
        count = min(count, config.steps * config.batch_size)
    if not any(config.augment[name] for name in {*config.augment} - {"full_at", "shift_from"}):
        count = 0
    order = np.random.default_rng(config.seed).permutation(train)
    return Views(np.union1d(train, validation), np.resize(order, count))


def recolour(key: PRNGKeyArray, image: Image, strength: float) -> Image:
    """Multiplies the saturation by a factor from e^-strength to e^strength."""
    factor = jnp.exp(jax.random.uniform(key, minval=-strength, maxval=strength))
    grey = (image * LUMA[None, None]).sum(axis=-1, keepdims=True)
    return jnp.clip(grey + factor * (image - grey), 0, 1)


def change_views(
    keys: Key[Array, "batch"], images: UInt8[Array, "batch size size 3"], settings: ConfigDict
) -> Float[Array, "batch size size 3"]:
    """Applies a config's `augment` section, with the fields that only views have. Gives [0, 1]."""

    def change(key: PRNGKeyArray, pixels: UInt8[Array, "size size 3"]) -> Array:
        colour_key, scene_key = jax.random.split(jax.random.fold_in(key, 11))
        image = pixels / 255
        if settings.scenes:
            image = into_scene(scene_key, image, settings.scenes)
        image = recolour(colour_key, image, settings.colour)
        return jnp.round(255 * image).astype(jnp.uint8)

    # Under `vmap`, a scene would be made of every photo, also of those that keep their own.
    return augment(keys, jax.lax.map(lambda pair: change(*pair), (keys, images)), settings)
