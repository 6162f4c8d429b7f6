"""AlexNet (Krizhevsky et al., 2012) and ZFNet (Zeiler and Fergus, 2014): five convolutions, three
pools and three dense layers each. The comments give the output sizes at the original 224 px."""

import jax.numpy as jnp
from flax import linen as nn

from jaxleaf.models.kernels import Maps
from jaxleaf.models.layers import Conv, Dropout, LocalResponseNorm
from jaxleaf.models.network import Embedding, FeatureMap, Images, Logits, Network
from jaxleaf.models.pools import overlapping_max_pool


class AlexNet(Network):
    """The original, whose convolutions 2, 4 and 5 each see half the channels, one GPU's.

    Attributes:
        dense: the width of the two hidden dense layers, which hold most of the weights.
    """

    dense: int = 4096

    smallest_image = 57

    @nn.compact
    def trunk(self, images: Images, train: bool) -> FeatureMap:
        x = nn.relu(Conv(96, 11, stride=4, name="conv1")(images))  # 56 × 56 × 96
        x = overlapping_max_pool(LocalResponseNorm(name="lrn1")(x))  # 27 × 27 × 96
        x = nn.relu(TwoGroups(256, 5, name="conv2")(x))  # 27 × 27 × 256
        x = overlapping_max_pool(LocalResponseNorm(name="lrn2")(x))  # 13 × 13 × 256
        x = nn.relu(Conv(384, name="conv3")(x))  # 13 × 13 × 384
        x = nn.relu(TwoGroups(384, name="conv4")(x))  # 13 × 13 × 384
        x = nn.relu(TwoGroups(256, name="conv5")(x))  # 13 × 13 × 256
        return overlapping_max_pool(x)  # 6 × 6 × 256

    @nn.compact
    def head(self, features: FeatureMap, train: bool) -> tuple[Embedding, Logits]:
        x = features.reshape(len(features), -1)
        for i in (1, 2):
            x = nn.relu(nn.Dense(self.dense, name=f"dense{i}")(x))
            x = Dropout(0.5, self.axis_name, name=f"dropout{i}")(x, train)
        return x, nn.Dense(self.num_classes, name="classifier")(x)

    @nn.nowrap
    def check(self, image_size: int) -> None:
        super().check(image_size)
        self.require(self.dense > 0, f"dense to be above 0, not {self.dense}")


class ZFNet(AlexNet):
    """AlexNet with a finer first layer and no groups, which normalises after pooling."""

    smallest_image = 53

    @nn.compact
    def trunk(self, images: Images, train: bool) -> FeatureMap:
        x = nn.relu(Conv(96, 7, stride=2, name="conv1")(images))  # 112 × 112 × 96
        x = LocalResponseNorm(name="lrn1")(overlapping_max_pool(x))  # 55 × 55 × 96
        x = nn.relu(Conv(256, 5, stride=2, name="conv2")(x))  # 28 × 28 × 256
        x = LocalResponseNorm(name="lrn2")(overlapping_max_pool(x))  # 13 × 13 × 256
        x = nn.relu(Conv(384, name="conv3")(x))  # 13 × 13 × 384
        x = nn.relu(Conv(384, name="conv4")(x))  # 13 × 13 × 384
        x = nn.relu(Conv(256, name="conv5")(x))  # 13 × 13 × 256
        return overlapping_max_pool(x)  # 6 × 6 × 256


class TwoGroups(nn.Module):
    """A convolution in two groups, as two plain ones: XLA's grouped form is slow on a CPU."""

    features: int
    size: int = 3

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        halves = [
            Conv(self.features // 2, self.size, name=f"group{i}")(half)
            for i, half in enumerate(jnp.split(x, 2, axis=-1), 1)
        ]
        return jnp.concatenate(halves, axis=-1)
