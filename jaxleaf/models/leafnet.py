"""LeafNet: our own network, shaped for the matrix products that a CPU is quick at.

Lesions are small and may lie anywhere, so it is shallow, sees a few patches at a time, and pools
what it finds over the whole leaf.
"""

import functools

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Float

from jaxleaf.models.kernels import convolve, patches
from jaxleaf.models.layers import BatchNorm, ConvNormRelu, mean_and_max_head
from jaxleaf.models.network import Embedding, FeatureMap, Images, Logits, Network, Outputs


class LeafNet(Network):
    """The output sizes in the comments are for the default fields, at 96 px.

    Attributes:
        patch: the side of the squares into which the stem cuts the photo.
        widths: the channels of the stem, then of each stage, which halves the map.
        depth: the residual 3×3 convolutions in each stage.
        features: the channels of the feature map.
        poses: outside training, also look at the photo turned three ways, and average the logits.
    """

    patch: int = 4
    widths: tuple[int, ...] = (32, 48, 64)
    depth: int = 1
    features: int = 192
    poses: bool = False

    def __call__(self, images: Images, train: bool = False) -> Outputs:
        outputs = super().__call__(images, train)
        if train or not self.poses:
            return outputs
        turned = [images[:, ::-1], *(jnp.flip(images, x).swapaxes(1, 2) for x in (2, (1, 2)))]
        others = [self.head(self.trunk(x, train), train)[1] for x in turned]
        return outputs._replace(logits=(outputs.logits + sum(others)) / 4)

    @nn.compact
    def trunk(self, images: Images, train: bool) -> FeatureMap:
        conv = functools.partial(ConvNormRelu, axis_name=self.axis_name)

        x = WhitenedStem(self.widths[0], self.patch, self.axis_name, name="stem")(images, train)
        for i, width in enumerate(self.widths[1:], 1):  # from 24 × 24 × 32 to 6 × 6 × 64
            x = conv(width, size=1, name=f"merge{i}")(patches(x, 2), train)
            for j in range(1, self.depth + 1):
                x = x + conv(width, name=f"block{i}_{j}")(x, train)
        return conv(self.features, size=1, name="widen")(x, train)  # 6 × 6 × 192

    @nn.compact
    def head(self, features: FeatureMap, train: bool) -> tuple[Embedding, Logits]:
        return mean_and_max_head(features, self.num_classes)

    @nn.nowrap
    def check(self, image_size: int) -> None:
        sizes = (self.patch, self.features, *self.widths)
        valid = self.widths and all(isinstance(size, int) and size > 0 for size in sizes)
        self.require(bool(valid), f"patch, features and widths above 0, not {sizes}")
        self.require(self.patch <= 16, f"a patch of at most 16, not {self.patch}")
        self.require(self.depth >= 0, f"a depth of 0 or more, not {self.depth}")
        stride = self.patch * 2 ** (len(self.widths) - 1)
        self.require(
            image_size % stride == 0,
            f"an image_size that is a multiple of {stride}, not {image_size}",
        )


class WhitenedStem(nn.Module):
    """`relu(batch_norm(whiten(patch) @ kernel))`, for each patch of the photo.

    Nearly all of a patch's variance is its brightness. Whitening lifts the faint differences of
    texture and colour to the same scale, so that the first steps already learn from them.
    """

    features: int
    patch: int
    axis_name: str | None = None

    @nn.compact
    def __call__(self, images: Images, train: bool) -> FeatureMap:
        side = self.patch
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (3 * side**2, self.features))
        kernel = (whitening(side) @ kernel).reshape(side, side, 3, -1)
        x = convolve(images, kernel.astype(images.dtype), side, "VALID")
        return nn.relu(BatchNorm(self.axis_name, name="norm")(x, train))


def whitening(patch: int) -> Float[np.ndarray, "values values"]:
    """The inverse square root of a typical patch's covariance. Saved models depend on it.

    In photos, near pixels are much alike, and so are the three channels of one pixel. A formula
    for that spares a pass over the data.
    """
    places = np.indices((patch, patch)).reshape(2, -1).T
    of_pixels = 0.9 ** np.linalg.norm(places[:, None] - places[None], axis=-1)
    of_channels = 0.93 + 0.07 * np.eye(3)
    variances, directions = np.linalg.eigh(0.12 * np.kron(of_pixels, of_channels))
    floor = 0.002  # fainter directions are mostly noise
    return np.asarray(directions / np.sqrt(variances + floor) @ directions.T, np.float32)
