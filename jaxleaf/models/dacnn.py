"""DACNN: Dong et al., "Novel method for identifying wheat leaf disease images based on differential
amplification convolutional neural network", Int J Agric & Biol Eng 13(4), 2020. docs/dacnn.md says
what the paper states and what is reconstructed."""

from typing import Any

from flax import linen as nn

from jaxleaf.models.layers import Conv, DABranch, LocalResponseNorm
from jaxleaf.models.network import Embedding, FeatureMap, Images, Logits, Network
from jaxleaf.models.pools import max_pool

# The paper's LRN, and controls for it. With k = 2 it starts as almost the constant 2^-0.75, so
# "constant" keeps that scale without the competition between channels, and "k1" the reverse.
NORMALISATIONS: dict[str, dict[str, Any]] = {
    "paper": {},
    "k1": {"k": 1.0},
    "constant": {"alpha": 0.0},
    "none": {"k": 1.0, "alpha": 0.0},
}


class DACNN(Network):
    """Six convolutions, three pools and three dense layers, with ELU.

    Attributes:
        widths: the channels of the convolutions that a pool follows.
        depth: the number of deep convolutions after them, each inside a DA branch.
        dense: the widths of the hidden dense layers.
        branch: without it, the deep convolutions are plain layers.
        lrn: one of `NORMALISATIONS`, applied before and after the deep convolutions.
        dropout: the rate inside each deep layer.
    """

    widths: tuple[int, ...] = (32, 64, 128)
    depth: int = 3
    dense: tuple[int, ...] = (256, 128)
    branch: bool = True
    lrn: str = "paper"
    dropout: float = 0.5

    @nn.compact
    def trunk(self, images: Images, train: bool) -> FeatureMap:
        x = images
        for i, width in enumerate(self.widths, 1):
            # ELU only rises, so pooling first gives the same result for a quarter of its work.
            x = nn.elu(max_pool(Conv(width, name=f"conv{i}")(x)))
        x = LocalResponseNorm(**NORMALISATIONS[self.lrn], name="lrn1")(x)
        for i in range(1, self.depth + 1):
            layer = DABranch(self.dropout, self.branch, axis_name=self.axis_name, name=f"deep{i}")
            x = layer(x, train)
        return LocalResponseNorm(**NORMALISATIONS[self.lrn], name="lrn2")(x)

    @nn.compact
    def head(self, features: FeatureMap, train: bool) -> tuple[Embedding, Logits]:
        x = features.mean(axis=(1, 2))
        for i, width in enumerate(self.dense, 1):
            x = nn.elu(nn.Dense(width, name=f"dense{i}")(x))
        return x, nn.Dense(self.num_classes, name="classifier")(x)

    @nn.nowrap
    def check(self, image_size: int) -> None:
        super().check(image_size)
        for name, widths in [("widths", self.widths), ("dense", self.dense)]:
            valid = widths and all(isinstance(width, int) and width > 0 for width in widths)
            self.require(bool(valid), f"{name} to be whole numbers above 0, not {widths}")
        smallest = 2 ** len(self.widths)
        self.require(image_size >= smallest, f"an image_size of {smallest} for so many widths")
        self.require(self.depth >= 0, f"a depth of 0 or more, not {self.depth}")
        self.require(0 <= self.dropout < 1, f"a dropout from 0 to below 1, not {self.dropout}")
        choices = ", ".join(NORMALISATIONS)
        self.require(self.lrn in NORMALISATIONS, f"lrn to be one of {choices}, not {self.lrn!r}")
