"""Made-up photos, for benchmarks of time and memory. Their scores mean nothing."""

import colorsys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops

from jaxleaf.core.cores import usable_cores
from jaxleaf.core.files import replacing
from jaxleaf.core.progress import progress_bar


def write_photos(
    folder: Path, count: int, classes: int = 3, size: tuple[int, int] = (64, 64)
) -> None:
    """Writes JPEGs, each its class's tint under a texture of its own, so that none is a copy.

    All share one sensor grain, which gives a large file a real one's size and decoding time.
    """
    grain = Image.fromarray(
        np.random.default_rng(0).integers(12, size=(*size[::-1], 3), dtype="u1")
    )

    def write(number: int) -> None:
        label = number % classes
        tint = 255 * np.array(colorsys.hsv_to_rgb(label / classes, 0.5, 0.6))
        texture = tint + np.random.default_rng(number).integers(-60, 61, (16, 16, 1))
        photo = Image.fromarray(texture.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
        path = draft / f"class_{label}" / f"IMG_{number:06}.jpg"
        ImageChops.add(photo, grain).save(path, quality=90)

    with replacing(folder) as draft, progress_bar("Writing photos", count, " photos") as bar:
        for label in range(classes):
            (draft / f"class_{label}").mkdir(parents=True)
        with ThreadPoolExecutor(usable_cores()) as pool:
            for _ in pool.map(write, range(count)):
                bar.update()
