"""Landmarks: small patches by which a picture is known again after it is moved, turned or mirrored.

Places and directions are complex numbers, x + iy in pixels from a thumbnail's centre. Turning and
scaling are then a product, and mirroring a conjugate.
"""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float, Int8, Real, UInt8
from numpy.lib.stride_tricks import sliding_window_view

from jaxleaf.data.luma import LUMA

SIDE = 64
CENTRE = (SIDE - 1) / 2

# A landmark survives about a tenth's change of scale. Two scales thus cover a crop to four fifths.
_STEPS = (0.9, 1.1)
_PER_SCALE = 10
_FIELD = 32  # landmarks lie in this central square, which no crop or shift of a tenth reaches
_RINGS = (2.0, 4.5, 7.0, 9.5)
_RADIUS = 11

Thumbnails = UInt8[np.ndarray, "photos 64 64 3"]
Planes = Float[np.ndarray, "photos 64 64"]


class Landmarks(NamedTuple):
    place: Complex[np.ndarray, "photos landmarks"]
    direction: Complex[np.ndarray, "photos landmarks"]  # its length is the landmark's scale
    mirrored: Bool[np.ndarray, "photos landmarks"]  # whether `look` describes the mirror image
    look: Int8[np.ndarray, "photos landmarks features"]  # from `pack`; zeros where there is none

    def of(self, photos: np.ndarray) -> "Landmarks":
        return Landmarks(*(field[photos] for field in self))


def grey(thumbnails: Real[np.ndarray, "photos 64 64 3"]) -> Planes:
    """JPEG's luma, which recompression harms least."""
    return thumbnails.astype(np.float32, copy=False) @ LUMA


def blur(
    planes: Planes, sigma: float, count: int = SIDE, step: float = 1
) -> Float[np.ndarray, "photos count count"]:
    """Samples a Gaussian blur, of `sigma` steps, on a central grid of `count` × `count` steps."""
    weights = _gaussian(sigma, count, step)
    return weights.T @ (planes @ weights)  # at this size, far quicker than a filter


@functools.cache
def _gaussian(sigma: float, count: int, step: float) -> Float[np.ndarray, "64 count"]:
    centres = CENTRE + step * (np.arange(count) - (count - 1) / 2)
    distance = np.subtract.outer(np.arange(SIDE), centres) / (sigma * step)
    weights = np.exp(-(distance**2) / 2) * (abs(distance) < 4)
    return (weights / weights.sum(axis=0)).astype(np.float32)


def pack(vectors: Float[np.ndarray, "*batch features"]) -> Int8[np.ndarray, "*batch features"]:
    """Scales vectors to length 127, so that each value fits a byte."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.rint(vectors * (127 / (lengths + 1e-6))).astype(np.int8)


def likeness(
    first: Int8[np.ndarray, "*batch m features"], second: Int8[np.ndarray, "*batch n features"]
) -> Float[np.ndarray, "*batch m n"]:
    """The cosine between every two packed vectors."""
    products = first.astype(np.float32) @ second.astype(np.float32).swapaxes(-1, -2)
    products /= 127**2
    return products


def find_landmarks(thumbnails: Thumbnails) -> Landmarks:
    """Returns each picture's strongest spots and saddles."""
    planes = grey(thumbnails)
    scales = [_at_scale(planes, step) for step in _STEPS]
    return Landmarks(*(np.concatenate(field, axis=1) for field in zip(*scales, strict=True)))


def _at_scale(planes: Planes, step: float) -> Landmarks:
    count, margin = _FIELD + 2 * _RADIUS, _RADIUS - 2
    smooth = blur(planes, 2.3, count, step)
    rows, columns, found = _peaks(smooth[:, margin:-margin, margin:-margin])
    detail = blur(planes, 1, count, step) - smooth
    detail /= abs(detail) + 4  # so that veins count beside the outline, which all leaves share
    windows = sliding_window_view(detail, (2 * _RADIUS + 1,) * 2, axis=(1, 2))
    patches = windows[np.arange(len(planes))[:, None], rows, columns]

    basis, waves = _ring_waves()
    terms = (patches.reshape(-1, len(basis)) @ basis.view(np.float32)).view(np.complex64)
    terms = terms.reshape(*rows.shape, -1)
    # Turn each patch until its brighter side points right, and mirror it to a fixed handedness.
    direction = np.exp(1j * np.angle(terms[..., waves == 1][..., 1:].sum(axis=-1)))
    terms *= (direction.conj()[..., None] ** np.arange(waves.max() + 1))[..., waves]
    mirrored = terms[..., waves == 2].imag.sum(axis=-1) < 0
    terms = np.where(mirrored[..., None], terms.conj(), terms) * found[..., None]

    look = pack(np.concatenate([terms.real, terms[..., waves > 0].imag], axis=-1))
    place = step * (columns + 1j * rows - (_FIELD - 1) / 2 * (1 + 1j))
    return Landmarks(place.astype(np.complex64), step * direction, mirrored, look)


def _peaks(smooth: Float[np.ndarray, "photos side side"]) -> tuple[np.ndarray, ...]:
    """The rows and columns at which the Hessian's determinant peaks, and which peaks are real.

    It is zero along a straight edge, where a landmark could slide.
    """
    xx, yy = np.diff(smooth[:, 1:-1], 2, axis=2), np.diff(smooth[:, :, 1:-1], 2, axis=1)
    across = smooth[..., 2:] - smooth[..., :-2]
    xy = (across[:, 2:] - across[:, :-2]) / 4
    strength = abs(xx * yy - xy * xy)
    highest = np.maximum(np.maximum(strength[:, 2:], strength[:, :-2]), strength[:, 1:-1])
    highest = np.maximum(np.maximum(highest[..., 2:], highest[..., :-2]), highest[..., 1:-1])
    peaks = (highest * (strength[:, 1:-1, 1:-1] == highest)).reshape(len(smooth), -1)
    # A patch near the edge may take in a shifted copy's blank margin, so the middle comes first.
    window = np.exp(-(np.linspace(-1, 1, _FIELD, dtype=np.float32) ** 4))
    peaks *= np.outer(window, window).ravel()
    best = np.argpartition(-peaks, _PER_SCALE, axis=1)[:, :_PER_SCALE]
    return *np.divmod(best, _FIELD), np.take_along_axis(peaks, best, axis=1) > 1e-5


@functools.cache
def _ring_waves() -> tuple[Complex[np.ndarray, "pixels terms"], np.ndarray]:
    """The Fourier series round each ring of a patch, and each term's number of waves.

    Turning the patch by an angle turns a term's phase by that angle times its waves.
    """
    steps = np.arange(-_RADIUS, _RADIUS + 1)
    points = (steps + 1j * steps[:, None]).ravel()
    terms = [(ring, waves) for ring in _RINGS for waves in range(min(int(ring) + 2, 8))]
    basis = [
        np.exp(-(((abs(points) - ring) / 1.5) ** 2) + 1j * waves * np.angle(points))
        * (abs(points) > 0 if waves else 0.5)
        / ring**0.75
        for ring, waves in terms
    ]
    return np.stack(basis, axis=1).astype(np.complex64), np.array(terms, int)[:, 1]
