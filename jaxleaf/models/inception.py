"""Inception V3: Szegedy et al., "Rethinking the Inception Architecture for Computer Vision", 2016,
in the form that torchvision and timm use, without the auxiliary classifier. Layers bear timm's
names, so that `pretrained.py` can place its weights. The comments give the sizes at 299 px."""

import jax.numpy as jnp
from flax import linen as nn

from jaxleaf.models.kernels import Maps
from jaxleaf.models.layers import ConvNormRelu, Dropout
from jaxleaf.models.network import Embedding, FeatureMap, Images, Logits, Network
from jaxleaf.models.pools import overlapping_max_pool


class InceptionV3(Network):
    """A stem and eleven blocks of parallel branches: 94 convolutions in all."""

    smallest_image = 75

    @nn.compact
    def trunk(self, images: Images, train: bool) -> FeatureMap:
        mode = (train, self.axis_name)
        x = Stem(*mode, name="stem")(images)  # 35 × 35 × 192
        for name, pooled in [("Mixed_5b", 32), ("Mixed_5c", 64), ("Mixed_5d", 64)]:
            x = BlockA(*mode, name=name)(x, pooled)  # 35 × 35 × 256, then 288
        x = BlockB(*mode, name="Mixed_6a")(x)  # 17 × 17 × 768
        for letter, width in zip("bcde", (128, 160, 160, 192), strict=True):
            x = BlockC(*mode, name=f"Mixed_6{letter}")(x, width)  # 17 × 17 × 768
        x = BlockD(*mode, name="Mixed_7a")(x)  # 8 × 8 × 1280
        x = BlockE(*mode, name="Mixed_7b")(x)  # 8 × 8 × 2048
        return BlockE(*mode, name="Mixed_7c")(x)  # 8 × 8 × 2048

    @nn.compact
    def head(self, features: FeatureMap, train: bool) -> tuple[Embedding, Logits]:
        x = Dropout(0.2, self.axis_name, name="dropout")(features.mean(axis=(1, 2)), train)
        return x, nn.Dense(self.num_classes, name="classifier")(x)


class Block(nn.Module):
    """What the blocks share."""

    train: bool
    axis_name: str | None = None

    @nn.nowrap
    def conv(
        self,
        name: str,
        x: Maps,
        features: int,
        size: int | tuple[int, int] = 1,
        stride: int = 1,
        padding: str = "SAME",
    ) -> Maps:
        layer = ConvNormRelu(features, size, stride, padding, 1e-3, self.axis_name, name=name)
        return layer(x, self.train)

    @nn.nowrap
    def pooled(self, x: Maps, features: int) -> Maps:
        return self.conv("branch_pool", nn.avg_pool(x, (3, 3), padding="SAME"), features)


class Stem(Block):
    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        x = self.conv("Conv2d_1a_3x3", x, 32, 3, stride=2, padding="VALID")  # 149 × 149 × 32
        x = self.conv("Conv2d_2a_3x3", x, 32, 3, padding="VALID")  # 147 × 147 × 32
        x = overlapping_max_pool(self.conv("Conv2d_2b_3x3", x, 64, 3))  # 73 × 73 × 64
        x = self.conv("Conv2d_3b_1x1", x, 80)  # 73 × 73 × 80
        return overlapping_max_pool(self.conv("Conv2d_4a_3x3", x, 192, 3, padding="VALID"))


class BlockA(Block):
    """A 5×5 window, and two 3×3 windows in a row that reach as far."""

    @nn.compact
    def __call__(self, x: Maps, pooled: int) -> Maps:
        a = self.conv("branch1x1", x, 64)
        b = self.conv("branch5x5_1", x, 48)
        b = self.conv("branch5x5_2", b, 64, 5)
        c = self.conv("branch3x3dbl_1", x, 64)
        c = self.conv("branch3x3dbl_2", c, 96, 3)
        c = self.conv("branch3x3dbl_3", c, 96, 3)
        return jnp.concatenate([a, b, c, self.pooled(x, pooled)], axis=-1)


class BlockB(Block):
    """Halves the map."""

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        a = self.conv("branch3x3", x, 384, 3, stride=2, padding="VALID")
        b = self.conv("branch3x3dbl_1", x, 64)
        b = self.conv("branch3x3dbl_2", b, 96, 3)
        b = self.conv("branch3x3dbl_3", b, 96, 3, stride=2, padding="VALID")
        return jnp.concatenate([a, b, overlapping_max_pool(x)], axis=-1)


class BlockC(Block):
    """7×7 windows, each as a row and a column."""

    @nn.compact
    def __call__(self, x: Maps, width: int) -> Maps:
        a = self.conv("branch1x1", x, 192)
        b = self.conv("branch7x7_1", x, width)
        b = self.conv("branch7x7_2", b, width, (1, 7))
        b = self.conv("branch7x7_3", b, 192, (7, 1))
        c = self.conv("branch7x7dbl_1", x, width)
        c = self.conv("branch7x7dbl_2", c, width, (7, 1))
        c = self.conv("branch7x7dbl_3", c, width, (1, 7))
        c = self.conv("branch7x7dbl_4", c, width, (7, 1))
        c = self.conv("branch7x7dbl_5", c, 192, (1, 7))
        return jnp.concatenate([a, b, c, self.pooled(x, 192)], axis=-1)


class BlockD(Block):
    """Halves the map again."""

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        a = self.conv("branch3x3_1", x, 192)
        a = self.conv("branch3x3_2", a, 320, 3, stride=2, padding="VALID")
        b = self.conv("branch7x7x3_1", x, 192)
        b = self.conv("branch7x7x3_2", b, 192, (1, 7))
        b = self.conv("branch7x7x3_3", b, 192, (7, 1))
        b = self.conv("branch7x7x3_4", b, 192, 3, stride=2, padding="VALID")
        return jnp.concatenate([a, b, overlapping_max_pool(x)], axis=-1)


class BlockE(Block):
    """Branches that end in a row and a column side by side."""

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        b = self.conv("branch3x3_1", x, 384)
        c = self.conv("branch3x3dbl_1", x, 448)
        c = self.conv("branch3x3dbl_2", c, 384, 3)
        branches = [
            self.conv("branch1x1", x, 320),
            self.conv("branch3x3_2a", b, 384, (1, 3)),
            self.conv("branch3x3_2b", b, 384, (3, 1)),
            self.conv("branch3x3dbl_3a", c, 384, (1, 3)),
            self.conv("branch3x3dbl_3b", c, 384, (3, 1)),
            self.pooled(x, 192),
        ]
        return jnp.concatenate(branches, axis=-1)
