"""Scoring a model on some of a dataset's photos, for `train` and `evaluate` alike."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxleaf.analysis.metrics import scores
from jaxleaf.core import runs
from jaxleaf.core.files import write_csv, write_json
from jaxleaf.data.batches import Examples, Indices
from jaxleaf.data.dataset import Dataset
from jaxleaf.inference.answers import COLUMNS, Prediction
from jaxleaf.inference.model import Model
from jaxleaf.photos.records import LeftOut

DRAWN = "The sample's leaves are drawn, not photographed: this says nothing about real leaves."

_MOST_NAMED = 5


def score_photos(
    model: Model, dataset: Dataset, indices: Indices, truth: Indices
) -> tuple[dict[str, Any], list[Prediction]]:
    """Returns the scores and each photo's answer. `truth` counts in the model's classes."""
    parts = map(model.scores, Examples.of(dataset, indices).chunks())
    probabilities, novelty = map(np.concatenate, zip(*parts, strict=True))
    paths = [dataset.photos[index].path for index in indices]
    answers = list(map(model.answer, paths, probabilities, novelty))
    return scores(truth, probabilities.argmax(-1), model.classes), answers


def write_scores(
    folder: Path,
    metrics: dict[str, Any],
    answers: Sequence[Prediction],
    truth: Indices,
    left_out: Sequence[LeftOut],
) -> None:
    names = [metrics["classes"][label] for label in truth]
    rows = ((*answer.row(), name) for answer, name in zip(answers, names, strict=True))
    write_csv(folder / runs.PREDICTIONS, (*COLUMNS, "truth"), rows)
    write_csv(folder / runs.LEFT_OUT, ("path", "reason"), ((p.path, p.reason) for p in left_out))
    write_json(folder / runs.METRICS, metrics)


def note_unreadable(unreadable: Sequence[LeftOut]) -> list[str]:
    if not unreadable:
        return []
    lines = [f"Left out as unreadable or unlabelled: {len(unreadable):,}."]
    lines += [f"  {file.path}: {file.reason}" for file in unreadable[:_MOST_NAMED]]
    if len(unreadable) > _MOST_NAMED:
        lines.append(f"  and more, which {runs.LEFT_OUT} and `audit` list.")
    return ["\n".join(lines)]


def describe(metrics: dict[str, Any]) -> str:
    """Returns a `metrics.json` in words."""
    test = metrics["test"]
    lines = [
        f"Test accuracy {test['accuracy']:.2%} on {test['count']:,} photos; "
        f"balanced accuracy {test['balanced_accuracy']:.2%}, macro F1 {test['macro_f1']:.3f}."
    ]
    width = max(map(len, test["per_class"]))
    for name, of_class in test["per_class"].items():
        found = "no photos"
        if of_class["count"]:
            found = f"{of_class['recall']:6.1%} of {of_class['count']:,}"
        lines.append(f"  {name:<{width}}  {found}")
    return "\n".join([*lines, *metrics["notes"]])
