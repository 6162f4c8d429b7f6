"""`evaluate --robustness`: a model's accuracy on spoilt copies of its test photos."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from jaxleaf.analysis.intervals import share
from jaxleaf.analysis.metrics import with_intervals
from jaxleaf.core.cores import usable_cores
from jaxleaf.core.progress import progress_bar
from jaxleaf.data.corruptions import CORRUPTIONS, spoil
from jaxleaf.data.noise import PHOTO_SIDE
from jaxleaf.inference.classifier import Pixels
from jaxleaf.inference.model import Model
from jaxleaf.photos.preprocess import preprocess, resize
from jaxleaf.workflows.marks import Mark, group_numbers

_PIXELS_AT_ONCE = 2**18  # of clean inputs; each comes with all its copies


def measure_robustness(
    model: Model, marks: Sequence[Mark], kinds: Iterable[str] = CORRUPTIONS, side: int | None = None
) -> dict[str, Any]:
    """Returns the `robustness` of `metrics.json`. Every model meets the same spoilt pixels.

    Args:
        marks: the photos, such as `read_marks(run)`.
        kinds: of `CORRUPTIONS`.
        side: the size at which photos are spoilt; by default the paper's, or the model's if that
            is larger. With `model.image_size`, no shrinking afterwards averages the harm away.
    """
    size, corruptions = model.image_size, {kind: CORRUPTIONS[kind] for kind in kinds}
    side = side or max(PHOTO_SIDE, size)

    def versions(mark: Mark) -> Pixels:
        photo, seed = Image.fromarray(preprocess(mark.path, side)), int(mark.sha256[:8], 16)
        return np.stack([resize(x, size) for x in (photo, *spoil(photo, corruptions, seed))])

    right, ok, step = [], [], max(_PIXELS_AT_ONCE // size**2, 4)
    bar = progress_bar("Spoiling photos", len(marks), "photo")
    with ThreadPoolExecutor(usable_cores()) as pool, bar:
        for start in range(0, len(marks), step):
            chunk = marks[start : start + step]
            images = np.concatenate(list(pool.map(versions, chunk)))
            answers = [model.answer("", *row) for row in zip(*model.scores(images), strict=True)]
            each = len(answers) // len(chunk)
            right += [a.label == chunk[i // each].truth for i, a in enumerate(answers)]
            ok += [answer.status == "ok" for answer in answers]
            bar.update(len(chunk))

    groups = group_numbers(marks)
    points = (
        {
            **with_intervals({"accuracy": share(is_right, groups)}),
            "ok": float(is_ok.mean()),
            "wrong_but_ok": float((is_ok & ~is_right).mean()),
        }
        for is_right, is_ok in zip(
            *(np.reshape(x, (len(marks), -1)).T for x in (right, ok)), strict=True
        )
    )
    return {
        "side": side,
        "clean": next(points),
        "curves": {
            kind: {
                "title": corruption.title,
                "unit": corruption.unit,
                "clean_level": corruption.harmless,
                "trained_for": corruption.was_trained_for(model.augmentation),
                "points": [{"level": level, **next(points)} for level in corruption.levels],
            }
            for kind, corruption in corruptions.items()
        },
    }
