"""From photos to answers, whatever computes the scores. This imports no JAX."""

import abc
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from jaxleaf.analysis.calibration import Calibration
from jaxleaf.analysis.novelty import THRESHOLD
from jaxleaf.core.cores import decoding_threads
from jaxleaf.inference.answers import Prediction
from jaxleaf.photos.finding import each_photo
from jaxleaf.photos.preprocess import AnyPhoto, preprocess
from jaxleaf.photos.reader import UnreadablePhotoError

Pixels = UInt8[np.ndarray, "photos size size 3"]
_Read = np.ndarray | str  # a photo's pixels, or why there are none

CHUNK = 256  # photos that are scored while as many more are decoded
_PIXELS_IN_A_CHUNK = 2**22


class Scores(NamedTuple):
    probabilities: Float[np.ndarray, "photos classes"]  # calibrated
    novelty: Float[np.ndarray, "photos"]


class Classifier(abc.ABC):
    """A subclass gives these attributes, and `scores`."""

    classes: tuple[str, ...]
    image_size: int
    calibration: Calibration
    drawn: bool
    has_heatmaps: ClassVar[bool] = False  # they need gradients, which an ONNX file does not give

    @abc.abstractmethod
    def scores(self, images: Pixels) -> Scores:
        """For images that `preprocess` has made."""

    def predict(self, photos: AnyPhoto | Iterable[AnyPhoto]) -> list[Prediction]:
        """Answers for each path, file, PIL image or uint8 array; a folder gives its photos."""
        return list(self.predictions(photos))

    def predictions(self, photos: AnyPhoto | Iterable[AnyPhoto]) -> Iterator[Prediction]:
        """Yields `predict`'s answers as they come, holding few photos in memory."""
        return itertools.chain.from_iterable(self.batches(photos))

    def batches(self, photos: AnyPhoto | Iterable[AnyPhoto]) -> Iterator[list[Prediction]]:
        """Yields the answers some at a time. Threads decode the next photos in the meantime."""
        size = min(max(_PIXELS_IN_A_CHUNK // self.image_size**2, 1), CHUNK)
        pool = ThreadPoolExecutor(decoding_threads())
        # Only paths go to the threads: a caller may close an image, or fill an array anew.
        started = (
            (x, pool.submit(self._read, x)) if isinstance(x, str) else ("", self._read(x))
            for x in each_photo(photos)
        )
        try:
            chunk = list(itertools.islice(started, size))
            while chunk:
                following = list(itertools.islice(started, size))
                yield self._answers(chunk)
                chunk = following
        finally:
            pool.shutdown(cancel_futures=True)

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

    def _answers(self, chunk: Sequence[tuple[str, _Read | Future[_Read]]]) -> list[Prediction]:
        # From the last, so that this thread wakes once, not for each photo.
        read = [x.result() if isinstance(x, Future) else x for _, x in reversed(chunk)][::-1]
        images = [image for image in read if not isinstance(image, str)]
        scores = zip(*self.scores(np.stack(images)), strict=True) if images else iter(())
        return [
            Prediction(path, None, None, "unreadable", reason=image)
            if isinstance(image, str)
            else self.answer(path, *next(scores))
            for (path, _), image in zip(chunk, read, strict=True)
        ]

    def _read(self, photo: AnyPhoto) -> _Read:
        try:
            return preprocess(photo, self.image_size)
        except UnreadablePhotoError as error:
            return error.reason
