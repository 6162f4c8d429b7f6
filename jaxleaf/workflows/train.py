"""`train`: from a source to a run folder."""

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from jaxleaf.core import runs
from jaxleaf.core.config import ConfigSource
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import write_csv, write_json
from jaxleaf.core.progress import say
from jaxleaf.data.dataset import Dataset
from jaxleaf.data.splits import Split
from jaxleaf.inference.model import Model
from jaxleaf.inference.storage import load, save_model
from jaxleaf.models.backbone import Backbone
from jaxleaf.photos.records import SPLITS
from jaxleaf.reports.summary import describe
from jaxleaf.training.hosts import failing_together, on_main_process, require_agreement
from jaxleaf.training.memory import OutOfMemoryError, naming_lack_of_memory
from jaxleaf.workflows import scoring
from jaxleaf.workflows.building import Fitted, build_model, train_network
from jaxleaf.workflows.folds import pool_folds
from jaxleaf.workflows.lineage import (
    Parent,
    inherited_variables,
    load_parent,
    note_photos,
    with_ancestors,
    without_ancestors,
)
from jaxleaf.workflows.marks import fold_folders
from jaxleaf.workflows.provenance import describe_run
from jaxleaf.workflows.recipes import checked_config
from jaxleaf.workflows.report import report_on_run
from jaxleaf.workflows.shortcuts import find_shortcuts
from jaxleaf.workflows.sources import Sources, open_sources, sides_by_photo, split_for
from tfds_builders.sample import write_examples


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. It can stand wherever its folder's path can."""

    path: Path
    metrics: dict[str, Any]

    @property
    def model(self) -> Model:
        return load(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"{describe(self.metrics)}\nThe run is in {self.path}; open its {runs.REPORT}."


def train(
    config: ConfigSource = "hores",
    data: Sources | None = None,
    workdir: runs.PathLike | None = None,
    **fields: Any,
) -> Run:
    """Trains a model and scores it on the test split, or goes on where the same call stopped.

    Args:
        config: a bundled config's name or a file, with an optional `:paper`; or a ConfigDict.
        data: a folder, zip, label table or builder's name, or several; by default the config's.
        workdir: the run folder; by default one under `runs/`, named for the config and the data.
        **fields: changes to the config, such as `epochs=5` or `**{"data.split_by": "image"}`.
    """
    with failing_together():
        config = checked_config(config, data, fields)
        if "://" in str(workdir):
            raise UserError(f"{workdir} is not a folder. Mount the storage, and give its path.")
        parent = load_parent(config) if config.init_from else None
    with contextlib.ExitStack() as stack:
        # A named folder is claimed before the slow work, so that a second process hears at once.
        folder = None if workdir is None else _claim(stack, Path(workdir).expanduser())
        with failing_together():
            dataset = open_sources(config)
        description = describe_run(config, dataset, parent)
        default = runs.default_run_folder(description)
        require_agreement(default.name, "config or photos")
        folder = folder or _claim(stack, default)
        job = _Job(config, dataset, parent, description)
        if not on_main_process(lambda: _is_finished(folder, description)):
            if config.folds:
                _cross_validate(job, folder)
            else:
                _train_once(job, split_for(config, dataset), folder)
        on_main_process(lambda: report_on_run(folder))
        return Run(folder, scoring.read_metrics(folder))


class _Job(NamedTuple):
    config: ConfigDict
    dataset: Dataset
    parent: Parent | None
    description: dict[str, Any]  # as in `config.json`


def _claim(stack: contextlib.ExitStack, folder: Path) -> Path:
    on_main_process(lambda: stack.enter_context(runs.claimed(folder)))
    names = sorted(path.name for path in folder.glob("*"))
    require_agreement(repr(names), f"--workdir: not every host sees {folder}")
    return folder


def _is_finished(folder: Path, description: dict[str, Any]) -> bool:
    if not (folder / runs.CONFIG).exists():
        return False
    runs.require_same_run(folder, description)
    if not (folder / runs.METRICS).exists():
        return False
    holds_folds = description["config"]["folds"] and not description["fold"]
    if not holds_folds:
        if not (folder / runs.MODEL / runs.DESCRIPTION).exists():
            return False  # it was moved away, and is made again from the last checkpoint
        load(folder).check_code()
    say(f"{folder} is already finished; nothing is trained again.")
    return True


def _cross_validate(job: _Job, folder: Path) -> None:
    """Trains an ordinary run for each fold, inside `folder`."""
    folds = fold_folders(folder, job.config.folds)
    # All splits first, so that a fold that cannot be made is known at once.
    splits = [split_for(job.config, job.dataset, fold) for fold in range(len(folds))]
    on_main_process(lambda: write_json(folder / runs.CONFIG, job.description))
    for number, (fold, split) in enumerate(zip(folds, splits, strict=True), 1):
        description = job.description | {"fold": number}
        if not on_main_process(functools.partial(_is_finished, fold, description)):
            _train_once(job._replace(description=description), split, fold)
        on_main_process(functools.partial(report_on_run, fold))
    on_main_process(lambda: write_json(folder / runs.METRICS, pool_folds(folds)))


def _train_once(job: _Job, split: Split, folder: Path) -> None:
    config, dataset, parent, description = job
    given = {}
    if parent:
        given = inherited_variables(parent.model, dataset.classes)
        split = without_ancestors(split, dataset, parent.seen)
    on_main_process(lambda: write_json(folder / runs.CONFIG, description))
    on_main_process(lambda: _write_split(folder, dataset, split))
    say(
        f"{config.network} on {'drawn leaves' if dataset.drawn else dataset.source}: "
        f"{len(dataset.classes)} classes; {len(split.train):,} photos to train on, "
        f"{len(split.validation):,} to validate, {len(split.test):,} to test."
    )
    try:
        with naming_lack_of_memory():
            trained = train_network(config, dataset, split, given, folder)
    except (OutOfMemoryError, MemoryError) as error:
        raise UserError(
            "Training ran out of memory. Start a new run with a smaller batch_size or image_size, "
            "or repeat this one with --config.data.loading=stream."
        ) from error
    on_main_process(lambda: _finish(job, split, trained, folder))


def _write_split(folder: Path, dataset: Dataset, split: Split) -> None:
    side_of = sides_by_photo(split)
    rows = (
        (photo.path, photo.label, split.groups[index], side_of[index])
        for index, photo in enumerate(dataset.photos)
        if index in side_of
    )
    write_csv(folder / runs.SPLIT, ("path", "label", "group", "split"), rows)


def _finish(job: _Job, split: Split, trained: Fitted, folder: Path) -> None:
    """Saves the model and scores it: the only time that the test photos are seen."""
    config, dataset, parent, _ = job
    model = build_model(config, dataset, split, trained)
    seen = {side: note_photos(dataset, getattr(split, side)) for side in ("train", "validation")}
    save_model(folder / runs.MODEL, model, with_ancestors(seen, parent.seen) if parent else seen)

    notes = [*split.notes, *scoring.note_unreadable(dataset.unreadable)]
    notes += [
        f"No photo of {source} validated the model, so no score or claim here is of photos like "
        "those, and they are likely to be marked unknown. To score them, `evaluate` on others."
        for number, source in enumerate(dataset.sources)
        if number not in dataset.origins[split.validation]
    ]
    if dataset.drawn:
        write_examples(folder / "examples")
        notes.append(scoring.DRAWN)
    marks, answers = scoring.mark_photos(model, dataset, split.test, split.groups)
    metrics = {
        **scoring.score_marks(marks, model.classes),
        "calibration": model.calibration._asdict(),
        "shortcuts": find_shortcuts(dataset, split.train, split.test),
        "drawn": dataset.drawn,
        "from_scratch": not parent and not isinstance(model.network, Backbone),
        "leaky": config.data.split_by == "image",
        "photos": {side: len(getattr(split, side)) for side in SPLITS},
        "left_out": {"unreadable": len(dataset.unreadable), "by_the_split": len(split.left_out)},
        "notes": notes,
        "kept_step": trained.step,
        "history": trained.history,
    }
    scoring.write_scores(folder, metrics, marks, answers, [*dataset.unreadable, *split.left_out])
    report_on_run(folder, model)
