"""Pooling, with Flax's values and gradients, in the forms that XLA runs fastest."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Float

from jaxleaf.models.compilation import forms
from jaxleaf.models.kernels import Maps

_TUNED = ("cpu", "gpu")


def max_pool(x: Maps) -> Maps:
    """The maximum of each 2×2 window. An odd last row or column is dropped."""
    return _noted_max_pool(x) if forms() in _TUNED else nn.max_pool(x, (2, 2), strides=(2, 2))


@jax.custom_jvp
def _noted_max_pool(x: Maps) -> Maps:
    """Keeps a byte for the place of each maximum, so the gradient need not read the map again."""
    a, b, c, d = _corners(x)
    return jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))


@_noted_max_pool.defjvp
def _noted_max_pool_jvp(primals: tuple[Maps], tangents: tuple[Maps]) -> tuple[Maps, Maps]:
    (x,), (x_dot,) = primals, tangents
    (a, b, c, d), places = _corners(x), np.arange(4, dtype=np.int8)
    # Not by equality with the maximum, for `global_max`'s reason. On a tie the first wins.
    upper, lower = jnp.where(a >= b, places[0], places[1]), jnp.where(c >= d, places[2], places[3])
    place = jnp.where(jnp.maximum(a, b) >= jnp.maximum(c, d), upper, lower)
    largest, place = lax.optimization_barrier((_noted_max_pool(x), place))
    chosen = place[:, :, None, :, None] == places.reshape(1, 1, 2, 1, 2, 1)
    return largest, jnp.where(chosen, _windows(x_dot, 2), 0).sum(axis=(2, 4))


def _corners(x: Maps) -> list[Maps]:
    windows = _windows(x, 2)
    return [windows[:, :, i, :, j] for i in (0, 1) for j in (0, 1)]


def overlapping_max_pool(x: Maps) -> Maps:
    """The maximum of each 3×3 window, at a stride of 2 and without padding."""
    if forms() != "cpu":
        return nn.max_pool(x, (3, 3), strides=(2, 2))
    for axis in (2, 1):
        a, b, c = (lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, 2, axis) for i in range(3))
        x = _first_largest(_first_largest(a, b), c)
    return x


def _first_largest(a: Maps, b: Maps) -> Maps:
    # On a tie the first takes the whole gradient, as in `nn.max_pool`. A NaN stays a NaN.
    return jnp.where((a >= b) | jnp.isnan(a), a, b)


@jax.custom_jvp
def global_max(x: Maps) -> Float[Array, "batch _channels"]:
    """Each channel's largest value. The places that hold it share its gradient."""
    return x.max(axis=(1, 2))


@global_max.defjvp
def _global_max_jvp(primals: tuple[Maps], tangents: tuple[Maps]) -> tuple[Array, Array]:
    # XLA may compute `x` twice and round it differently. JAX's own rule would then find no place
    # that equals the maximum, and divide by zero.
    (x,), (x_dot,) = primals, tangents
    largest = global_max(x)
    places = (x >= (largest - 1e-5 * jnp.abs(largest))[:, None, None]).astype(x.dtype)
    return largest, (places * x_dot).sum(axis=(1, 2)) / jnp.maximum(places.sum(axis=(1, 2)), 1)


def average_pool(x: Maps, size: int) -> Maps:
    """The mean of each `size`×`size` window. Rows and columns left over are dropped."""
    if forms() not in _TUNED:
        return nn.avg_pool(x, (size, size), (size, size))
    return _windows(x, size).mean(axis=2).mean(axis=3)


def _windows(x: Maps, size: int) -> Float[Array, "batch _rows size _columns size _channels"]:
    batch, rows, columns, channels = x.shape
    rows, columns = rows // size, columns // size
    return x[:, : rows * size, : columns * size].reshape(batch, rows, size, columns, size, channels)
