"""The base of every builder: a list of labelled photo files becomes a TFDS dataset.

An example has `image`, `thumbnail` and `label`. The dataset's metadata holds the index: a `Photo`
for each example, in the order of the files, and the files that were left out.
"""

import abc
import contextlib
import dataclasses
import errno
import functools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from jaxleaf.core.errors import UserError
from jaxleaf.core.progress import progress_bar
from jaxleaf.photos.making import discard, file_state, locked, short_hash
from jaxleaf.photos.names import natural_order
from jaxleaf.photos.records import SPLITS, LabelledPhoto, LeftOut, Listing
from tfds_builders.decoding import THUMBNAIL_SIZE, decode, map_on_threads
from tfds_builders.storage import PixelReader, UncompressedWriter, pixel_feature

_STAMP = "source_state.txt"
# A network drive's bad moment must not stay in the cache as an unreadable photo.
_PASSING_FAULTS = {
    os.strerror(code).lower() for code in (errno.EIO, errno.ETIMEDOUT, errno.ESTALE, errno.EMFILE)
}


@dataclasses.dataclass(frozen=True)
class Folders:
    """Where a builder finds or puts its source's files."""

    downloads: Path
    manual: Path


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """These datasets are not in TFDS's bucket, and asking leaves a temporary folder behind."""


