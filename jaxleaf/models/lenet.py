"""LeNet-5: LeCun et al., "Gradient-based learning applied to document recognition", 1998, with the
three convolutions, two pools and three dense layers that the DACNN paper counts."""

from flax import linen as nn

from jaxleaf.models.layers import Conv
from jaxleaf.models.network import Embedding, FeatureMap, Images, Logits, Network
from jaxleaf.models.pools import average_pool


class LeNet5(Network):
    """The comments give the output sizes at the original 32 px."""

    smallest_image = 32

    @nn.compact
    def trunk(self, images: Images, train: bool) -> FeatureMap:
        x = nn.tanh(Conv(6, 5, padding="VALID", name="conv1")(images))  # 28 × 28 × 6
        x = average_pool(x, 2)  # 14 × 14 × 6
        x = nn.tanh(Conv(16, 5, padding="VALID", name="conv2")(x))  # 10 × 10 × 16
        x = average_pool(x, 2)  # 5 × 5 × 16
        return nn.tanh(Conv(120, 5, padding="VALID", name="conv3")(x))  # 1 × 1 × 120

    @nn.compact
    def head(self, features: FeatureMap, train: bool) -> tuple[Embedding, Logits]:
        x = features.reshape(len(features), -1)
        x = nn.tanh(nn.Dense(120, name="dense1")(x))
        x = nn.tanh(nn.Dense(84, name="dense2")(x))
        return x, nn.Dense(self.num_classes, name="classifier")(x)
