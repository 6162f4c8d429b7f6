"""Scoring a model on some of a dataset's photos, for `train` and `evaluate` alike."""

import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxleaf.analysis.intervals import share
from jaxleaf.analysis.metrics import reliability, scores, with_intervals
from jaxleaf.core import runs
from jaxleaf.core.files import naming_damage, read_json, write_csv, write_json
from jaxleaf.data.batches import Examples, Indices
from jaxleaf.data.dataset import Dataset
from jaxleaf.data.sets import members
from jaxleaf.inference.answers import COLUMNS, Prediction
from jaxleaf.inference.model import Model
from jaxleaf.photos.names import class_key
from jaxleaf.photos.records import LeftOut
from jaxleaf.reports.summary import describe
from jaxleaf.workflows.marks import Mark, group_numbers, write_marks

DRAWN = "The sample's leaves are drawn, not photographed: this says nothing about real leaves."

_MOST_NAMED = 5
_STATUSES = ("ok", "unsure", "unknown")


def mark_photos(
    model: Model, dataset: Dataset, indices: Indices, groups: Sequence[str]
) -> tuple[list[Mark], list[Prediction]]:
    """Returns each photo's result and its full answer. `groups` are those of the whole dataset."""
    parts = map(model.scores, Examples.of(dataset, indices).chunks())
    probabilities, novelty = map(np.concatenate, zip(*parts, strict=True))
    spelling = {class_key(name): name for name in model.classes}
    marks, answers = [], []
    for index, shares, strangeness in zip(indices, probabilities, novelty, strict=True):
        photo = dataset.photos[index]
        answers.append(model.answer(photo.path, shares, strangeness))
        marks.append(
            Mark(
                path=photo.path,
                sha256=photo.sha256,
                source=dataset.sources[dataset.origins[index]],
                group=groups[index],
                truth=spelling[class_key(photo.label)],
                label=model.classes[shares.argmax()],
                status=answers[-1].status,
                confidence=float(shares.max()),
            )
        )
    return marks, answers


def score_marks(marks: Sequence[Mark], classes: Sequence[str]) -> dict[str, Any]:
    """Returns all of `metrics.json` that follows from the marks. Every status counts."""
    numbers, groups = {name: number for number, name in enumerate(classes)}, group_numbers(marks)
    truth, named = np.array([(numbers[mark.truth], numbers[mark.label]) for mark in marks]).T
    right, status = truth == named, np.array([mark.status for mark in marks])
    ok = status == "ok"

    test = scores(truth, named, groups, classes)
    errors = share(~right[ok], groups[ok]) if ok.any() else None
    of_ok = with_intervals({"error_rate_of_ok": errors})
    test |= {
        **reliability(np.array([mark.confidence for mark in marks]), right),
        "statuses": {name: int((status == name).sum()) for name in _STATUSES},
        **of_ok,
        "intervals": test["intervals"] | of_ok["intervals"],
    }
    by_source = members(mark.source for mark in marks)
    sources = {
        name: {**with_intervals({"accuracy": share(right[rows], groups[rows])}), "count": len(rows)}
        for name, rows in by_source.items()
        if len(by_source) > 1
    }
    return {"test": test, "classes": list(classes), "sources": sources}


def write_scores(
    folder: Path,
    metrics: dict[str, Any],
    marks: Sequence[Mark],
    answers: Sequence[Prediction],
    left_out: Sequence[LeftOut],
) -> None:
    rows = ((*answer.row(), mark.truth) for answer, mark in zip(answers, marks, strict=True))
    write_csv(folder / runs.PREDICTIONS, (*COLUMNS, "truth"), rows)
    write_marks(folder, marks)
    write_csv(folder / runs.LEFT_OUT, ("path", "reason"), ((p.path, p.reason) for p in left_out))
    (folder / runs.REPORT).unlink(missing_ok=True)  # it would tell of other scores
    write_json(folder / runs.METRICS, metrics)


def read_metrics(run: Path) -> dict[str, Any]:
    """Returns a run's `metrics.json`, or names an entry that it lacks."""
    with naming_damage(run / runs.METRICS):
        metrics = read_json(run / runs.METRICS)
        describe(metrics)  # which reads most entries
        operator.itemgetter("classes", "drawn", "leaky")(metrics)
    return metrics


def note_unreadable(unreadable: Sequence[LeftOut]) -> list[str]:
    if not unreadable:
        return []
    lines = [f"Left out as unreadable or unlabelled: {len(unreadable):,}."]
    lines += [f"  {file.path}: {file.reason}" for file in unreadable[:_MOST_NAMED]]
    if len(unreadable) > _MOST_NAMED:
        lines.append(f"  and more, which {runs.LEFT_OUT} and `audit` list.")
    return ["\n".join(lines)]
