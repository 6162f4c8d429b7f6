"""What every network is: a trunk and a head."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Shaped

from jaxleaf.core.errors import UserError

Images = Float[Array, "batch height width 3"]
FeatureMap = Float[Array, "batch _rows _columns _channels"]
Embedding = Float[Array, "batch _features"]
Logits = Float[Array, "batch classes"]
Variables = dict[str, Any]  # "params" and "batch_stats"


def to_input(pixels: Images) -> Images:
    """Scales pixels from [0, 1] to the [-1, 1] that every network takes."""
    return 2 * pixels - 1


class Outputs(NamedTuple):
    features: FeatureMap
    embedding: Embedding
    logits: Logits


class Network(nn.Module, kw_only=True):
    """A classifier. Subclasses write `trunk` and `head`, each under `nn.compact`.

    Convolutions compute in the type of the images; dense layers and all parameters stay float32.
    Name every layer, since the two methods share one scope; name the last "classifier". The
    subclass's own fields are its config section.

    Attributes:
        num_classes: the number of logits.
        axis_name: the axis over which a batch is spread across devices, if it is.
    """

    num_classes: int
    axis_name: str | None = None

    # The side, in pixels, below which the feature map would be empty.
    smallest_image = 16
    # The layers whose maps help to tell an unknown photo. The first ones would flag mere noise.
    profiled_layers = range(2, 100)

    def trunk(self, images: Images, train: bool) -> FeatureMap:
        """Turns images, scaled to [-1, 1], into a feature map."""
        raise NotImplementedError

    def head(self, features: FeatureMap, train: bool) -> tuple[Embedding, Logits]:
        """Turns a feature map into the last layer's input and its output."""
        raise NotImplementedError

    def __call__(self, images: Images, train: bool = False) -> Outputs:
        features = self.trunk(images, train)
        return Outputs(features, *self.head(features, train))

    @nn.nowrap
    def check(self, image_size: int) -> None:
        """Raises `UserError` if the options, or this image size, make no network."""
        self.require(
            image_size >= self.smallest_image,
            f"an image_size of at least {self.smallest_image}, not {image_size}",
        )

    @nn.nowrap
    def fits(self, variables: Variables, image_size: int) -> bool:
        """Whether these have the names and shapes of this network's own variables."""
        images = jax.ShapeDtypeStruct((1, image_size, image_size, 3), jnp.float32)
        wanted = jax.eval_shape(lambda x: self.init(jax.random.key(0), x), images)
        return jax.tree.map(np.shape, wanted) == jax.tree.map(np.shape, variables)

    @nn.nowrap
    def require(self, condition: bool, need: str) -> None:
        if not condition:
            raise UserError(f"{type(self).__name__} needs {need}.")


def infer(
    network: Network,
    variables: Variables,
    images: Shaped[Array, "batch *example"],
    dtype: DTypeLike = jnp.float32,
) -> Outputs:
    """Runs a trained network on preprocessed photos; or its later layers, on their maps."""
    inputs = to_input(images / 255) if images.dtype == jnp.uint8 else images
    return cast(Outputs, network.apply(variables, inputs.astype(dtype)))
