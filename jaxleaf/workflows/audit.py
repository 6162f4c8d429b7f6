"""Audit: what is in a source, and what could make a score on it mislead."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jaxleaf.core.errors import UserError
from jaxleaf.core.files import write_json
from jaxleaf.core.outputs import check_output
from jaxleaf.data.dataset import Dataset, open_dataset
from jaxleaf.data.kinship import find_kin, given_sides
from jaxleaf.data.landmarks import SIDE
from jaxleaf.data.sets import members
from jaxleaf.data.splits import Split, split_dataset
from jaxleaf.reports.audit import Audit, ClassCount, Entry, write_audit_page
from jaxleaf.workflows.shortcuts import score_shortcuts


def audit(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    group_pattern: str = "",
) -> Audit:
    """Examines a source, and writes audit.json and audit.html.

    Args:
        data: a folder, a zip, a label table or a builder's name.
        out: the folder to write to; by default one under runs/, named for the source.
        group_pattern: a regular expression that finds a group's name in a photo's path.
    """
    dataset = open_dataset(data, SIDE)
    default = Path("runs", f"audit-{dataset.name}-{dataset.fingerprint[:8]}")
    folder = default if out is None else Path(out).expanduser()
    check_output(folder / "audit.json", r'{\s+"source": .*\s+"drawn": ', "audit.html")

    kinship = find_kin(dataset, group_pattern)
    try:
        split, problem = split_dataset(dataset, seed=0, group_pattern=group_pattern), None
    except UserError as error:
        split, problem = None, str(error)
    entries = [Entry(p.path, p.name, p.label, p.split) for p in dataset.photos]

    def named(sets: Iterable[Iterable[int]]) -> tuple[tuple[Entry, ...], ...]:
        return tuple(tuple(entries[index] for index in indices) for indices in sets)

    result = Audit(
        source=dataset.source,
        drawn=dataset.drawn,
        photos=len(entries),
        classes=_count_classes(dataset, split),
        unreadable=dataset.unreadable,
        copies=named(kinship.copies),
        conflicts=named(kinship.conflicts),
        leaks=named(kinship.leaks(given_sides(dataset.photos)).items()),
        shortcuts=score_shortcuts(dataset, split.train, split.test) if split else (),
        split_problem=problem,
        notes=split.notes if split else (),
        folder=folder,
    )
    write_json(folder / "audit.json", dataclasses.asdict(result) | {"folder": str(folder)})
    rows = members(entry.label for entry in entries)
    by_class = {label: [entries[index] for index in rows[label]] for label in dataset.classes}
    places = {entry: index for index, entry in enumerate(entries)}
    write_audit_page(result, by_class, lambda entry: dataset.thumbnails([places[entry]])[0])
    return result


def _count_classes(dataset: Dataset, split: Split | None) -> tuple[ClassCount, ...]:
    def count(labels: np.ndarray) -> list[int]:
        return np.bincount(labels, minlength=len(dataset.classes)).tolist()

    sides = [split.train, split.validation, split.test] if split else []
    counts = [count(dataset.labels), *(count(dataset.labels[side]) for side in sides)]
    return tuple(ClassCount(*row) for row in zip(dataset.classes, *counts, strict=True))
