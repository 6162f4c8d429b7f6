"""`predict --heatmaps`: a picture for each photo, under a name that takes no other file's."""

import hashlib
import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from jaxleaf.core.errors import UserError
from jaxleaf.core.files import replacing
from jaxleaf.core.outputs import HEATMAP_SUFFIX
from jaxleaf.core.runs import PathLike
from jaxleaf.inference.answers import Prediction
from jaxleaf.inference.classifier import Classifier
from jaxleaf.inference.heatmaps import heatmaps, overlay
from jaxleaf.inference.model import Model
from jaxleaf.photos.preprocess import resize
from jaxleaf.photos.reader import decode_photo

_AT_ONCE = 4  # photos, which are held at their own size
_LONGEST_STEM = 200  # bytes; file systems allow a name 255


def heatmap_writer(
    model: Classifier, given: Sequence[PathLike], folder: Path
) -> Callable[[list[Prediction]], None]:
    """Returns a function that draws some answers' heatmaps, each over its photo."""
    assert isinstance(model, Model)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot make the folder {folder}: {error.strerror}. Choose another --heatmaps."
        ) from error
    places = [Path(path).expanduser().absolute() for path in given]
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in places])

    def write(answers: list[Prediction]) -> None:
        readable = (Path(answer.path).absolute() for answer in answers if answer.label is not None)
        while paths := list(itertools.islice(readable, _AT_ONCE)):
            photos = [decode_photo(path, model.image_size).image for path in paths]
            heats = heatmaps(model, np.stack([resize(x, model.image_size) for x in photos]))
            for path, photo, heat in zip(paths, photos, heats, strict=True):
                mark = _mark_of(path)
                with replacing(_free_name(folder, path.relative_to(root), mark)) as draft:
                    overlay(photo, heat).save(draft, "JPEG", quality=90, comment=mark)

    return write


def _mark_of(photo: Path) -> bytes:
    """Says in a heatmap whose it is, without telling where the user keeps their files."""
    return b"jaxleaf heatmap " + hashlib.sha256(bytes(photo.resolve())).hexdigest().encode()


def _free_name(folder: Path, photo: Path, mark: bytes) -> Path:
    """rust/1.png gets rust_1.heatmap.jpg, or rust_1-2.heatmap.jpg if another file has that name.

    The only file that is ever replaced is an earlier heatmap of the same photo.
    """
    stem = "_".join([*photo.parent.parts, photo.stem])
    while len(os.fsencode(stem)) > _LONGEST_STEM or stem.startswith("."):
        stem = stem[1:]
    numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    files = (folder / f"{stem}{number}{HEATMAP_SUFFIX}" for number in numbers)
    return next(file for file in files if not os.path.lexists(file) or _mark_in(file) == mark)


def _mark_in(file: Path) -> bytes | None:
    try:
        with Image.open(file, formats=["JPEG"]) as image:
            return image.info.get("comment")
    except OSError:
        return None
