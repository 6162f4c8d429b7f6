"""Decodes a source's photos on threads, in order, holding only a few at a time."""

import hashlib
import io
import os
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import UInt8

from jaxleaf.core.cores import decoding_threads
from jaxleaf.photos.preprocess import preprocess, resize
from jaxleaf.photos.reader import REDUCED_SIDE, UnreadablePhotoError, decode_photo, explain
from jaxleaf.photos.records import LabelledPhoto, LeftOut, Photo

THUMBNAIL_SIZE = 64

Item = TypeVar("Item")
Result = TypeVar("Result")


class Decoded(NamedTuple):
    photo: Photo
    image: UInt8[np.ndarray, "size size 3"]
    thumbnail: UInt8[np.ndarray, "64 64 3"]


def decode(listed: LabelledPhoto, root: str, size: int) -> Decoded | LeftOut:
    """Gives `preprocess(path, size)` and `preprocess(path, 64)` from one decoding."""
    try:
        with io.BufferedReader(io.FileIO(listed.path), 2**16) as file:
            decoded = decode_photo(file)
            file.seek(0)
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        thumbnail = resize(decoded.picture, THUMBNAIL_SIZE)
        if size > REDUCED_SIDE:  # needs a finer decoding than the thumbnail's
            image = preprocess(listed.path, size)
        else:
            image = thumbnail if size == THUMBNAIL_SIZE else resize(decoded.picture, size)
    except UnreadablePhotoError as error:
        return LeftOut(listed.path, error.reason)
    except OSError as error:
        return LeftOut(listed.path, explain(error))
    photo = Photo(
        **vars(listed),
        name=unicodedata.normalize("NFC", listed.path.removeprefix(root).lstrip(os.sep)),
        sha256=sha256,
        width=decoded.width,
        height=decoded.height,
        taken=decoded.taken,
    )
    return Decoded(photo, image, thumbnail)


def map_on_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `Executor.map`, but only a little ahead of its reader, and quick to interrupt."""
    threads = decoding_threads()
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 8 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
