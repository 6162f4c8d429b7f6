"""Convolution and pooling, in the forms that XLA runs fastest.

On a CPU, XLA's convolution is near its peak for wide layers but 5 to 15 times slower for a photo's
three channels and for maps of a few pixels. Those cases are written here as matrix products. They
compute the same function, from ordinary operations, so every JAX transformation still applies.
"""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Float

from jaxleaf.models.compilation import cpu_forms

Maps = Float[Array, "batch _rows _columns _channels"]
Kernel = Float[Array, "_height _width _inputs _outputs"]

_FEW_CHANNELS = 4
_FEW_PIXELS = 16
_STRIP = 8  # output columns that one row of the product covers, when channels are few


def convolve(x: Maps, kernel: Kernel, stride: int = 1, padding: str = "SAME") -> Maps:
    """Equals `lax.conv_general_dilated` on NHWC maps and an HWIO kernel."""
    _, rows, columns, channels = x.shape
    if cpu_forms():
        if kernel.shape[:2] == (1, 1):
            return x[:, ::stride, ::stride] @ kernel[0, 0]
        if kernel.shape[:2] == (stride, stride) and rows % stride == columns % stride == 0:
            return patches(x, stride) @ kernel.reshape(-1, kernel.shape[-1])
        if rows * columns <= _FEW_PIXELS:
            return _patch_product(x, kernel, stride, padding)
        if padding == "VALID" and stride == 1 and channels <= 32 <= rows:
            # On large, narrow maps, jax 0.10 is two to three times quicker with padding.
            top, left = ((side - 1) // 2 for side in kernel.shape[:2])
            y = plain_convolve(x, kernel)[:, top:, left:]
            return y[:, : rows - kernel.shape[0] + 1, : columns - kernel.shape[1] + 1]
        usual = kernel.shape[:2] == (3, 3) and padding == "SAME" and stride == 1
        if usual and channels <= _FEW_CHANNELS and columns % _STRIP == 0:
            return _strip_product(x, kernel)
    return plain_convolve(x, kernel, stride, padding)


def plain_convolve(x: Maps, kernel: Kernel, stride: int = 1, padding: str = "SAME") -> Maps:
    """XLA's own convolution."""
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _patch_product(x: Maps, kernel: Kernel, stride: int, padding: str) -> Maps:
    """A convolution as each pixel's neighbours times the flattened kernel."""
    (top, bottom), (left, right) = edges = lax.padtype_to_pads(
        x.shape[1:3], kernel.shape[:2], (stride, stride), padding
    )
    rows = top + x.shape[1] + bottom - kernel.shape[0] + 1
    columns = left + x.shape[2] + right - kernel.shape[1] + 1
    # On so small a map, the outer parts of a kernel may meet nothing but padding.
    down = range(max(top - rows + 1, 0), min(top + x.shape[1], kernel.shape[0]))
    across = range(max(left - columns + 1, 0), min(left + x.shape[2], kernel.shape[1]))
    kernel = kernel[down.start : down.stop, across.start : across.stop]
    x = jnp.pad(x, [(0, 0), *edges, (0, 0)])
    neighbours = [
        x[:, i : i + rows : stride, j : j + columns : stride] for i in down for j in across
    ]
    return jnp.concatenate(neighbours, -1) @ kernel.reshape(-1, kernel.shape[-1])


@jax.custom_jvp
def _strip_product(x: Maps, kernel: Kernel) -> Maps:
    """A 3×3 convolution as strips of 3×10 pixels times a banded matrix that yields 8 pixels.

    Most of the band is zeros, but the product is wide enough to fill the vector units, and the
    strips are long runs of memory, which are quick to copy.
    """
    batch, rows, columns, channels = x.shape
    x = jnp.pad(x, [(0, 0), (1, 1), (1, _STRIP - 1), (0, 0)])
    x = x.reshape(batch, rows + 2, -1, _STRIP * channels)
    pieces = []
    for i in range(3):
        pieces += [x[:, i : i + rows, :-1], x[:, i : i + rows, 1:, : 2 * channels]]
    shifted = [
        jnp.pad(kernel, [(0, 0), (j, _STRIP - 1 - j), (0, 0), (0, 0)]) for j in range(_STRIP)
    ]
    band = jnp.stack(shifted, axis=3).reshape(3 * (_STRIP + 2) * channels, -1)
    return (jnp.concatenate(pieces, -1) @ band).reshape(batch, rows, columns, -1)


# XLA's own gradient for the kernel is quicker than the band's.
_strip_product.defjvps(
    lambda x_dot, _, x, kernel: plain_convolve(x_dot, kernel),
    lambda kernel_dot, _, x, kernel: plain_convolve(x, kernel_dot),
)


def max_pool(x: Maps) -> Maps:
    """The maximum of each 2×2 window. An odd last row or column is dropped."""
    if not cpu_forms():
        return nn.max_pool(x, (2, 2), strides=(2, 2))
    # Not by indexing, whose gradient is a sum of padded maps: five times as slow on jax 0.12.
    rows = _first_largest(*jnp.unstack(_windows(x, 2), axis=4))
    return _first_largest(*jnp.unstack(rows, axis=2))


def overlapping_max_pool(x: Maps) -> Maps:
    """The maximum of each 3×3 window, at a stride of 2 and without padding."""
    if not cpu_forms():
        return nn.max_pool(x, (3, 3), strides=(2, 2))
    for axis in (2, 1):
        a, b, c = (lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, 2, axis) for i in range(3))
        x = _first_largest(_first_largest(a, b), c)
    return x


def _first_largest(a: Float[Array, "*shape"], b: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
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
    if not cpu_forms():
        return nn.avg_pool(x, (size, size), (size, size))
    return _windows(x, size).mean(axis=2).mean(axis=3)


def patches(x: Maps, size: int) -> Maps:
    """Lays each `size`×`size` window along the channels, row by row."""
    batch, rows, columns, channels = x.shape
    lines = x.reshape(batch, rows // size, size, columns // size, size * channels)
    return lines.swapaxes(2, 3).reshape(batch, rows // size, columns // size, -1)


def _windows(x: Maps, size: int) -> Float[Array, "batch _rows size _columns size _channels"]:
    batch, rows, columns, channels = x.shape
    rows, columns = rows // size, columns // size
    return x[:, : rows * size, : columns * size].reshape(batch, rows, size, columns, size, channels)
