"""`evaluate`: a trained model's score on a source."""

import contextlib
import dataclasses
import hashlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from jaxleaf.core import runs
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import naming_damage, read_json
from jaxleaf.core.outputs import check_output
from jaxleaf.data.batches import Indices
from jaxleaf.data.dataset import Dataset, as_listed, join_datasets, open_dataset
from jaxleaf.data.groups import group_by_leaf
from jaxleaf.data.kinship import find_kin, given_sides
from jaxleaf.inference.answers import COLUMNS, Prediction
from jaxleaf.inference.model import Model
from jaxleaf.inference.storage import Seen, find_model, load, load_seen
from jaxleaf.photos.names import class_key
from jaxleaf.photos.records import LeftOut
from jaxleaf.photos.tables import list_table
from jaxleaf.reports.summary import describe
from jaxleaf.workflows import scoring
from jaxleaf.workflows.lineage import note_photos, weights_digest, were_seen
from jaxleaf.workflows.marks import read_marks
from jaxleaf.workflows.report import report_on_evaluation
from jaxleaf.workflows.robustness import measure_robustness
from jaxleaf.workflows.shortcuts import shortcuts_in_source
from jaxleaf.workflows.sources import Sources, listed

_REASONS = {
    "trained_on": "the model was trained on it, or on a copy",
    "validated_on": "the model was chosen with it, or with a copy",
    "same_group": "another photo of its group made the model",
    "label_conflict": "a copy of it has another label",
    "unknown_class": "the model does not know its class",
}
_CAVEAT = (
    "The score is honest only if no photo here is a crop, or another shot, of a training leaf."
)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """A model's scores. It can stand wherever its folder's path can."""

    path: Path
    metrics: dict[str, Any]  # as in `metrics.json`
    predictions: list[Prediction] = dataclasses.field(repr=False)
    left_out: list[LeftOut] = dataclasses.field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"{describe(self.metrics)}\nThe results are in {self.path}; open its {runs.REPORT}."


def evaluate(
    model: runs.PathLike,
    data: Sources | None = None,
    out: runs.PathLike | None = None,
    *,
    robustness: bool = False,
) -> Evaluation:
    """Scores a model on a source's test side if it has one, else on all of it.

    Classes are matched by name. Photos that made the model, and those of classes that it does not
    know, are left out and counted.

    Args:
        model: a run folder, or its `model/` folder.
        data: a folder, zip, label table or builder's name, or several; by default the run's own.
        out: the folder for the scores and the report; by default one under `runs/`.
        robustness: also score the photos under noise, blur, JPEG and changes of light.
    """
    classifier, place = load(model), find_model(model).resolve()
    if out is not None:
        _check_folder(Path(out).expanduser())
    size = classifier.image_size
    if data is None:
        dataset = _own_split(place.parent, size)
    else:
        dataset = join_datasets([open_dataset(source, size) for source in listed(data)])
    subject = {
        "model": {
            "name": (place.parent if place.name == runs.MODEL else place).name,
            "path": str(place),
            "weights": weights_digest(classifier),
        },
        "data": {name: getattr(dataset, name) for name in ("name", "sources", "fingerprint")},
    }
    folder = _default_folder(subject, robustness) if out is None else Path(out).expanduser()
    _check_folder(folder)

    # A run's own split has been through all the checks, and its score must come out the same.
    seen = load_seen(model)
    is_own = data is None and _made_the_model(dataset, seen["train"])
    indices, excuses = _choose(classifier, dataset, None if is_own else seen)
    counts = Counter(excuses.values())
    unknown = Counter(dataset.photos[i].label for i in excuses if excuses[i] == "unknown_class")
    notes = [f"Left out {n:,} where {_REASONS[excuse]}." for excuse, n in counts.items()]
    if unknown:
        notes.append(
            f"Unknown to the model: {', '.join(unknown)}. It knows {', '.join(classifier.classes)}."
        )
    if not len(indices):
        raise UserError(f"No photo is left to score. {' '.join(notes)} Give other --data.")
    notes += scoring.note_unreadable(dataset.unreadable)

    leaky = False
    if is_own:
        groups = [photo.group for photo in dataset.photos]
        marks, answers = scoring.mark_photos(classifier, dataset, indices, groups)
        with contextlib.suppress(UserError):  # split.csv does not tell the sources apart
            sources = {mark.path: mark.source for mark in read_marks(place.parent)}
            marks = [mark._replace(source=sources.get(mark.path, mark.source)) for mark in marks]
        with naming_damage(description := place.parent / runs.CONFIG):
            leaky = read_json(description)["config"]["data"]["split_by"] == "image"
        with contextlib.suppress(FileNotFoundError):
            notes += scoring.read_metrics(place.parent)["notes"]
    else:
        groups, _, (basis, *_) = group_by_leaf(dataset, given_sides(dataset.photos), "", 0)
        marks, answers = scoring.mark_photos(classifier, dataset, indices, groups)
        notes += [basis, _CAVEAT]
    if drawn := dataset.drawn or classifier.drawn:
        notes.append(scoring.DRAWN)

    metrics = {
        **scoring.score_marks(marks, classifier.classes),
        "calibration": classifier.calibration._asdict(),
        "shortcuts": shortcuts_in_source(dataset, indices, groups),
        **({"robustness": measure_robustness(classifier, marks)} if robustness else {}),
        "drawn": drawn,
        "leaky": leaky,
        "left_out": {"unreadable": len(dataset.unreadable), **{e: counts[e] for e in _REASONS}},
        "unknown_classes": dict(unknown),
        "notes": list(dict.fromkeys(notes)),
        **subject,
    }
    left_out = [LeftOut(dataset.photos[i].path, _REASONS[excuses[i]]) for i in sorted(excuses)]
    left_out += dataset.unreadable
    scoring.write_scores(folder, metrics, marks, answers, left_out)
    report_on_evaluation(folder, metrics, marks, classifier)
    return Evaluation(folder, metrics, answers, left_out)


