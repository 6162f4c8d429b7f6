"""`predict`: a trained model's answers for photos."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from jaxleaf.core.errors import UserError
from jaxleaf.core.plurals import counted
from jaxleaf.core.progress import progress_bar, say
from jaxleaf.core.runs import PathLike
from jaxleaf.inference.answers import (
    DRAWN_WARNING,
    MEANINGS,
    Prediction,
    check_destination,
    writing_predictions,
)
from jaxleaf.inference.classifier import Classifier
from jaxleaf.inference.loading import load_either
from jaxleaf.photos.finding import each_photo, one_or_many

_FEWEST_FOR_A_BAR = 100


def predict(
    model: PathLike | Classifier,
    photos: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    heatmaps: PathLike | None = None,
) -> list[Prediction]:
    """Answers for each photo, and for each one in a folder.

    Args:
        model: a run folder, its `model/` folder, an ONNX file, or a loaded model.
        photos: files and folders.
        out: a .csv or .json file for the answers.
        heatmaps: a folder for pictures of where in each photo the evidence lies.
    """
    return [
        answer for batch in predict_in_batches(model, photos, out, heatmaps) for answer in batch
    ]


def predict_in_batches(
    model: PathLike | Classifier,
    photos: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    heatmaps: PathLike | None = None,
    show_bar: bool = True,
) -> Iterator[list[Prediction]]:
    """Yields `predict`'s answers as they come, and keeps none. `out` appears after the last."""
    file = None if out is None else Path(out).expanduser()
    if file:
        check_destination(file)
    given = list(one_or_many(photos))
    if not given:
        raise UserError("There are no photos. Name photos, or folders that hold some.")
    if not all(isinstance(path, str | os.PathLike) for path in given):
        raise UserError("jaxleaf.predict takes paths. For others, use jaxleaf.load(model).predict.")
    # A first walk, so that a mistake in the last argument shows before any answer.
    total = sum(1 for _ in each_photo(given))
    classifier = model if isinstance(model, Classifier) else load_either(model)
    if heatmaps is not None and not classifier.has_heatmaps:
        raise UserError(
            "Heatmaps need the network's gradients, which an ONNX file does not hold. Give the "
            "run folder as --model."
        )
    if classifier.drawn:
        say(DRAWN_WARNING)

    statuses: Counter[str] = Counter()
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(writing_predictions(file))] if file else []
        if heatmaps is not None:
            from jaxleaf.workflows.heatmap_files import heatmap_writer

            writers.append(heatmap_writer(classifier, given, Path(heatmaps).expanduser()))
        # Not tqdm's `delay`: a message draws a delayed bar, which then is never finished.
        hidden = not show_bar or total < _FEWEST_FOR_A_BAR
        bar = stack.enter_context(progress_bar("Predicting", total, "photo", disable=hidden))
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
        say(f"Wrote {counted(statuses.total() - statuses['unreadable'], 'heatmap')} to {heatmaps}")
