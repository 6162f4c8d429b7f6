"""Opens a SOURCE: prepares its TFDS dataset, or finds it prepared, and gives random access."""

import difflib
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jaxtyping import Int, UInt8

from jaxleaf.core.cache import cache_folder
from jaxleaf.core.errors import UserError
from jaxleaf.core.progress import say
from jaxleaf.photos.names import class_key, natural_order
from jaxleaf.photos.records import LabelledPhoto, LeftOut, Photo
from tfds_builders import BUILDERS, LeafBuilder, OwnPhotos, sample
from tfds_builders.decoding import THUMBNAIL_SIZE
from tfds_builders.storage import PixelReader

_Rows = Sequence[int] | Int[np.ndarray, " k"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """The readable photos of a source. Their pixels stay on disk until they are asked for."""

    name: str  # short, and safe in a folder's name
    sources: tuple[str, ...]  # each an absolute path or a builder's name
    drawn: bool  # whether these are the sample's leaves
    image_size: int
    classes: tuple[str, ...]  # in natural order: 1, 2, 10
    photos: tuple[Photo, ...] = field(repr=False)  # sorted by name
    unreadable: tuple[LeftOut, ...] = field(repr=False)  # also the photos that have no label
    labels: Int[np.ndarray, " n"] = field(repr=False)  # each photo's place in `classes`
    fingerprint: str  # the same wherever the source lies, and at any image size
    origins: Int[np.ndarray, " n"] = field(repr=False)  # each photo's source, counted from 0
    _pixels: tuple[PixelReader, ...] = field(repr=False)  # of each source
    _records: Int[np.ndarray, " n"] = field(repr=False)  # each photo's place in its source's files

    @property
    def source(self) -> str:
        return " and ".join(self.sources)

    def images(self, indices: _Rows) -> UInt8[np.ndarray, "k size size 3"]:
        """Returns `preprocess(photo, image_size)` of each photo. Any thread may call this."""
        return self._read("image", self.image_size, indices)

    def thumbnails(self, indices: _Rows) -> UInt8[np.ndarray, "k 64 64 3"]:
        """Returns `preprocess(photo, 64)` of each photo, whatever the image size is."""
        return self._read("thumbnail", THUMBNAIL_SIZE, indices)

    def only(self, indices: _Rows) -> "Dataset":
        """These photos alone, under the whole's classes and fingerprint."""
        rows = np.asarray(indices, int)
        return replace(
            self,
            photos=tuple(self.photos[row] for row in rows),
            unreadable=(),
            labels=self.labels[rows],
            origins=self.origins[rows],
            _records=self._records[rows],
        )

    def _read(self, feature: str, size: int, indices: _Rows) -> UInt8[np.ndarray, "k s s 3"]:
        rows = np.asarray(indices, int)
        records, origins = self._records[rows], self.origins[rows]
        if len(self._pixels) == 1:
            return self._pixels[0].read(feature, size, records)
        pixels = np.empty((len(rows), size, size, 3), np.uint8)
        for origin, reader in enumerate(self._pixels):
            pixels[origins == origin] = reader.read(feature, size, records[origins == origin])
        return pixels


def open_dataset(source: str | os.PathLike[str], image_size: int) -> Dataset:
    """Opens a folder, a zip, a label table or a builder's name, at the given image size."""
    builder = _builder(source, image_size)
    with builder.lock():
        builder.download_and_prepare()
        pixels = builder.pixel_reader()

    stored = [Photo(**fields) for fields in builder.info.metadata["photos"]]
    records = sorted(range(len(stored)), key=lambda i: (stored[i].name, stored[i].path))
    photos = tuple(stored[record] for record in records)
    left_out = (LeftOut(**fields) for fields in builder.info.metadata["left_out"])
    classes = natural_order({photo.label for photo in photos})
    for label in natural_order(set(builder.info.features["label"].names) - set(classes)):
        say(f"No photo of '{label}' can be read, so it is not a class.")
    numbers = {label: number for number, label in enumerate(classes)}
    contents = [(p.name, p.sha256, p.label, p.group, p.split) for p in photos]
    origin = builder.source if isinstance(builder, OwnPhotos) else Path(source)
    return Dataset(
        name=_short_name(origin),
        sources=(str(origin),),
        drawn=all(sample.FOLDER_NAME in photo.path for photo in photos),  # or a split.csv of them
        image_size=image_size,
        classes=classes,
        photos=photos,
        unreadable=tuple(sorted(left_out, key=lambda file: file.path)),
        labels=np.array([numbers[photo.label] for photo in photos], np.int32),
        fingerprint=hashlib.sha256(json.dumps(contents).encode()).hexdigest(),
        origins=np.zeros(len(photos), int),
        _pixels=(pixels,),
        _records=np.array(records),
    )


def join_datasets(parts: Sequence[Dataset]) -> Dataset:
    """Makes one dataset of several. Classes are matched by name, and spelt as in the first."""
    if len(parts) == 1:
        return parts[0]
    spelling = {class_key(name): name for part in reversed(parts) for name in part.classes}
    photos = tuple(
        replace(photo, name=f"{number}/{photo.name}", label=spelling[class_key(photo.label)])
        for number, part in enumerate(parts, 1)
        for photo in part.photos
    )
    paths = Counter(path for part in parts for path in {photo.path for photo in part.photos})
    if twice := [path for path, count in paths.items() if count > 1]:
        raise UserError(f"{min(twice)} is in two of the sources. Give each photo once.")
    classes = natural_order(set(spelling.values()))
    return Dataset(
        name=parts[0].name,
        sources=tuple(part.source for part in parts),
        drawn=any(part.drawn for part in parts),
        image_size=parts[0].image_size,
        classes=classes,
        photos=photos,
        unreadable=tuple(file for part in parts for file in part.unreadable),
        labels=np.array([classes.index(photo.label) for photo in photos], np.int32),
        fingerprint=hashlib.sha256("".join(p.fingerprint for p in parts).encode()).hexdigest(),
        origins=np.repeat(np.arange(len(parts)), [len(part.photos) for part in parts]),
        _pixels=tuple(part._pixels[0] for part in parts),
        _records=np.concatenate([part._records for part in parts]),
    )


def as_listed(dataset: Dataset, listed: Sequence[LabelledPhoto]) -> Dataset | None:
    """The listed photos alone, with the list's groups and splits; None if the dataset lacks one."""
    rows = {(row.path, row.label): row for row in listed}
    kept = {
        i: rows[key] for i, p in enumerate(dataset.photos) if (key := (p.path, p.label)) in rows
    }
    if len(kept) < len(rows):
        return None
    photos = tuple(replace(dataset.photos[index], **vars(row)) for index, row in kept.items())
    return replace(dataset.only([*kept]), photos=photos)


def _builder(source: str | os.PathLike[str], image_size: int) -> LeafBuilder:
    data_dir = cache_folder("datasets")
    text = os.fspath(source)
    exists = bool(text) and os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111
    # A name means the same in every working folder, so a run's config does too.
    if isinstance(source, str) and source in BUILDERS:
        if exists:
            say(f"Using the built-in '{source}'. For the folder of that name, write ./{source}")
        return BUILDERS[source](image_size=image_size, data_dir=data_dir)
    if not exists:
        close = difflib.get_close_matches(text, BUILDERS, n=1)
        raise UserError(
            f"There is no folder or file '{text}'. "
            + (f"Did you mean {close[0]}? " if close else "")
            + f"Give a folder, a zip, a label table, or one of: {', '.join(BUILDERS)}."
        )
    return OwnPhotos(source=source, image_size=image_size, data_dir=data_dir)


def _short_name(origin: Path) -> str:
    return re.sub(r"[^\w-]+", "_", origin.stem)[:40].strip("_-") or "photos"
