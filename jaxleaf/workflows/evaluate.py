"""`evaluate`: a trained model's score on a source."""

import contextlib
import dataclasses
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from jaxleaf.core import runs
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import read_json
from jaxleaf.data.dataset import Dataset, open_dataset
from jaxleaf.data.duplicates import find_copies
from jaxleaf.data.sets import members
from jaxleaf.data.signatures import match_signatures, sign_photos
from jaxleaf.inference.answers import Prediction
from jaxleaf.inference.storage import Seen, find_model, load, load_seen
from jaxleaf.photos.names import class_key
from jaxleaf.photos.records import LeftOut
from jaxleaf.workflows import scoring

_REASONS = {
    "trained_on": "the model was trained on it, or on a copy",
    "validated_on": "the model was chosen with it, or with a copy",
    "label_conflict": "a copy of it has another label",
    "unknown_class": "the model does not know its class",
}
_CAVEAT = (
    "The score is honest only if no photo here is a crop, or another shot, of a training leaf."
)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]  # as in `metrics.json`
    predictions: list[Prediction] = dataclasses.field(repr=False)
    left_out: list[LeftOut] = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return scoring.describe(self.metrics)


def evaluate(
    model: runs.PathLike, data: runs.PathLike | None = None, out: runs.PathLike | None = None
) -> Evaluation:
    """Scores a model on a source's test side if it has one, else on all of it.

    Classes are matched by name. Photos that made the model, and those of classes that it does not
    know, are left out and counted.

    Args:
        model: a run folder, or its `model/` folder.
        data: a folder, zip, label table or builder's name; by default the run's own split.
        out: a folder for `metrics.json`, `predictions.csv` and `left_out.csv`.
    """
    classifier = load(model)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        runs.check_output(folder / runs.METRICS)
    size = classifier.image_size
    dataset = _own_split(model, size) if data is None else open_dataset(data, size)
    photos = dataset.photos
    wanted = [i for i, photo in enumerate(photos) if photo.split == "test"] or range(len(photos))

    numbers = {class_key(name): number for number, name in enumerate(classifier.classes)}
    excuses = {i: "unknown_class" for i in wanted if class_key(photos[i].label) not in numbers}
    # A run's own split has been through all this, and its score must come out the same.
    if data is not None:
        known = [i for i, photo in enumerate(photos) if class_key(photo.label) in numbers]
        unfair = _excuses(dataset, known, load_seen(model))
        excuses |= {i: unfair[i] for i in wanted if i in unfair}
    counts = Counter(excuses.values())
    unknown = Counter(photos[i].label for i in excuses if excuses[i] == "unknown_class")
    notes = [f"Left out {n:,} where {_REASONS[excuse]}." for excuse, n in counts.items()]
    if unknown:
        notes.append(
            f"Unknown to the model: {', '.join(unknown)}. It knows {', '.join(classifier.classes)}."
        )
    indices = np.array([i for i in wanted if i not in excuses], int)
    if not len(indices):
        raise UserError(f"No photo is left to score. {' '.join(notes)} Give other --data.")
    notes += scoring.note_unreadable(dataset.unreadable)
    if data is not None:
        notes.append(_CAVEAT)
    if dataset.drawn or classifier.drawn:
        notes.append(scoring.DRAWN)

    truth = np.array([numbers[class_key(photos[i].label)] for i in indices])
    test, answers = scoring.score_photos(classifier, dataset, indices, truth)
    metrics = {
        "test": test,
        "classes": list(classifier.classes),
        "left_out": {"unreadable": len(dataset.unreadable), **{e: counts[e] for e in _REASONS}},
        "unknown_classes": dict(unknown),
        "notes": notes,
    }
    left_out = [LeftOut(photos[i].path, _REASONS[excuses[i]]) for i in sorted(excuses)]
    left_out += dataset.unreadable
    if folder:
        scoring.write_scores(folder, metrics, answers, truth, left_out)
    return Evaluation(metrics, answers, left_out)


def _own_split(model: runs.PathLike, image_size: int) -> Dataset:
    run = find_model(model).resolve().parent
    if not (run / runs.SPLIT).is_file() or not runs.is_run(run):
        raise UserError(
            "This model is not in its run folder. Name the photos to score with --data."
        )
    with contextlib.suppress(UserError):
        return open_dataset(run / runs.SPLIT, image_size)
    # A zip's or a builder's photos lie in the cache, and opening the source puts them back.
    sources = read_json(run / runs.CONFIG)["data"]["sources"]
    with contextlib.suppress(UserError):
        for source in sources:
            open_dataset(source, image_size)
        return open_dataset(run / runs.SPLIT, image_size)
    place = " and ".join(sources)
    raise UserError(f"The run's photos are no longer at {place}. Give their place with --data.")


def _excuses(dataset: Dataset, known: list[int], seen: dict[str, Seen]) -> dict[int, str]:
    """Returns why each of these photos that cannot be scored fairly must be left out."""
    photos = dataset.photos
    excuses: dict[int, str] = {}
    copies = [
        [known[i] for i in rows] for rows in members(find_copies(dataset)[known].tolist()).values()
    ]
    for rows in copies:
        if len({photos[index].label for index in rows}) > 1:
            excuses |= dict.fromkeys(rows, "label_conflict")
    signatures = sign_photos(dataset, known)
    for side, excuse in [("validation", "validated_on"), ("train", "trained_on")]:
        digests = {digest.tobytes().hex() for digest in seen[side].sha256}
        alike = match_signatures(signatures, seen[side].signatures)
        found = {
            i for i, match in zip(known, alike, strict=True) if match or photos[i].sha256 in digests
        }
        for rows in copies:  # which also holds cropped, shifted and tilted ones
            if found.intersection(rows):
                excuses |= dict.fromkeys(rows, excuse)
    return excuses