def _check_folder(folder: Path) -> None:
    others = runs.MARKS, runs.LEFT_OUT, runs.METRICS, runs.REPORT
    check_output(folder / runs.PREDICTIONS, ",".join([*COLUMNS, "truth\n"]), *others)


def _default_folder(subject: dict[str, Any], robustness: bool) -> Path:
    """The same command finds the same folder, and any other keeps away from it."""
    digest = hashlib.sha256(ascii((subject, robustness)).encode()).hexdigest()[:8]
    model, data = subject["model"]["name"][:40], subject["data"]["name"]
    return Path("runs", f"evaluate-{model}-{data}-{digest}")


def _own_split(run: Path, image_size: int) -> Dataset:
    if not (run / runs.SPLIT).is_file() or not runs.is_run(run):
        raise UserError(
            "This model is not in its run folder. Name the photos to score with --data."
        )
    # The sources' pixels are in the cache already. So are a zip's or a builder's photos, and
    # opening the source puts them back if the cache was emptied.
    with naming_damage(run / runs.CONFIG):
        sources = read_json(run / runs.CONFIG)["data"]["sources"]
    with contextlib.suppress(UserError):
        whole = join_datasets([open_dataset(source, image_size) for source in sources])
        if dataset := as_listed(whole, list_table(run / runs.SPLIT).photos):
            return dataset
    with contextlib.suppress(UserError):
        return open_dataset(run / runs.SPLIT, image_size)
    place = " and ".join(sources)
    raise UserError(f"The run's photos are no longer at {place}. Give their place with --data.")


def _made_the_model(dataset: Dataset, trained_on: Seen) -> bool:
    """Whether it was trained on just this training side. A run's folder may hold any model."""
    side = [bytes.fromhex(photo.sha256) for photo in dataset.photos if photo.split == "train"]
    own = trained_on.sha256[: len(side)]  # its ancestors' photos follow
    return bool(side) and sorted(side) == sorted(digest.tobytes() for digest in own)


def _choose(
    model: Model, dataset: Dataset, seen: dict[str, Seen] | None
) -> tuple[Indices, dict[int, str]]:
    """Returns the photos to score, and why each other one of the test side is left out."""
    photos, classes = dataset.photos, set(map(class_key, model.classes))
    wanted = [i for i, photo in enumerate(photos) if photo.split == "test"] or range(len(photos))
    excuses = _unfair(dataset, seen) if seen else {}
    excuses |= {i: "unknown_class" for i in wanted if class_key(photos[i].label) not in classes}
    scored = np.array([i for i in wanted if i not in excuses], int)
    return scored, {i: excuses[i] for i in wanted if i in excuses}


def _unfair(dataset: Dataset, seen: dict[str, Seen]) -> dict[int, str]:
    """Returns each photo that cannot be scored fairly, with the weightiest reason."""
    kinship, photos = find_kin(dataset), note_photos(dataset, np.arange(len(dataset.photos)))
    sides = {"validated_on": seen["validation"], "trained_on": seen["train"]}
    found = {excuse: were_seen(photos, earlier) for excuse, earlier in sides.items()}
    for known in found.values():
        for copies in kinship.copies:  # which also hold cropped, shifted and tilted ones
            known[copies] = known[copies].any()
    leaves = kinship.kin[np.any([*found.values()], axis=0)]
    excuses = dict.fromkeys(np.flatnonzero(np.isin(kinship.kin, leaves)).tolist(), "same_group")
    excuses |= dict.fromkeys(kinship.in_conflict, "label_conflict")
    for excuse, known in found.items():
        excuses |= dict.fromkeys(np.flatnonzero(known).tolist(), excuse)
    return excuses
