"""From uploaded files to answers, for many requests at once, in bounded memory.

Threads do the work, so the server stays free to talk. The model has one of its own, and takes all
the photos that are waiting, from whichever request, as one batch.
"""

import asyncio
import collections
import dataclasses
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image
from starlette.exceptions import HTTPException

from jaxleaf.inference.answers import Prediction
from jaxleaf.inference.classifier import Classifier
from jaxleaf.photos.preprocess import resize
from jaxleaf.photos.reader import FORMATS, UnreadablePhotoError, decode_photo
from jaxleaf.reports.pages import photo_uri
from jaxleaf.web.uploads import Upload

MAX_PIXELS = 65_000_000  # takes in a 64-megapixel phone, and any full-frame camera
PICTURE_SIDE = 512

_LARGE_PIXELS = 13_000_000  # beyond a phone's usual photo; these are decoded one at a time
_AT_ONCE = 32  # photos between decoding and their answer, in all requests
_AT_ONCE_IN_A_REQUEST = 16  # so that a long request lets others in

Answer = tuple[Prediction, dict[str, str | None]]  # with its pictures by name, if asked for
Result = TypeVar("Result")


@dataclasses.dataclass(eq=False)
class _Photo:
    pixels: UInt8[np.ndarray, "size size 3"]
    picture: Image.Image | None  # for a browser, which may not read the file's own format
    scores: tuple[Float[np.ndarray, "classes"], float] | None = None


class Answerer:
    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._waiting: collections.deque[_Photo] = collections.deque()
        # Few threads, because the allocator keeps for each one much of what it has ever needed.
        self._reading = ThreadPoolExecutor(2)
        self._reading_large = ThreadPoolExecutor(1)
        self._computing = ThreadPoolExecutor(1)

    async def answers(self, uploads: Sequence[Upload], pictures: bool) -> list[Answer]:
        """In the uploads' order. If one has too many pixels, none is decoded."""
        sizes = await _on(self._reading, lambda: [_checked_pixels(upload) for upload in uploads])
        answers: list[Answer] = []
        for start in range(0, len(uploads), _AT_ONCE_IN_A_REQUEST):
            some = range(len(uploads))[start : start + _AT_ONCE_IN_A_REQUEST]
            jobs = (self._answer(uploads[i], sizes[i] > _LARGE_PIXELS, pictures) for i in some)
            answers += await asyncio.gather(*jobs)
        return answers

    async def _answer(self, upload: Upload, large: bool, pictures: bool) -> Answer:
        async with self._places:
            threads = self._reading_large if large else self._reading
            photo = await _on(threads, self._read, upload, pictures)
            if isinstance(photo, str):
                unreadable = Prediction(upload.name, None, None, "unreadable", reason=photo)
                return unreadable, {"photo": None, "heatmap": None} if pictures else {}
            self._waiting.append(photo)
            return await _on(self._computing, self._compute, upload.name, photo)

    def _read(self, upload: Upload, with_picture: bool) -> _Photo | str:
        """Returns the photo as `preprocess` makes it, or why it is unreadable."""
        size = self._classifier.image_size
        try:
            image = decode_photo(upload, size).image
        except UnreadablePhotoError as error:
            return error.reason  # the error itself would keep the half-decoded image alive
        pixels = resize(image, size)
        if not with_picture:
            return _Photo(pixels, None)
        image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        return _Photo(pixels, image.copy())  # the original would keep its decoder alive

    def _compute(self, name: str, photo: _Photo) -> Answer:
        if photo.scores is None:  # or it went with an earlier photo
            batch = list({photo, *(self._waiting.popleft() for _ in range(len(self._waiting)))})
            scores = self._classifier.scores(np.stack([each.pixels for each in batch]))
            for each, probabilities, novelty in zip(batch, *scores, strict=True):
                each.scores = probabilities, novelty
        assert photo.scores is not None
        prediction = self._classifier.answer(name, *photo.scores)
        if photo.picture is None:
            return prediction, {}
        heatmap = None
        if self._classifier.has_heatmaps:
            from jaxleaf.inference.heatmaps import heatmaps, overlay

            heat = heatmaps(cast(Any, self._classifier), photo.pixels[None])[0]
            heatmap = photo_uri(overlay(photo.picture, heat))
        return prediction, {"photo": photo_uri(photo.picture), "heatmap": heatmap}


async def _on(threads: ThreadPoolExecutor, function: Callable[..., Result], *args: Any) -> Result:
    return await asyncio.get_running_loop().run_in_executor(threads, function, *args)


def _checked_pixels(upload: Upload) -> int:
    """Reads a file's header alone: a few kilobytes can stand for gigabytes of pixels."""
    try:
        with Image.open(upload, formats=FORMATS) as image:
            pixels = image.width * image.height
    except Image.DecompressionBombError:
        pixels = MAX_PIXELS + 1
    except Exception:  # the reader will say what is wrong with it
        return 0
    if pixels > MAX_PIXELS:
        limit = f"{MAX_PIXELS // 10**6} megapixels"
        raise HTTPException(413, f"{upload.name} has more than {limit}. Save it at a smaller size.")
    return pixels
