"""Trains on more photos than the process may hold, and sets its speed beside resident training.

    python -m benchmarks.streaming FOLDER [--photos=100000] [--runs cold streamed resident]

FOLDER receives synthetic JPEGs, their dataset (6 GB by default) and the runs, and can be reused.
Each run is the whole of `main.py` on the CPU, from listing the photos to scoring the model:

    cold       default loading, within the limit, from an empty cache: it also builds the dataset
    streamed   default loading, within the limit, with the dataset dropped from the page cache
    resident   data.loading=resident, with no limit

The limit is RLIMIT_DATA, which bounds all writable memory, touched or not. It needs Linux.
"""

import os
import resource
import shutil
import statistics
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tensorboardX.proto.event_pb2 import Event

from benchmarks.flags import parser_for
from benchmarks.photos import write_photos
from benchmarks.processes import MAIN, measure

RUNS = ("cold", "streamed", "resident")
WARM_UP = 40  # steps; the first of them compiles


class Measured(NamedTuple):
    peak_bytes: int
    images_per_second: float
    seconds: float


def drop_from_page_cache(folder: Path) -> None:
    """Otherwise the kernel would hold the pixels in the memory that the process is denied."""
    for path in folder.rglob("*.array_record*"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def logged_speeds(run: Path) -> Iterator[tuple[int, float]]:
    """Yields each step at which the run logged its speed for TensorBoard, and that speed."""
    (log,) = (run / "tensorboard").iterdir()
    with log.open("rb") as file:
        while header := file.read(12):  # a record is its length, a checksum, its bytes, a checksum
            event = Event.FromString(file.read(struct.unpack("<QI", header)[0] + 4)[:-4])
            for value in event.summary.value:
                if value.tag == "train/images_per_second":
                    yield event.step, value.simple_value


def train(flags: list[str], run: Path, cache: Path, limit: int) -> Measured:
    shutil.rmtree(run, ignore_errors=True)
    cost = measure(
        [sys.executable, MAIN, *flags, f"--workdir={run}"],
        env={**os.environ, "JAXLEAF_CACHE": str(cache), "JAX_PLATFORMS": "cpu"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
    )
    steady = [speed for step, speed in logged_speeds(run) if step > WARM_UP]
    return Measured(cost.peak_bytes, statistics.harmonic_mean(steady), cost.seconds)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=100_000)
    parser.add_argument("--config", default="hores")
    parser.add_argument("--image_size", type=int, default=128)
    parser.add_argument("--steps", type=int, default=300, help=f"more than {WARM_UP}")
    parser.add_argument("--limit", type=float, default=4, help="in GB")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    arguments = parser.parse_args()
    if arguments.steps <= WARM_UP:
        parser.error(f"--steps must be above the {WARM_UP} that warm up.")

    folder = arguments.folder / f"streaming-{arguments.photos}"
    photos, cache = folder / "photos", folder / "cache"
    if not photos.exists():
        write_photos(photos, arguments.photos)
    flags = [
        f"--config={arguments.config}",
        f"--data={photos}",
        f"--config.image_size={arguments.image_size}",
        f"--config.steps={arguments.steps}",
        f"--config.evaluate_every={arguments.steps}",
    ]
    pixels = arguments.photos * arguments.image_size**2 * 3
    print(f"{arguments.photos:,} photos: {pixels / 1e9:.1f} GB, limit {arguments.limit:g} GB")

    speeds: dict[str, list[float]] = {}
    for name in arguments.runs:
        limit, loading = int(arguments.limit * 1e9), []
        if name == "cold":
            shutil.rmtree(cache, ignore_errors=True)
        elif name == "streamed":
            drop_from_page_cache(cache)
        else:
            limit, loading = resource.RLIM_INFINITY, ["--config.data.loading=resident"]
        peak, speed, seconds = train([*flags, *loading], folder / name, cache, limit)
        speeds.setdefault(name, []).append(speed)
        print(
            f"{name:<9} peak {peak / 1e9:5.2f} GB {speed:8,.1f} images/s {seconds:6.0f} s in all",
            flush=True,
        )

    if {"streamed", "resident"} <= speeds.keys():
        ratio = statistics.mean(speeds["streamed"]) / statistics.mean(speeds["resident"])
        streamed, resident = (folder / name / "model/weights.safetensors" for name in RUNS[1:])
        same = streamed.read_bytes() == resident.read_bytes()
        print(
            f"streamed / resident: {ratio:.1%}; their weights {'are equal' if same else 'DIFFER'}"
        )


if __name__ == "__main__":
    main()
