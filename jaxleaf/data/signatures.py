"""Signatures: 256 bytes a photo, by which a saved model knows copies of its training photos.

They find copies that are mirrored, turned, resized, recompressed or brightened. A cropped, shifted
or tilted copy needs both photos' pixels, and is missed.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int8

from jaxleaf.data.landmarks import SIDE, blur, grey, likeness, pack

if TYPE_CHECKING:
    from jaxleaf.data.dataset import Dataset

_CELLS = 16
_LEAST_LIKENESS = 0.97
_LEAST_DETAIL = 0.3  # in grey levels: below it a picture is blank, and matches nothing
_FINEST_WAVE = 10  # it shares one band with all finer ones
_BATCH = 256

Signatures = Int8[np.ndarray, "_photos 256"]


def sign_photos(dataset: "Dataset", indices: Sequence[int] | np.ndarray) -> Signatures:
    """Returns the edges of each photo on a grid of 16 × 16."""
    signatures = np.zeros((len(indices), _CELLS**2), np.int8)
    for start in range(0, len(indices), _BATCH):
        planes = grey(dataset.thumbnails(indices[start : start + _BATCH]))
        fine, coarse = (blur(planes, sigma, _CELLS, SIDE / _CELLS) for sigma in (0.5, 1))
        detail = (fine - coarse).reshape(len(planes), -1)
        detail *= detail.std(axis=1, keepdims=True) > _LEAST_DETAIL
        signatures[start : start + _BATCH] = pack(detail)
    return signatures


def match_signatures(signatures: Signatures, known: Signatures) -> Bool[np.ndarray, " photos"]:
    """Returns whether each signature is of a copy of a known photo, in any of its eight poses."""
    grid = np.arange(_CELLS**2).reshape(_CELLS, _CELLS)
    poses = np.array([np.rot90(face, k).ravel() for face in (grid, grid.T) for k in range(4)])
    found, known_spectra = np.zeros(len(signatures), bool), _spectra(known).T.copy()
    for start in range(0, len(signatures), _BATCH):
        spectra = _spectra(signatures[start : start + _BATCH])
        possible = spectra @ known_spectra > _LEAST_LIKENESS - 1e-4  # a margin for rounding
        for row in np.flatnonzero(possible.any(axis=1)):
            alike = likeness(signatures[start + row][poses], known[np.flatnonzero(possible[row])])
            found[start + row] = alike.max() > _LEAST_LIKENESS
    return found


def _spectra(signatures: Signatures) -> Float[np.ndarray, "photos bands"]:
    """The length of each signature's part in some bands of its cosine transform.

    A pose only changes signs and swaps terms inside a band. By Cauchy and Schwarz, the product of
    two spectra is thus a ceiling on the photos' likeness in every pose, at a 36th of the cost.
    """
    waves = np.arange(_CELLS)
    cosines = np.cos(np.outer(waves, waves + 0.5) * np.pi / _CELLS).astype(np.float32)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    terms = cosines @ signatures.reshape(-1, _CELLS, _CELLS) @ cosines.T
    bands = np.maximum.outer(waves, waves) * _CELLS + np.minimum.outer(waves, waves)
    bands = np.minimum(bands.ravel(), _FINEST_WAVE * _CELLS)
    members = bands[:, None] == np.unique(bands)[None]
    return np.sqrt(np.square(terms).reshape(-1, _CELLS**2) @ members) / 127
