"""The layers that the networks are made of. Each computes in the type of its input."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Float

from jaxleaf.data.keys import example_keys
from jaxleaf.models.compilation import forms
from jaxleaf.models.kernels import Maps, convolve
from jaxleaf.models.pools import global_max


class Conv(nn.Module):
    """A convolution with the parameters and the results of `nn.Conv`."""

    features: int
    size: int | tuple[int, int] = 3
    stride: int = 1
    padding: str = "SAME"
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        window = (self.size, self.size) if isinstance(self.size, int) else self.size
        kernel = self.param("kernel", self.kernel_init, (*window, x.shape[-1], self.features))
        y = convolve(x, kernel.astype(x.dtype), self.stride, self.padding)
        if not self.use_bias:
            return y
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return (_as_lines(y) + _along_line(bias, y).astype(y.dtype)).reshape(y.shape)


class BatchNorm(nn.Module):
    """Batch normalisation with the variables and the results of `nn.BatchNorm`.

    In training, the statistics are those of the whole batch, over all devices of `axis_name`.
    """

    axis_name: str | None = None
    momentum: float = 0.9  # Flax's 0.99 lags too far behind in a short run
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: Maps, train: bool) -> Maps:
        channels = x.shape[-1]
        scale = self.param("scale", nn.initializers.ones, (channels,))
        bias = self.param("bias", nn.initializers.zeros, (channels,))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_var = self.variable("batch_stats", "var", jnp.ones, channels)
        mean, var = running_mean.value, running_var.value
        lines = _as_lines(x).astype(jnp.promote_types(x.dtype, jnp.float32))
        if train:
            moments = jnp.stack([lines.mean(0), jnp.square(lines).mean(0)])
            moments = moments.reshape(2, -1, channels).mean(1)
            if self.axis_name and not self.is_initializing():
                moments = lax.pmean(moments, self.axis_name)
            mean, var = moments[0], jnp.maximum(moments[1] - jnp.square(moments[0]), 0)
            if not self.is_initializing():
                running_mean.value += (1 - self.momentum) * (mean - running_mean.value)
                running_var.value += (1 - self.momentum) * (var - running_var.value)
        gain = scale * lax.rsqrt(var + self.epsilon)
        y = lines * _along_line(gain, x) + _along_line(bias - mean * gain, x)
        return y.astype(x.dtype).reshape(x.shape)


# Sums over a few channels leave a CPU's vector units idle. Seen as lines of several pixels, a
# map's sums, and those of its gradients, are long enough.
def _as_lines(x: Maps) -> Float[Array, "_lines _length"]:
    return x.reshape(-1, _line_length(x) * x.shape[3])


def _along_line(per_channel: Float[Array, "_channels"], x: Maps) -> Float[Array, "1 _length"]:
    # XLA would fuse a `tile` into the loop over the map, which could then not be vectorised.
    return jnp.concatenate([per_channel] * _line_length(x))[None]


def _line_length(x: Maps) -> int:
    return math.gcd(x.shape[2], max(64 // x.shape[3], 1)) if forms() == "cpu" else 1


class Dropout(nn.Module):
    """Zeroes each value with probability `rate` in training, and scales the rest up to match.

    An example's mask follows from its place in the whole batch, whichever device holds it.
    """

    rate: float
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch *shape"], train: bool
    ) -> Float[Array, "batch *shape"]:
        if not train or self.rate == 0 or self.is_initializing():
            return x
        keys = example_keys(self.make_rng("dropout"), len(x), self.axis_name)
        kept = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - self.rate, x.shape[1:]))(keys)
        return jnp.where(kept, x / (1 - self.rate), 0)


class ConvNormRelu(nn.Module):
    """`relu(batch_norm(conv(x)))`."""

    features: int
    size: int | tuple[int, int] = 3
    stride: int = 1
    padding: str = "SAME"
    epsilon: float = 1e-5
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Maps, train: bool) -> Maps:
        x = Conv(self.features, self.size, self.stride, self.padding, False, name="conv")(x)
        return nn.relu(BatchNorm(self.axis_name, epsilon=self.epsilon, name="norm")(x, train))


class ResidualBlock(nn.Module):
    """HOResNet's block: `a + conv3×3(conv1×1(a))`, where `a = conv3×3(x)` with stride 2.

    The 1×1 convolution halves the channels. Batch normalisation and ReLU follow each convolution.
    """

    features: int
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Maps, train: bool) -> Maps:
        axis = self.axis_name
        a = ConvNormRelu(self.features, stride=2, axis_name=axis, name="down")(x, train)
        b = ConvNormRelu(self.features // 2, size=1, axis_name=axis, name="narrow")(a, train)
        return a + ConvNormRelu(self.features, axis_name=axis, name="widen")(b, train)


def mean_and_max_head(
    features: Maps, num_classes: int
) -> tuple[Float[Array, "batch _features"], Float[Array, "batch _classes"]]:
    """Returns the embedding and the logits. A network calls it inside its compact `head`.

    The mean tells how much of the leaf shows a symptom; the maximum keeps a single spot.
    """
    embedding = jnp.concatenate([features.mean(axis=(1, 2)), global_max(features)], -1)
    layer = nn.Dense(num_classes, kernel_init=nn.initializers.normal(0.01), name="classifier")
    return embedding, layer(embedding)


class LocalResponseNorm(nn.Module):
    """DACNN's Eq. 12: `y_i = x_i / (k + α Σ_j x_j²)^β`, over the `n` channels around channel i.

    As in the paper, α is not divided by n; PyTorch's and ONNX's versions do divide it.
    """

    k: float = 2.0
    alpha: float = 1e-4
    beta: float = 0.75
    n: int = 5

    def __call__(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        channels, reach = x.shape[-1], self.n // 2
        # In bfloat16, the small sum would vanish beside k.
        precise = x.astype(jnp.promote_types(x.dtype, jnp.float32))
        squares = jnp.pad(jnp.square(precise), [(0, 0)] * (x.ndim - 1) + [(reach, reach)])
        nearby = sum(squares[..., j : j + channels] for j in range(2 * reach + 1))
        return (precise * jnp.exp(-self.beta * jnp.log(self.k + self.alpha * nearby))).astype(
            x.dtype
        )


class DABranch(nn.Module):
    """DACNN's differential amplification branch, Eq. 2: `H = x + F(x)`, `F(x) = E(w·x + b)`.

    Attributes:
        dropout: the share of F's input that is masked in training (Eqs. 13–16).
        shortcut: without it, this is the plain layer of Eq. 1, `T = E(w·x + b)`.
        activation: E.
        size: the side of the convolution's window.
    """

    dropout: float = 0.5
    shortcut: bool = True
    activation: Callable[[Array], Array] = nn.elu
    size: int = 3
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Maps, train: bool = False) -> Maps:
        masked = Dropout(self.dropout, self.axis_name, name="dropout")(x, train)
        change = self.activation(Conv(x.shape[-1], self.size, name="conv")(masked))
        return x + change if self.shortcut else change
