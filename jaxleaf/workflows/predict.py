"""`predict`: a trained model's answers for photos."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxleaf.core.errors import UserError
from jaxleaf.core.progress import progress_bar, say
from jaxleaf.core.runs import PathLike
from jaxleaf.inference.answers import (
    DRAWN_WARNING,
    MEANINGS,
    Prediction,
    check_destination,
    writing_predictions,
)
from jaxleaf.inference.loading import is_onnx, load
from jaxleaf.photos.folders import each_photo


def predict(
    model: PathLike,
    photos: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    heatmaps: PathLike | None = None,
) -> list[Prediction]:
    """Answers for each photo, and for each one in a folder.

    Args:
        model: a run folder, its `model/` folder, or an ONNX file.
        photos: files and folders.
        out: a .csv or .json file for the answers.
        heatmaps: a folder for pictures of where in each photo the evidence lies.
    """
    return [
        answer for batch in predict_in_batches(model, photos, out, heatmaps) for answer in batch
    ]


def predict_in_batches(
    model: PathLike,
    photos: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    heatmaps: PathLike | None = None,
    show_bar: bool = True,
) -> Iterator[list[Prediction]]:
    """Yields `predict`'s answers as they come, and keeps none. `out` appears after the last."""
    file = None if out is None else Path(out).expanduser()
    if file:
        check_destination(file)
    if heatmaps is not None and is_onnx(model):
        raise UserError(
            "Heatmaps need the network's gradients, which an ONNX file does not hold. Give the "
            "run folder as --model."
        )
    given = photos if isinstance(photos, Sequence) and not isinstance(photos, str) else [photos]
    total = _count(given)
    classifier = load(model)
    if classifier.drawn:
        say(DRAWN_WARNING)

    statuses: Counter[str] = Counter()
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(writing_predictions(file))] if file else []
        if heatmaps is not None:
            from jaxleaf.workflows.heatmap_files import heatmap_writer

            writers.append(heatmap_writer(classifier, given, Path(heatmaps).expanduser()))
        bar = stack.enter_context(
            progress_bar("Predicting", total, "photo", delay=3, disable=not show_bar)
        )
        for batch in classifier.batches(given):
            for answer in batch:
                statuses[answer.status] += 1
                if answer.status == "unreadable":
                    say(f"Cannot read {answer.path}: {answer.reason}.")
            for write in writers:
                write(batch)
            bar.update(len(batch))
            yield batch
    for status, meaning in MEANINGS.items():
        if statuses[status]:
            say(f"{statuses[status]:,} of {statuses.total():,} {status}: {meaning}")
    if heatmaps is not None:
        say(f"Wrote {statuses.total() - statuses['unreadable']:,} heatmaps to {heatmaps}")


def _count(given: Sequence[PathLike]) -> int:
    """A first walk, so that a mistake in the last argument shows before any answer."""
    count = 0
    for path in each_photo(given):
        if path.lower().endswith(".zip"):
            raise UserError(f"{path} is a zip. Unpack it, and give the folder.")
        count += 1
    if not count:
        where = f" in {', '.join(map(str, given))}" if given else ""
        raise UserError(f"There are no photos{where}. Name photos, or folders that hold some.")
    return count
