"""Each test photo's result: what scores, reports and comparisons are made from. No JAX."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxleaf.analysis.intervals import Groups
from jaxleaf.core import runs
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import read_json, unguard_cell, write_csv


class Mark(NamedTuple):
    path: str
    sha256: str  # knows the photo wherever it lies
    source: str
    group: str
    truth: str
    label: str
    status: str
    confidence: float

    @property
    def right(self) -> bool:
        return self.label == self.truth


def group_numbers(marks: Sequence[Mark]) -> Groups:
    return np.unique([mark.group for mark in marks], return_inverse=True)[1]


def write_marks(folder: Path, marks: Sequence[Mark]) -> None:
    write_csv(folder / runs.MARKS, Mark._fields, marks)


def fold_folders(run: Path, count: int) -> list[Path]:
    return [run / f"fold-{number}" for number in range(1, count + 1)]


def scored_folders(results: runs.PathLike) -> list[Path]:
    """The folder that `train` or `evaluate` wrote; or, of a cross-validated run, its folds."""
    folder = Path(results).expanduser()
    if not (folder / runs.METRICS).is_file():
        raise UserError(
            f"{folder} holds no finished results. Give a run folder that `train` has finished, "
            "or a folder that `evaluate` wrote."
        )
    try:
        folds = len(read_json(folder / runs.METRICS).get("folds", ()))
    except (ValueError, AttributeError, TypeError):
        raise _damaged(folder / runs.METRICS) from None
    return fold_folders(folder, folds) or [folder]


def read_marks(results: runs.PathLike) -> list[Mark]:
    """Reads the marks of a run, of all its folds, or of an evaluation."""
    return [mark for folder in scored_folders(results) for mark in _read(folder / runs.MARKS)]


def _read(path: Path) -> list[Mark]:
    try:
        with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            _, *rows = csv.reader(file)
        return [Mark._make([*map(unguard_cell, row[:-1]), float(row[-1])]) for row in rows]
    except (FileNotFoundError, csv.Error, ValueError, TypeError, IndexError):
        raise _damaged(path) from None


def _damaged(path: Path) -> UserError:
    return UserError(
        f"{path} is missing or damaged. Score the model again with `evaluate`, and use the folder "
        "that it writes."
    )
