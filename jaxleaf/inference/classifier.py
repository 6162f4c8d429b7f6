"""From photos to answers, whatever computes the scores. This imports no JAX."""

import abc
import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from jaxleaf.analysis.calibration import Calibration
from jaxleaf.analysis.novelty import THRESHOLD
from jaxleaf.core.cores import usable_cores
from jaxleaf.core.runs import PathLike
from jaxleaf.inference.answers import Prediction
from jaxleaf.photos.folders import find_photos
from jaxleaf.photos.preprocess import AnyPhoto, preprocess
from jaxleaf.photos.reader import UnreadablePhotoError

Pixels = UInt8[np.ndarray, "photos size size 3"]

CHUNK = 256  # photos that are held in memory at once


class Scores(NamedTuple):
    probabilities: Float[np.ndarray, "photos classes"]  # calibrated
    novelty: Float[np.ndarray, "photos"]


class Classifier(abc.ABC):
    """A subclass gives these attributes, and `scores`."""

    classes: tuple[str, ...]
    image_size: int
    calibration: Calibration
    drawn: bool

    @abc.abstractmethod
    def scores(self, images: Pixels) -> Scores:
        """For images that `preprocess` has made."""

    def predict(self, photos: AnyPhoto | Iterable[AnyPhoto]) -> list[Prediction]:
        """Answers for each path, PIL image or uint8 array, in order; a folder gives its photos."""
        return list(self.predictions(photos))

    def predictions(self, photos: AnyPhoto | Iterable[AnyPhoto]) -> Iterator[Prediction]:
        """Yields `predict`'s answers as they come, holding few photos in memory."""
        remaining = _each_photo(photos)
        with ThreadPoolExecutor(usable_cores()) as pool:
            while chunk := list(itertools.islice(remaining, CHUNK)):
                # Only paths go to the threads: an open image or file may be in the list twice.
                jobs = [pool.submit(self._read, x) if _is_path(x) else None for x in chunk]
                read = [
                    job.result() if job else self._read(x)
                    for job, x in zip(jobs, chunk, strict=True)
                ]
                images = [image for image in read if isinstance(image, np.ndarray)]
                scores = zip(*self.scores(np.stack(images)), strict=True) if images else iter(())
                for photo, image in zip(chunk, read, strict=True):
                    path = os.fspath(photo) if _is_path(photo) else ""
                    if isinstance(image, UnreadablePhotoError):
                        yield Prediction(path, None, None, "unreadable", reason=image.reason)
                    else:
                        yield self.answer(path, *next(scores))

    def answer(
        self, path: str, probabilities: Float[np.ndarray, "classes"], novelty: float
    ) -> Prediction:
        """For one photo's row of `scores`."""
        best = int(probabilities.argmax())
        confidence = float(probabilities[best])
        status = "ok" if confidence >= self.calibration.unsure_below else "unsure"
        return Prediction(
            path,
            self.classes[best],
            confidence,
            status if novelty <= THRESHOLD else "unknown",
            dict(zip(self.classes, probabilities.tolist(), strict=True)),
            float(novelty),
        )

    def _read(self, photo: AnyPhoto) -> UInt8[np.ndarray, "size size 3"] | UnreadablePhotoError:
        try:
            return preprocess(photo, self.image_size)
        except UnreadablePhotoError as error:
            return error


def _is_path(photo: object) -> TypeGuard[PathLike]:
    return isinstance(photo, str | os.PathLike)


def _each_photo(photos: Any) -> Iterator[AnyPhoto]:
    is_one = isinstance(photos, str | os.PathLike | Image.Image) or hasattr(photos, "read")
    if is_one or getattr(photos, "ndim", None) in (2, 3) or not isinstance(photos, Iterable):
        photos = [photos]
    for photo in photos:
        yield from find_photos([photo]) if _is_path(photo) else [photo]
