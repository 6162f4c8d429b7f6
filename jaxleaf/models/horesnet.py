"""HOResNet: Zeng et al., "High-Order Residual Convolutional Neural Network for Robust Crop Disease
Recognition", CSAE 2018. docs/horesnet.md says what the paper states and what is reconstructed."""

import functools

import jax.numpy as jnp
from flax import linen as nn

from jaxleaf.models.layers import BatchNorm, Conv, ConvNormRelu, ResidualBlock
from jaxleaf.models.network import Embedding, FeatureMap, Images, Logits, Network
from jaxleaf.models.pools import average_pool, max_pool

FEEDBACK_PASSES = 3


class HOResNet(Network):
    """The network of the paper's Table 1, whose output sizes at 256 px are in the comments.

    Attributes:
        horb: the high-order block. With neither switch on, this is the conventional baseline.
        feedback: the block of the feedback baseline, which has no HORB in the paper.
    """

    horb: bool = True
    feedback: bool = False

    @nn.compact
    def trunk(self, images: Images, train: bool) -> FeatureMap:
        conv = functools.partial(ConvNormRelu, axis_name=self.axis_name)
        block = functools.partial(ResidualBlock, axis_name=self.axis_name)

        x = conv(8, name="conv1")(images, train)  # 256 × 256 × 8
        low = block(16, name="block1")(x, train)  # 128 × 128 × 16
        middle = block(32, name="block2")(low, train)  # 64 × 64 × 32
        x = block(64, name="block3")(middle, train)  # 32 × 32 × 64
        if self.horb:
            x = jnp.concatenate([average_pool(low, 4), average_pool(middle, 2), x], axis=-1)
        x = conv(64, name="conv2")(x, train)  # 32 × 32 × 64
        x = conv(64, name="conv3")(x, train)  # 32 × 32 × 64
        x = max_pool(x)  # 16 × 16 × 64
        x = conv(128, name="conv4")(x, train)  # 16 × 16 × 128
        x = conv(64, size=1, name="conv5")(x, train)  # 16 × 16 × 64
        if self.feedback:
            x = FeedbackBlock(self.axis_name, name="feedback_block")(x, train)
        return block(192, name="block4")(x, train)  # 8 × 8 × 192

    @nn.compact
    def head(self, features: FeatureMap, train: bool) -> tuple[Embedding, Logits]:
        embedding = features.mean(axis=(1, 2))  # 192
        return embedding, nn.Dense(self.num_classes, name="classifier")(embedding)

    @nn.nowrap
    def check(self, image_size: int) -> None:
        super().check(image_size)
        # Otherwise the three blocks' maps do not pool to one size.
        self.require(
            not self.horb or image_size % 8 == 0,
            f"an image_size that is a multiple of 8, not {image_size}",
        )


class FeedbackBlock(nn.Module):
    """One convolution, run three times, each pass fed the last one's output: `h ← x + f(h)`."""

    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: FeatureMap, train: bool) -> FeatureMap:
        shared = Conv(x.shape[-1], use_bias=False, name="conv")
        h = x
        for i in range(FEEDBACK_PASSES):
            # Each pass sees other statistics, so one shared running mean would suit none of them.
            h = x + nn.relu(BatchNorm(self.axis_name, name=f"norm{i + 1}")(shared(h), train))
        return h
