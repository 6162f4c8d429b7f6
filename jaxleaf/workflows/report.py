"""Making report.html from the files that `train` or `evaluate` wrote."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from jaxleaf.core import runs
from jaxleaf.core.config import flatten
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import naming_damage, read_json
from jaxleaf.inference.heatmaps import heatmaps, overlay
from jaxleaf.inference.model import Model
from jaxleaf.inference.storage import load
from jaxleaf.photos.preprocess import preprocess
from jaxleaf.photos.reader import UnreadablePhotoError, decode_photo
from jaxleaf.reports.report import Case, write_report_page
from jaxleaf.workflows.marks import Mark, read_marks, scored_folders
from jaxleaf.workflows.scoring import read_metrics

_MOST_MISTAKES = 12
_FEWEST_CASES = 3  # a faultless model's evidence is worth a look too
_PICTURE = 256, 256


def report_on_run(run: Path, model: Model | None = None) -> None:
    """Writes a finished run's report, if it lacks one. `model` spares loading it again."""
    if (run / runs.REPORT).exists():
        return
    marks = {folder: read_marks(folder) for folder in scored_folders(run)}
    chosen = _worth_a_look([mark for of_fold in marks.values() for mark in of_fold])
    cases: dict[Mark, Case] = {}
    for folder, of_fold in marks.items():
        if own := [mark for mark in chosen if mark in of_fold]:
            of_folder = model
            with contextlib.suppress(UserError):  # a fold's model may have been moved away
                of_folder = model or load(folder)
            cases |= zip(own, _illustrate(own, of_folder), strict=True)
    metrics, description = read_metrics(run), read_json(run / runs.CONFIG)
    with naming_damage(run / runs.CONFIG):
        provenance = {
            "run": str(run.resolve()),
            **_of_photos(description["data"], metrics),
            "versions": _listed(description["versions"]),
            "devices": f"{len(description['devices'])} × {description['devices'][0]}",
            "config": _listed(dict(flatten(description["config"]))),
        }
    shown = [cases[mark] for mark in chosen]
    write_report_page(run / runs.REPORT, run.resolve().name, metrics, shown, provenance)


def report_on_evaluation(
    folder: Path, metrics: dict[str, Any], marks: Sequence[Mark], model: Model
) -> None:
    of_model = metrics["model"]
    provenance = {
        "model": of_model["path"],
        "network": f"{model.network_name} at {model.image_size} px",
        "the weights' SHA-256": of_model["weights"],
        "augmentation": _listed(model.augmentation),
        **_of_photos(metrics["data"], metrics),
    }
    name = f"{of_model['name']}, tested on {metrics['data']['name']}"
    cases = _illustrate(_worth_a_look(marks), model)
    write_report_page(folder / runs.REPORT, name, metrics, cases, provenance)


def _worth_a_look(marks: Sequence[Mark]) -> list[Mark]:
    ranked = sorted(marks, key=lambda mark: mark.confidence)
    mistakes = [mark for mark in reversed(ranked) if not mark.right][:_MOST_MISTAKES]
    doubts = [mark for mark in ranked if mark.right]
    return [*mistakes, *doubts][: max(len(mistakes), _FEWEST_CASES)]


def _illustrate(marks: Sequence[Mark], model: Model | None) -> list[Case]:
    """A photo that has gone since it was scored is named without a picture."""
    pictures: dict[str, list[Image.Image]] = {}
    inputs = {}
    for mark in marks:
        with contextlib.suppress(UnreadablePhotoError):
            pictures[mark.path] = [ImageOps.contain(decode_photo(mark.path).image, _PICTURE)]
            if model:
                inputs[mark.path] = preprocess(mark.path, model.image_size)
    if model and inputs:
        for path, heat in zip(inputs, heatmaps(model, np.stack([*inputs.values()])), strict=True):
            pictures[path].append(overlay(pictures[path][0], heat))
    return [
        Case(m.path, m.truth, m.label, m.confidence, m.status, pictures.get(m.path, ()))
        for m in marks
    ]


def _of_photos(data: Mapping[str, Any], metrics: Mapping[str, Any]) -> dict[str, str]:
    counts = {"split": metrics.get("photos"), "left out": metrics.get("left_out")}
    return {
        "photos": " and ".join(data["sources"]),
        "their fingerprint": data["fingerprint"],
        **{name: _listed(count) for name, count in counts.items() if count},
    }


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