class LeafBuilder(tfds.core.ShardBasedBuilder):
    """A subclass gives its name, the texts below and `list_photos`."""

    VERSION = tfds.core.Version("1.1.0")  # raise it when the reader's pixels or the index change
    DESCRIPTION: ClassVar[str]
    HOMEPAGE: ClassVar[str] = ""
    CITATION: ClassVar[str] = ""
    LICENSE: ClassVar[str] = ""

    @abc.abstractmethod
    def list_photos(self, folders: Folders) -> Listing:
        """Lists the source's files, fetching them first if need be. Called at every opening."""

    def __init__(self, *, image_size: int = 256, variant: str = "", **kwargs: Any) -> None:
        self.image_size = image_size
        self._config = tfds.core.BuilderConfig(name=f"{variant}{image_size}px")
        self._up_to_date = False
        with self.lock():
            super().__init__(**kwargs | {"file_format": "array_record"})
        self._original_state["image_size"] = image_size  # what TFDS pickles

    def lock(self) -> contextlib.AbstractContextManager[None]:
        """While this is held, no other process builds or replaces the dataset."""
        return locked(f"{self.name}/{self._config.name}")

    def is_prepared(self) -> bool:
        """Files from an earlier build count only once they have been checked against the source."""
        return self._up_to_date

    def download_and_prepare(
        self,
        *,
        download_dir: Any = None,
        download_config: tfds.download.DownloadConfig | None = None,
        **kwargs: Any,
    ) -> None:
        """Builds the dataset, unless it was built from the files as they are now."""
        config = download_config or tfds.download.DownloadConfig()
        downloads = Path(download_dir or self.data_dir_root / "downloads").absolute()
        config = dataclasses.replace(config, try_download_gcs=False, extract_dir=downloads)
        manual = Path(config.manual_dir or downloads / "manual").absolute()
        folder = Path(self.data_dir)
        with self.lock():
            self._listing = self.list_photos(Folders(downloads, manual))
            # Taken before the photos are read, so that an edit during the build is noticed too.
            states = [(*vars(p).values(), file_state(p.path)) for p in self._listing.photos]
            self._state = short_hash(repr((states, self._listing.left_out)))
            stamp = folder / _STAMP
            fresh = stamp.exists() and stamp.read_text() == self._state
            fresh = fresh and not config.download_mode.overwrite_dataset
            discard(folder, stale=not fresh)
            for unfinished in folder.parent.glob("incomplete.*"):  # from a build that was killed
                shutil.rmtree(unfinished)

            del self.info  # read when the builder was made, and perhaps out of date since
            if fresh:
                self.info.read_from_directory(folder)
            else:
                self._check_room()
                super().download_and_prepare(
                    download_dir=downloads, download_config=config, **kwargs
                )
        self._up_to_date = True

    def pixel_reader(self) -> PixelReader:
        """Opens the prepared files. Records are numbered as the index lists them."""
        splits = [self.info.splits[name] for name in SPLITS if name in self.info.splits]
        return PixelReader(
            [str(path) for split in splits for path in split.filepaths],
            [length for split in splits for length in split.shard_lengths],
        )

    @functools.cached_property
    def info(self) -> tfds.core.DatasetInfo:
        """As in TFDS, but with a cache that can be dropped."""
        return self._info()

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": pixel_feature(self.image_size),
            "thumbnail": pixel_feature(THUMBNAIL_SIZE),
            "label": tfds.features.ClassLabel(),  # named once the source has been listed
        }
        info = _LocalInfo(
            builder=self,
            description=self.DESCRIPTION,
            homepage=self.HOMEPAGE,
            citation=self.CITATION,
            license=self.LICENSE,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            disable_shuffling=True,
            metadata=tfds.core.MetadataDict(),
        )
        info.set_file_format("array_record")
        return info

    def _check_room(self) -> None:
        needed = len(self._listing.photos) * 3 * (self.image_size**2 + THUMBNAIL_SIZE**2)
        self.data_dir_root.mkdir(parents=True, exist_ok=True)
        if needed > (free := shutil.disk_usage(self.data_dir_root).free):
            raise UserError(
                f"At {self.image_size} px these photos need {needed / 1e6:,.1f} MB in "
                f"{self.data_dir_root}, where {free / 1e6:,.1f} MB are free. Make room, choose a "
                "smaller image_size, or set JAXLEAF_CACHE to a folder on a larger disk."
            )

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        photos = self._listing.photos
        self.info.features["label"].names = natural_order({photo.label for photo in photos})
        self.info.metadata.update(photos=[], left_out=list(map(vars, self._listing.left_out)))
        with progress_bar("Reading photos", len(photos), " photos", delay=1) as self._bar:
            super()._download_and_prepare(dl_manager, download_config)
        if not self.info.metadata["photos"]:
            last = LeftOut(**self.info.metadata["left_out"][-1])
            raise UserError(
                f"None of the {len(photos):,} photos can be read. For example, {last.path}: "
                f"{last.reason}. Check that the files were copied whole."
            )
        if not any(file["reason"] in _PASSING_FAULTS for file in self.info.metadata["left_out"]):
            Path(self.data_dir, _STAMP).write_text(self._state)

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Any]]:
        """One file for each split. As is TFDS's custom, photos with no split go under `train`."""
        shards = {}
        for split in SPLITS:
            if photos := [p for p in self._listing.photos if (p.split or "train") == split]:
                shards[split] = [functools.partial(self._examples, photos)]
        return shards

    def _examples(self, photos: Sequence[LabelledPhoto]) -> Iterator[tuple[int, dict[str, Any]]]:
        read = functools.partial(decode, root=self._listing.root, size=self.image_size)
        index = self.info.metadata
        for key, result in enumerate(map_on_threads(read, photos)):
            self._bar.update()
            if isinstance(result, LeftOut):
                index["left_out"].append(vars(result))
                continue
            photo, image, thumbnail = result
            index["photos"].append(vars(photo))
            example = {"image": image, "thumbnail": thumbnail, "label": photo.label}
            yield key, example
            example.clear()  # it is written; TFDS keeps every example of a file, to count them

    def _example_writer(self) -> UncompressedWriter:
        return UncompressedWriter(self.info.file_format)

    def _create_builder_config(self, builder_config: Any, version: Any) -> tfds.core.BuilderConfig:
        if builder_config is not None:
            raise ValueError(f"{self.name} has no configs. Pass image_size in builder_kwargs.")
        return self._config

    def _log_download_bytes(self) -> None:
        """TFDS would print to standard output, which is for results."""

    _log_download_done = _log_download_bytes
