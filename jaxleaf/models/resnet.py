"""ResNet (He et al. 2016), in the form of timm's resnet18 to resnet152."""

import jax.numpy as jnp
from flax import linen as nn

from jaxleaf.models.backbone import Backbone, Maps, normalise, standardise
from jaxleaf.models.layers import BatchNorm, Conv
from jaxleaf.models.network import FeatureMap, Images
from jaxleaf.models.pools import overlapping_max_pool


class ResNet(Backbone, kw_only=True):
    """The weights set these attributes.

    Attributes:
        stages: the blocks in each stage. Each after the first halves the map.
        bottleneck: whether a block is 1×1, 3×3, 1×1, as from ResNet-50 on, or two 3×3.
        width: the channels of the stem.
    """

    weights: str = "timm/resnet18.a1_in1k"
    stages: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False
    width: int = 64

    smallest_image = 32

    @property
    def blocks(self) -> int:
        return sum(self.stages)

    @nn.compact
    def frozen_layers(self, images: Images) -> Maps:
        x = nn.relu(_conv_norm(standardise(images), self.width, 7, 2, "conv1", "bn1"))
        x = overlapping_max_pool(_pad(x, 1))  # after a ReLU, the zeros never win
        return self._run_blocks(x, slice(self.blocks - self.tuned))

    @nn.compact
    def tuned_blocks(self, maps: Maps) -> FeatureMap:
        return normalise(self._run_blocks(maps, slice(self.blocks - self.tuned, None)))

    @nn.nowrap
    def _run_blocks(self, x: Maps, which: slice) -> Maps:
        places = [(stage, i) for stage, count in enumerate(self.stages) for i in range(count)]
        for stage, i in places[which]:
            width, stride = self.width * 2**stage, 2 if stage and not i else 1
            x = Block(width, stride, self.bottleneck, name=f"layer{stage + 1}_{i}")(x)
        return x


class Block(nn.Module):
    """`relu(shortcut(x) + convolutions(x))`."""

    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        if self.bottleneck:
            layers = [(self.width, 1, 1), layers[0], (4 * self.width, 1, 1)]
        y = x
        for i, layer in enumerate(layers, 1):
            y = _conv_norm(y if i == 1 else nn.relu(y), *layer, f"conv{i}", f"bn{i}")
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = _conv_norm(x, y.shape[-1], 1, self.stride, "downsample_0", "downsample_1")
        return nn.relu(x + y)


def _conv_norm(
    x: FeatureMap, features: int, size: int, stride: int, conv: str, norm: str
) -> FeatureMap:
    # PyTorch pads both sides alike, which "SAME" does not at a stride of 2.
    x = Conv(features, size, stride, "VALID", use_bias=False, name=conv)(_pad(x, size // 2))
    # Tuning keeps ImageNet's statistics too: a few photos would give worse ones.
    return BatchNorm(name=norm)(x, train=False)


def _pad(x: FeatureMap, reach: int) -> FeatureMap:
    return jnp.pad(x, [(0, 0), (reach, reach), (reach, reach), (0, 0)])
