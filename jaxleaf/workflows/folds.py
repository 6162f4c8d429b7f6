"""The `metrics.json` of a cross-validated run, from those of its folds."""

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxleaf.analysis.shortcuts import Shortcut, pool_shortcuts
from jaxleaf.workflows.marks import read_marks
from jaxleaf.workflows.scoring import read_metrics, score_marks


def pool_folds(folders: Sequence[Path]) -> dict[str, Any]:
    """The three main scores are the folds' means. All else comes from their pooled answers."""
    each = [read_metrics(folder) for folder in folders]
    first, marks = each[0], [mark for folder in folders for mark in read_marks(folder)]
    pooled = score_marks(marks, first["classes"])
    test, spread = pooled["test"], {}
    for name in ("accuracy", "balanced_accuracy", "macro_f1"):
        values = [fold["test"][name] for fold in each]
        test[name], spread[name] = statistics.mean(values), statistics.stdev(values)
        low, high = test["intervals"][name]
        test["intervals"][name] = [min(low, test[name]), max(high, test[name])]

    claims = {fold["calibration"]["error_rate"] for fold in each}
    notes = (f"{x.name}: {m['calibration']['note']}" for x, m in zip(folders, each, strict=True))
    shortcuts = zip(*([Shortcut(**s) for s in fold["shortcuts"]] for fold in each), strict=True)
    return {
        **pooled,
        "standard_deviation": spread,
        "folds": [
            {name: fold["test"][name] for name in (*spread, "count", "intervals")}
            | {name: fold[name] for name in ("kept_step", "history")}
            for fold in each
        ],
        "calibration": {
            "error_rate": None if None in claims else max(claims),
            "note": "\n".join(notes),
        },
        "shortcuts": [dataclasses.asdict(pool_shortcuts(of_clue)) for of_clue in shortcuts],
        "drawn": first["drawn"],
        "leaky": first["leaky"],
        "notes": list(dict.fromkeys(note for fold in each for note in fold["notes"])),
    }
