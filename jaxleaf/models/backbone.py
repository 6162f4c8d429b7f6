"""What the pretrained networks share: frozen layers, tuned ones, and a new head."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from jaxleaf.models.layers import mean_and_max_head
from jaxleaf.models.network import Embedding, FeatureMap, Images, Logits, Network, Outputs

Maps = Float[Array, "batch ..."]  # what the frozen layers make of some photos

NEW_LAYERS = ("detectors", "classifier")  # all others have published weights
PACE = 1 / 32  # of the published layers' learning. A power of 2, so that scaling is exact

# The pixels' mean and deviation in ImageNet, on the scale from -1 to 1.
_MEAN = 2 * np.array([[[[0.485, 0.456, 0.406]]]], np.float32) - 1
_DEVIATION = 2 * np.array([[[[0.229, 0.224, 0.225]]]], np.float32)


class Backbone(Network, kw_only=True):
    """A network that starts from published weights. Subclasses write its two parts.

    A lesion may fill one cell of the published map, and its mean would lose it. So a new layer
    looks at each cell, and the head keeps both how much of each sign there is, and the clearest.

    Attributes:
        weights: a name on huggingface.co, or a folder with config.json and model.safetensors.
            Only training reads it: a saved model holds all its weights.
        tuned: how many of the last blocks learn. The others, and the stem, stay frozen.
        detectors: the channels of the new layer.
    """

    weights: str
    tuned: int = 0
    detectors: int = 128

    # Whether a CPU with bfloat16 instructions runs the frozen layers quicker in that type.
    gains_by_bfloat16 = False
    profiled_layers = range(0)  # a pretrained embedding tells the plant by itself

    @property
    def blocks(self) -> int:
        raise NotImplementedError

    def frozen_layers(self, images: Images) -> Maps:
        raise NotImplementedError

    def tuned_blocks(self, maps: Maps) -> FeatureMap:
        """Returns cells of about unit variance."""
        raise NotImplementedError

    @nn.compact
    def detect(self, maps: Maps) -> FeatureMap:
        faint = nn.initializers.variance_scaling(0.01, "fan_in", "normal")
        cells = self.tuned_blocks(maps)
        layer = nn.Dense(self.detectors, dtype=maps.dtype, kernel_init=faint, name="detectors")
        return nn.relu(layer(cells.reshape(-1, cells.shape[-1]))).reshape(*cells.shape[:-1], -1)

    def trunk(self, images: Images, train: bool) -> FeatureMap:
        return self.detect(self.frozen_layers(images))

    @nn.compact
    def head(self, features: FeatureMap, train: bool) -> tuple[Embedding, Logits]:
        return mean_and_max_head(features, self.num_classes)

    @nn.nowrap
    def check(self, image_size: int) -> None:
        super().check(image_size)
        self.require(self.detectors > 0, f"detectors above 0, not {self.detectors}")
        self.require(
            0 <= self.tuned <= self.blocks,
            f"from 0 to {self.blocks} tuned blocks, not {self.tuned}",
        )


class AfterFrozen(Network, kw_only=True):
    """The layers of `whole` that learn, under the same names. It takes the frozen layers' maps.

    Its published weights are those of `whole` divided by `PACE`. Adam's steps do not depend on a
    weight's scale, so these layers move that much more slowly than the new ones.
    """

    whole: Backbone

    @nn.compact
    def __call__(self, maps: Maps, train: bool = False) -> Outputs:
        def run(scope: nn.Module) -> Outputs:
            whole = self.whole.copy(name="layers")
            nn.share_scope(scope, whole)
            features = whole.detect(maps)
            return Outputs(features, *whole.head(features, train))

        def slowed(variables: dict[str, Any]) -> dict[str, Any]:
            return scale_published(variables, PACE)

        return nn.map_variables(run, "params", slowed, mutable=self.is_initializing())(self)


def scale_published(variables: dict[str, Any], factor: float) -> dict[str, Any]:
    params = {
        name: layer if name in NEW_LAYERS else jax.tree.map(lambda x: factor * x, layer)
        for name, layer in variables.get("params", {}).items()
    }
    return {**variables, "params": params}


def standardise(images: Images) -> Images:
    return ((images.astype(jnp.float32) - _MEAN) / _DEVIATION).astype(images.dtype)


def normalise(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Gives each cell's channels a mean of 0 and a variance of 1."""
    precise = x.astype(jnp.float32)
    centred = precise - precise.mean(axis=-1, keepdims=True)
    variance = jnp.square(centred).mean(axis=-1, keepdims=True)
    return (centred * jax.lax.rsqrt(variance + 1e-6)).astype(x.dtype)
