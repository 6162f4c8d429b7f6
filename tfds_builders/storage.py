"""How pixels lie in the ArrayRecord files: raw, so that reading a batch is little but a copy."""

import contextlib
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from jaxtyping import Int, UInt8
from tensorflow_datasets.core.writer import ExampleWriter
from tensorflow_datasets.proto import tf_example_pb2

from jaxleaf.core.errors import UserError

_RECORDS_AT_ONCE = 64  # bounds the memory that a large request needs beside its result


def pixel_feature(size: int) -> tfds.features.Tensor:
    return tfds.features.Tensor(shape=(size, size, 3), dtype=np.uint8, encoding="bytes")


class UncompressedWriter(ExampleWriter):
    """TFDS would compress each record, which costs more time than decoding the photo."""

    def write(self, path: Any, examples: Iterable[tuple[Any, bytes]]) -> None:
        writer = ArrayRecordWriter(os.fspath(path), "group_size:1,uncompressed,max_parallelism:1")
        try:
            with contextlib.closing(writer):
                for _, example in examples:
                    writer.write(example)
        except RuntimeError as error:
            if writer.ok():
                raise
            cause = str(error).partition(";")[0]
            raise UserError(
                f"Cannot write {path} ({cause}). Make room, or choose another JAXLEAF_CACHE."
            ) from error


class PixelReader:
    """Random access to prepared files, from any thread, without TFDS's slow decoding.

    The files stay open, so a run keeps its pixels if another process replaces the dataset.
    """

    def __init__(self, paths: Sequence[str], lengths: Sequence[int]) -> None:
        options = "readahead_buffer_size:0,max_parallelism:0"
        self._files = [ArrayRecordReader(p, options, file_reader_buffer_size=4096) for p in paths]
        self._starts = np.cumsum([0, *lengths])
        self._lock = threading.Lock()
        for path, file, length in zip(paths, self._files, lengths, strict=True):
            if not file.ok() or file.num_records() != length:
                raise UserError(f"{path} is damaged. Delete its folder, and it is prepared again.")

    def read(
        self, feature: str, size: int, records: Int[np.ndarray, " n"]
    ) -> UInt8[np.ndarray, "n size size 3"]:
        """Reads one feature of the given records, which are numbered through all the files."""
        pixels = np.empty((len(records), size * size * 3), np.uint8)
        file_numbers = np.searchsorted(self._starts, records, side="right") - 1
        for number, file in enumerate(self._files):
            places = np.flatnonzero(file_numbers == number)
            for start in range(0, len(places), _RECORDS_AT_ONCE):
                batch = places[start : start + _RECORDS_AT_ONCE]
                with self._lock:
                    serialized = file.read((records[batch] - self._starts[number]).tolist())
                for place, record in zip(batch, serialized, strict=True):
                    features = tf_example_pb2.Example.FromString(record).features.feature
                    pixels[place] = np.frombuffer(features[feature].bytes_list.value[0], np.uint8)
        return pixels.reshape(len(records), size, size, 3)
