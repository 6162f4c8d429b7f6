"""How unlike the training photos a picture is: a score that passes `THRESHOLD` if it is unknown.

The score is the Mahalanobis distance of its profile from the nearest class (Lee et al. 2018), over
the distance within which `KEPT` of the validation photos lie. A network may map a blank frame or
pure noise anywhere, so the picture's contrast and grain are checked too.

Scores are computed from NumPy's arrays or JAX's alike, so that an exported graph has the same ones.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8

THRESHOLD = 1.0
KEPT = 0.975
ENOUGH_TO_COUNT = 39  # validation photos: KEPT / (1 - KEPT)

_FOLDS = 5
_LEAST_SHRINKAGE = 0.01
_MOST_SPREAD = 0.35  # of the distances' logarithms
_TRAIT_MARGIN = math.log(2)

Points = Float[np.ndarray, "_photos features"]


class Novelty(NamedTuple):
    """Unlike sources of photos, such as a lab and a field, each have a region of their own."""

    whitenings: Float[np.ndarray, "sources features features"]  # to a region of radius 1
    centres: Float[np.ndarray, "sources classes features"]  # whitened
    trait_limits: Float[np.ndarray, "2 traits"]  # the lowest, and the highest


class Sample(NamedTuple):
    """One source's profiles."""

    train: Points
    labels: Int[np.ndarray, "_photos"]
    validation: Points


def profiles_of(
    embeddings: Float[Any, "batch _features"], layer_means: Sequence[Float[Any, "batch _channels"]]
) -> Float[Any, "batch _all"]:
    """The normalised embedding (Müller and Hein 2025), and the mean of each channel of some layers.

    Trained from scratch, an embedding keeps little but the class. The layers still tell the plant.
    """
    xp = embeddings.__array_namespace__()
    lengths = xp.sqrt(xp.square(embeddings).sum(axis=1, keepdims=True) + 1e-12)
    return xp.concatenate([embeddings / lengths, *layer_means], axis=1)


def novelty_scores(
    novelty: Novelty, profiles: Float[Any, "batch features"], traits: Float[Any, "batch traits"]
) -> Float[Any, "batch"]:
    xp = profiles.__array_namespace__()
    nearest = [
        _least_square(profiles @ whitening, centres)
        for whitening, centres in zip(novelty.whitenings, novelty.centres, strict=True)
    ]
    low, high = novelty.trait_limits[:1], novelty.trait_limits[1:]
    beyond = (xp.abs(2 * traits - low - high) / (high - low)).max(axis=1)
    distance = xp.sqrt(xp.stack(nearest).min(axis=0))
    return xp.maximum(distance, xp.where(beyond > THRESHOLD, beyond, 0))


def _least_square(points: Float[Any, "batch features"], centres: Points) -> Float[Any, "batch"]:
    """The squared distance to the nearest centre.

    With many classes, the differences from all would take longer than a small network. So
    |c|² - 2 p·c chooses the centre. It rounds too much to give the distance itself.
    """
    xp = points.__array_namespace__()
    middle = centres.mean(axis=0, keepdims=True)
    points, centres = points - middle, centres - middle
    costs = xp.square(centres).sum(axis=1)[None] - 2 * points @ centres.T
    numbers = np.arange(len(centres), dtype=np.float32)[None]  # `export` has no rule for argmin
    best = xp.where(costs == costs.min(axis=1, keepdims=True), numbers, 0).max(axis=1)
    chosen = (best[:, None] == numbers).astype(centres.dtype) @ centres
    return xp.square(points - chosen).sum(axis=1)


def picture_traits(images: UInt8[Any, "batch size size 3"]) -> Float[Any, "batch 2"]:
    """The logarithms of a picture's contrast, and of its share that is fine grain."""
    xp = images.__array_namespace__()
    lines = images.astype(xp.float32).reshape(len(images), images.shape[1], -1)

    def change(rows: int, columns: int) -> Float[Any, "batch"]:
        down = xp.abs(lines[:, rows:] - lines[:, :-rows]).mean(axis=(1, 2))
        across = xp.abs(lines[:, :, 3 * columns :] - lines[:, :, : -3 * columns]).mean(axis=(1, 2))
        return xp.log(down + across + 0.01)

    quarter = images.shape[1] // 4
    coarse, fine = change(quarter, quarter), change(1, 1)
    return xp.stack([coarse, fine - coarse], axis=1)


