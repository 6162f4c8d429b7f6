"""report.html: how good a model is, how far to trust that, and where it goes wrong."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from jaxleaf.reports import charts, summary
from jaxleaf.reports.charts import Chart, Point, round_step
from jaxleaf.reports.pages import photo_uri, write_page
from jaxleaf.reports.summary import Metrics, percent

_MOST_CONFUSIONS = 8
_LARGEST_MATRIX = 100  # classes


class Case(NamedTuple):
    """A test photo that the page shows."""

    path: str
    truth: str
    label: str
    confidence: float
    status: str
    pictures: Sequence[Image.Image]  # the photo, then its heatmap; as many as can still be made


def write_report_page(
    path: Path, name: str, metrics: Metrics, cases: Sequence[Case], provenance: Mapping[str, str]
) -> None:
    test = metrics["test"]
    recalls = {name: x["recall"] for name, x in test["per_class"].items() if x["count"]}
    write_page(
        path,
        "report.html",
        name=name,
        metrics=metrics,
        test=test,
        weakest=min(recalls, key=recalls.__getitem__),
        training=_training_charts(metrics),
        robustness=_robustness_charts(metrics["robustness"]) if "robustness" in metrics else [],
        reliability=_reliability_chart(test["reliability"]),
        confusions=_commonest_confusions(test["confusion"], metrics["classes"]),
        has_matrix=len(metrics["classes"]) <= _LARGEST_MATRIX,
        mistakes=[case for case in cases if case.label != case.truth],
        doubts=[case for case in cases if case.label == case.truth],
        provenance=provenance,
        words=summary,
        frame=charts,
        picture=photo_uri,
    )


def _training_charts(metrics: Metrics) -> list[Chart]:
    """One for each fold, or for the run; none for an evaluation."""

    def chart(title: str, run: Metrics) -> Chart:
        def point(step: int, y: float) -> Point:
            radius = 5 if step == run["kept_step"] else 2
            return Point(step, y, f"step {step:,}: {percent(y)}", radius=radius)

        lines = [
            [point(record["step"], record[f"validation/{score}"]) for record in run["history"]]
            for score in ("accuracy", "balanced_accuracy")
        ]
        last = run["history"][-1]["step"]
        ticks = range(0, last + round_step(last), round_step(last))
        return Chart(title, "training steps", "validation accuracy, %", lines, ticks, floor=0.9)

    folds = {f"fold-{k}": fold for k, fold in enumerate(metrics.get("folds", ()), 1)}
    return [chart(name, x) for name, x in (folds or {"": metrics}).items() if x.get("history")]


def _robustness_charts(robustness: Metrics) -> list[Chart]:
    def line(curve: Metrics) -> list[Point]:
        points = [{**robustness["clean"], "level": curve["clean_level"]}, *curve["points"]]
        return sorted(
            Point(p["level"], p["accuracy"], percent(p["accuracy"]), p["intervals"]["accuracy"])
            for p in points
        )

    lines = [(curve, line(curve)) for curve in robustness["curves"].values()]
    # One scale for all, so that a steep curve means a large loss.
    floor = min(0.9, *(point.ends[0] for _, points in lines for point in points))
    return [
        Chart(
            curve["title"],
            curve["unit"],
            "accuracy, %",
            [points],
            [point.x for point in points],
            floor,
            f"({summary.training_mark(curve)})",
        )
        for curve, points in lines
    ]


def _reliability_chart(bins: Sequence[Metrics]) -> Chart:
    most = max(of_bin["count"] for of_bin in bins)
    points = [
        Point(
            100 * of_bin["confidence"],
            of_bin["accuracy"],
            f"{percent(of_bin['accuracy'])} right of {of_bin['count']:,}",
            radius=round(2 + 6 * (of_bin["count"] / most) ** 0.5, 1),
        )
        for of_bin in bins
    ]
    ideal = [Point(0, 0), Point(100, 1)]
    return Chart("", "confidence, %", "right, %", [points, ideal], range(0, 101, 20))


def _commonest_confusions(
    confusion: Sequence[Sequence[int]], classes: Sequence[str]
) -> list[tuple[str, str, int]]:
    wrong = np.array(confusion)
    np.fill_diagonal(wrong, 0)
    commonest = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_CONFUSIONS]
    cells = zip(*np.unravel_index(commonest, wrong.shape), strict=True)
    return [(classes[i], classes[j], int(wrong[i, j])) for i, j in cells if wrong[i, j]]
