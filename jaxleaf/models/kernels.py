"""Convolution, in the forms that XLA runs fastest.

XLA's own is near its peak for wide layers, but several times slower for narrow ones and, on a CPU,
for maps of a few pixels. The forms here compute the same function from ordinary operations, so
every JAX transformation still applies.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxleaf.models.compilation import forms

Maps = Float[Array, "batch _rows _columns _channels"]
Kernel = Float[Array, "_height _width _inputs _outputs"]

_FEW_CHANNELS = 4
_FEW_PIXELS = 16
_STRIP = 8  # output columns that one row of the product covers, when channels are few


def convolve(x: Maps, kernel: Kernel, stride: int = 1, padding: str = "SAME") -> Maps:
    """Equals `lax.conv_general_dilated` on NHWC maps and an HWIO kernel."""
    _, rows, columns, channels = x.shape
    if forms() == "cpu":
        if kernel.shape[:2] == (1, 1):
            return _product(x[:, ::stride, ::stride], kernel)
        if kernel.shape[:2] == (stride, stride) and rows % stride == columns % stride == 0:
            return _product(patches(x, stride), kernel)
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
    if forms() == "gpu" and padding == "SAME":
        fold = _fold_for(kernel, stride)
        if fold > 1 and columns % (fold * stride) == 0:
            return _folded(x, kernel, stride, fold)
    return plain_convolve(x, kernel, stride, padding)


def plain_convolve(x: Maps, kernel: Kernel, stride: int = 1, padding: str = "SAME") -> Maps:
    """XLA's own convolution."""
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _product(x: Maps, kernel: Kernel) -> Maps:
    """Each pixel's channels times the flattened kernel.

    Of two matrices, so that the kernel's gradient needs no transposed copy of a map.
    """
    y = x.reshape(-1, x.shape[-1]) @ kernel.reshape(x.shape[-1], -1)
    return y.reshape(*x.shape[:-1], -1)


def _fold_for(kernel: Kernel, stride: int) -> int:
    """Returns the power of two, up to 8, that brings the narrower side near 64 channels."""
    inputs, outputs = kernel.shape[2:]
    narrowest = min(inputs * stride, outputs)
    return next((n for n in (1, 2, 4) if n * narrowest > 32), 8)


def _folded(x: Maps, kernel: Kernel, stride: int, fold: int) -> Maps:
    """A padded convolution that takes `fold` columns of its result as one, with more channels.

    That moves no memory. The wider kernel is mostly zeros, which cost less than a GPU's idle units.
    """
    batch, rows, columns, _ = x.shape
    edges, (left, _) = lax.padtype_to_pads((rows, columns), kernel.shape[:2], [stride] * 2, "SAME")
    span = fold * stride
    read = np.add.outer(stride * np.arange(fold), np.arange(kernel.shape[1])) - left
    first, last = int(read.min()) // span, int(read.max()) // span
    meets = np.equal.outer(np.arange(first * span, (last + 1) * span), read)
    band = jnp.where(meets[None, :, None, ..., None], kernel.swapaxes(1, 2)[:, None, :, None], 0)
    y = lax.conv_general_dilated(
        x.reshape(batch, rows, columns // span, -1),
        band.sum(4).reshape(len(kernel), last - first + 1, -1, fold * kernel.shape[3]),
        (stride, 1),
        [edges, (-first, last)],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    return y.reshape(batch, y.shape[1], -1, kernel.shape[3])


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
    return _product(jnp.concatenate(neighbours, -1), kernel)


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


def patches(x: Maps, size: int) -> Maps:
    """Lays each `size`×`size` window along the channels, row by row."""
    batch, rows, columns, channels = x.shape
    lines = x.reshape(batch, rows // size, size, columns // size, size * channels)
    return lines.swapaxes(2, 3).reshape(batch, rows // size, columns // size, -1)