def fit_novelty(samples: Sequence[Sample], traits: Float[np.ndarray, "photos traits"]) -> Novelty:
    """Fits a region to each source, and limits within which all traits lie with ease."""
    regions = [_fit_region(sample) for sample in samples]
    most = max(len(centres) for _, centres in regions)
    # A stray blank frame among the training photos must not make all blank frames known.
    low, high = np.quantile(traits, [0.005, 0.995], axis=0)
    above = np.full(2, _TRAIT_MARGIN)
    above[1] = np.clip(-high[1] / 2, 0.2, _TRAIT_MARGIN)  # halfway to pure noise, whose grain is 0
    return Novelty(
        np.array([whitening for whitening, _ in regions], np.float32),
        np.array([np.resize(x, (most, x.shape[1])) for _, x in regions], np.float32),
        np.array([low - _TRAIT_MARGIN, high + above], np.float32),
    )


def _fit_region(sample: Sample) -> tuple[Points, Points]:
    spread = sample.train.std(axis=0, dtype=float, keepdims=True)
    spread += 0.05 * spread.mean() + 1e-9  # or a channel that is nearly dead would outweigh all
    train, validation = sample.train / spread, sample.validation / spread
    whitening, centres = _gaussians(train, sample.labels)
    distances = np.sort(_distances(whitening, centres, validation))
    # A new photo falls within the k-th smallest of n distances with probability k / (n + 1).
    if len(distances) >= ENOUGH_TO_COUNT:
        radius = distances[math.ceil(KEPT * (len(distances) + 1)) - 1]
    else:
        radius = _radius_from_few(distances, _held_out_distances(train, sample.labels))
    radius *= 1.001  # so that rounding does not put that photo outside
    return whitening / spread.T / radius, centres / radius


def _gaussians(points: Points, labels: Int[np.ndarray, "_photos"]) -> tuple[Points, Points]:
    """Returns the whitening of the classes' shared covariance, and their whitened means.

    The fewer the photos, the more the covariance is shrunk toward a sphere (Chen et al. 2010).
    """
    classes, labels = np.unique(labels, return_inverse=True)
    means = np.stack([points[labels == label].mean(axis=0) for label in range(len(classes))])
    residuals = points - means[labels]
    variances, directions = np.linalg.eigh(residuals.T @ residuals / len(points))
    # As if one more photo lay anywhere among them all: classes of one photo show no spread.
    variances += points.var(axis=0).mean() / len(points)
    unevenness = (len(points) + 1) * variances.var() + 1e-30
    oracle = (np.square(variances).mean() + len(variances) * variances.mean() ** 2) / unevenness
    share = np.clip(oracle, _LEAST_SHRINKAGE, 1)
    whitening = (
        directions / np.sqrt((1 - share) * variances + share * variances.mean() + 1e-9)[None]
    )
    return whitening, means @ whitening


def _distances(whitening: Points, centres: Points, points: Points) -> Float[np.ndarray, "_photos"]:
    whitened = points @ whitening
    return np.min([np.linalg.norm(whitened - c[None], axis=1) for c in centres], axis=0) + 1e-9


def _held_out_distances(
    points: Points, labels: Int[np.ndarray, "_photos"]
) -> Float[np.ndarray, "_photos"]:
    """Each training photo's distance from the region of the others, if they hold its class."""
    folds = np.argsort(np.argsort(labels, kind="stable")) % _FOLDS
    distances = [np.zeros(0)]
    for fold in range(_FOLDS):
        others = folds != fold
        if (held := ~others & np.isin(labels, labels[others])).any():
            distances.append(_distances(*_gaussians(points[others], labels[others]), points[held]))
    return np.concatenate(distances)


def _radius_from_few(
    validation: Float[np.ndarray, "_few"], held_out: Float[np.ndarray, "_photos"]
) -> float:
    """A prediction bound that takes the distances' logarithms as normal.

    The network has fitted its training photos, so theirs can only raise the mean and the spread
    that the validation photos show.
    """
    from scipy.special import stdtrit

    logs = [np.log(distances) for distances in (validation, held_out) if len(distances)]
    spread = max((x.std(ddof=1) for x in logs if len(x) > 1), default=_MOST_SPREAD)
    reach = stdtrit(max(sum(map(len, logs)) - 1, 1), KEPT) * spread
    # Two or three distances would put the bound so far out that nothing could be unknown.
    reach = min(reach, 2 * _MOST_SPREAD) * math.sqrt(1 + 1 / len(logs[0]))
    bound = max(x.mean() for x in logs) + reach
    return float(max(math.exp(bound), validation.max(initial=0)))
