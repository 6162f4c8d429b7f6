"""Finding photos that are copies of one another, in time close to linear.

Each round brings landmarks that look alike side by side. Each photo names the one other photo that
shares its landmarks best, and the pair is joined only if it passes the test in `alignment`.
"""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from filelock import FileLock
from jaxtyping import Int
from threadpoolctl import threadpool_limits

from jaxleaf.core.cache import cache_folder
from jaxleaf.core.cores import usable_cores
from jaxleaf.core.files import read_json, write_json
from jaxleaf.core.progress import say
from jaxleaf.data.alignment import are_copies, guess_maps
from jaxleaf.data.landmarks import Landmarks, Thumbnails, find_landmarks, likeness
from jaxleaf.data.sets import Numbers, Sets

if TYPE_CHECKING:
    from jaxleaf.data.dataset import Dataset

_VERSION = 2  # of the cached result: raise it when the search would find other copies
_ROUNDS = 6
_BLOCK = 128  # landmarks compared with one another
_LEAST_LIKENESS = 0.75
_LEAST_SUPPORT = 0.45

Pairs = Int[np.ndarray, "pairs 2"]
Result = TypeVar("Result")


def find_copies(dataset: "Dataset") -> Numbers:
    """Returns a number for each photo, which its copies share and no other photo has."""
    path = cache_folder("copies") / f"{dataset.fingerprint}-{_VERSION}.json"
    with FileLock(path.with_suffix(".lock")):  # runs on one source are often started together
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):  # or it is damaged
            return np.array(read_json(path), int).reshape(len(dataset.photos))
        copies = _number_copies(dataset)
        write_json(path, copies.tolist())
        return copies


def _number_copies(dataset: "Dataset") -> Numbers:
    say(f"Looking for copies among {len(dataset.photos):,} photos")
    # One of each distinct file, in the order of their hashes, so that names decide nothing.
    hashes = [photo.sha256 for photo in dataset.photos]
    _, distinct, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    with threadpool_limits(1, "blas"):  # its own threads only get in the way of ours
        copies = _search(lambda rows: dataset.thumbnails(distinct[rows]), dataset.labels[distinct])
    return copies[inverse]


def _search(read: Callable[[np.ndarray], Thumbnails], labels: Numbers) -> Numbers:
    count = len(labels)
    copies = Sets(count)
    if count < 2:
        return copies.numbers()
    batches = _in_batches(lambda rows: find_landmarks(read(rows)), np.arange(count), 64)
    landmarks = Landmarks(*map(np.concatenate, zip(*batches, strict=True)))

    def confirm(pairs: Pairs) -> Pairs:
        maps, support = guess_maps(landmarks.of(pairs[:, 0]), landmarks.of(pairs[:, 1]))
        pairs, maps = pairs[support > _LEAST_SUPPORT], maps[support > _LEAST_SUPPORT]
        if not len(pairs):
            return pairs
        first, second = pairs.T
        # A recoloured copy is a copy. But copies under two labels are thrown out, and colour may be
        # what the labels tell apart.
        return pairs[are_copies(read(first), read(second), maps, labels[first] != labels[second])]

    tried = np.zeros(0, np.int64)
    for seed in range(_ROUNDS):
        codes, scores = _alike_pairs(landmarks.look, copies.numbers(), seed)
        ranked = codes[np.argsort(-scores, kind="stable")]
        ranked = ranked[~np.isin(ranked, tried)]
        pairs = np.stack(np.divmod(ranked, count), axis=1)
        chosen = np.unique(np.unique(pairs, return_index=True)[1] // 2)  # each photo's first
        tried = np.concatenate([tried, ranked[chosen]])
        chosen = chosen[np.argsort(ranked[chosen])]  # spreads the costly pairs over the batches
        for confirmed in _in_batches(confirm, pairs[chosen], 512):
            for pair in confirmed.tolist():
                copies.join(*pair)
    return copies.numbers()


def _alike_pairs(looks: np.ndarray, copies: Numbers, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of photos not yet joined, as first × count + second, and a score for each."""
    count, per_photo, features = looks.shape
    looks = looks.reshape(-1, features)
    # Sorting by the side of each of some random planes leaves most near neighbours in one block.
    planes = np.random.RandomState(seed).randint(-8, 9, (features, 20)).astype(np.float32)
    middle = np.rint(looks.mean(axis=0)) @ planes
    bits = 2 ** np.arange(20, dtype=np.float32)
    keys = _in_batches(lambda some: (some @ planes > middle) @ bits, looks, 512)
    # The position breaks ties, which is several times quicker than a stable sort.
    order = np.argsort(np.concatenate(list(keys)).astype(np.int64) << 32 | np.arange(len(looks)))

    def match(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        photos = blocks // per_photo
        alike, known = likeness(looks[blocks], looks[blocks]), copies[photos].astype(np.int32)
        alike[known[:, :, None] == known[:, None]] = 0
        best = alike.argmax(axis=2)
        others = np.take_along_axis(photos, best, 1)
        margin = np.take_along_axis(alike, best[..., None], 2)[..., 0] - _LEAST_LIKENESS
        codes = np.minimum(photos, others) * count + np.maximum(photos, others)
        return codes[margin > 0], margin[margin > 0] ** 2

    blocks = np.resize(order, (-(-len(order) // _BLOCK), _BLOCK))
    codes, weights = map(np.concatenate, zip(*_in_batches(match, blocks, 16), strict=True))
    codes, inverse = np.unique(codes, return_inverse=True)
    return codes, np.bincount(inverse, weights)


def _in_batches(
    function: Callable[[np.ndarray], Result], items: np.ndarray, size: int
) -> Iterator[Result]:
    batches = (items[start : start + size] for start in range(0, len(items), size))
    with ThreadPoolExecutor(min(usable_cores(), 4)) as pool:
        yield from pool.map(function, batches)
