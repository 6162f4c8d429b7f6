"""Plants copies among real photos, as JPEG files, and counts how many are found.

    python -m benchmarks.copies SOURCE [--each=100] [--seed=2]
    python -m benchmarks.copies SOURCE --blends=100000

Where SOURCE gives groups, they are the truth about which photos show one leaf. They are hidden from
the search. Where it gives none, each photo counts as a leaf of its own.
"""

import os
import resource
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from benchmarks.flags import parser_for
from jaxleaf.core.files import write_csv
from jaxleaf.data.dataset import Dataset, open_dataset
from jaxleaf.data.duplicates import find_copies
from jaxleaf.data.sets import members
from jaxleaf.data.signatures import match_signatures, sign_photos
from jaxleaf.photos.reader import read_photo

KINDS = (
    *("exact", "mirrored", "turned", "resized", "recompressed", "brightened"),
    *("cropped", "shifted", "tilted", "combined"),
)


def edit(photo: Image.Image, kind: str, rng: np.random.Generator) -> Image.Image:
    width, height = photo.size
    fill = str(rng.choice(["black", "white", "grey"]))
    # Half of the edits go to the limit, a tenth, in every direction at once.
    tenths = np.full(4, 0.1) if rng.random() < 0.5 else rng.uniform(0, 0.1, 4)
    signs = rng.choice([-1, 1], 2)
    match kind:
        case "mirrored":
            return ImageOps.mirror(photo) if signs[0] > 0 else ImageOps.flip(photo)
        case "turned":
            return photo.rotate(90 * int(rng.integers(1, 4)), expand=True)
        case "resized":
            return ImageOps.scale(photo, rng.choice([0.33, 0.5, 0.75, 1.5]))
        case "brightened":
            return ImageEnhance.Brightness(photo).enhance(rng.choice([0.7, 1.1, 1.2, 1.3]))
        case "cropped":
            left, top, right, bottom = tenths * [width, height, width, height]
            return photo.crop((left, top, width - right, height - bottom))
        case "shifted":
            shift = np.round(tenths[:2] * signs * photo.size)
            return photo.rotate(0, translate=tuple(shift), fillcolor=fill)
        case "tilted":
            degrees = 100 * tenths[0] * signs[0]
            return photo.rotate(degrees, Image.Resampling.BICUBIC, signs[1] > 0, fillcolor=fill)
        case "combined":
            for step in (rng.choice(KINDS[6:9]), "mirrored", "turned", "brightened", "resized"):
                photo = edit(photo, step, rng)
    return photo


def plant(original: str, target: Path, kind: str, rng: np.random.Generator) -> None:
    if kind == "exact":
        shutil.copyfile(original, target)
    else:
        quality = int(rng.integers(20, 60) if kind == "recompressed" else rng.integers(75, 96))
        edit(Image.fromarray(read_photo(original)), kind, rng).save(target, quality=quality)


def timed_search(dataset: Any) -> np.ndarray:
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["JAXLEAF_CACHE"] = empty_cache
        wall, processor = time.perf_counter(), time.process_time()
        copies = find_copies(dataset)
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
    print(f"{len(copies)} photos: {wall:.2f} s, {processor:.2f} s of processor time")
    return copies


def time_blends(source: Dataset, count: int, rng: np.random.Generator) -> None:
    """Searches more pictures than the source has: each is the mean of two of its photos."""
    pixels = source.thumbnails(range(len(source.photos))) // 2
    first, second = rng.integers(len(pixels), size=(2, count))
    blends = SimpleNamespace(
        fingerprint="blends",
        photos=[SimpleNamespace(sha256=str(number)) for number in range(count)],
        labels=np.zeros(count, int),
        thumbnails=lambda rows: pixels[first[rows]] + pixels[second[rows]],
    )
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    timed_search(blends)
    after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"peak memory: {before // 1024} MB before the search, {after // 1024} MB with it")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("source")
    parser.add_argument("--each", type=int, default=100, help="copies of each kind; 0 only times")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--blends", type=int, help="only time the search, on this many pictures")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    source = open_dataset(arguments.source, 64)
    if arguments.blends:
        time_blends(source, arguments.blends, rng)
        return
    if not arguments.each:
        timed_search(source)
        return
    photos = source.photos
    leaves = {photo.path: photo.group or photo.path for photo in photos}
    rows = [(photo.path, photo.label) for photo in photos]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        os.environ["JAXLEAF_CACHE"] = str(folder / "cache")  # for the throwaway dataset
        planted = []
        order = np.resize(rng.permutation(len(photos)), (len(KINDS), arguments.each))
        for kind, chosen in zip(KINDS, order, strict=True):
            for index in chosen:
                original, copy = photos[index], folder / f"{kind}-{index}.jpg"
                plant(original.path, copy, kind, rng)
                planted.append((kind, original.path, str(copy)))
                rows.append((str(copy), original.label))
                leaves[str(copy)] = leaves[original.path]
        write_csv(folder / "photos.csv", ["path", "label"], rows)
        dataset = open_dataset(folder / "photos.csv", 64)
        copies = timed_search(dataset)
        places = {photo.path: index for index, photo in enumerate(dataset.photos)}
        originals, edited = ([places[row[column]] for row in planted] for column in (1, 2))
        seen = match_signatures(sign_photos(dataset, edited), sign_photos(dataset, originals))

    paths = [photo.path for photo in dataset.photos]
    number = dict(zip(paths, copies, strict=True))
    found = Counter(kind for kind, original, copy in planted if number[original] == number[copy])
    for kind, signed in zip(KINDS, seen.reshape(len(KINDS), -1).sum(axis=1), strict=True):
        print(f"{kind:<13}{found[kind]} of {arguments.each} (by signature alone: {signed})")
    sets = members(copies.tolist()).values()
    mixed = sum(len(rows) for rows in sets if len({leaves[paths[i]] for i in rows}) > 1)
    print(f"joined to another leaf: {mixed} of {len(paths)} ({mixed / len(paths):.2%})")


if __name__ == "__main__":
    main()
