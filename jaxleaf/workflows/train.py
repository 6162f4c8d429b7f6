"""`train`: from a source to a run folder."""

import contextlib
import dataclasses
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxleaf.analysis.shortcuts import Shortcut, pool_shortcuts
from jaxleaf.core import runs
from jaxleaf.core.config import ConfigSource
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import read_json, write_csv, write_json
from jaxleaf.core.progress import say
from jaxleaf.data.dataset import Dataset
from jaxleaf.data.splits import Split
from jaxleaf.inference.model import Model
from jaxleaf.inference.storage import Seen, load, load_seen, save_model
from jaxleaf.models.backbone import Backbone
from jaxleaf.photos.records import SPLITS
from jaxleaf.reports.summary import describe
from jaxleaf.training.hosts import failing_together, on_any_host, on_main_process, require_agreement
from jaxleaf.workflows import scoring
from jaxleaf.workflows.building import Fitted, build_model, train_network
from jaxleaf.workflows.lineage import (
    inherited_variables,
    note_photos,
    with_ancestors,
    without_ancestors,
)
from jaxleaf.workflows.marks import fold_folders, read_marks
from jaxleaf.workflows.recipes import Sources, checked_config, describe_run, open_sources, split_for
from jaxleaf.workflows.report import report_on_run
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
    with contextlib.ExitStack() as stack:
        # A named folder is claimed before the slow work, so that a second process hears at once.
        folder = None if workdir is None else stack.enter_context(_claimed(Path(workdir)))
        with failing_together():
            dataset = open_sources(config)
        description = describe_run(config, dataset)
        default = runs.default_run_folder(description)
        require_agreement(default.name, "config or photos")
        folder = folder or stack.enter_context(_claimed(default))
        if config.folds:
            return _cross_validate(config, dataset, folder)
        return _train_once(config, dataset, folder)


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[Path]:
    folder = folder.expanduser()
    with contextlib.ExitStack() as stack:
        on_main_process(lambda: stack.enter_context(runs.claimed(folder)))
        if on_any_host(not any((folder / name).exists() for name in (runs.LOCK, runs.METRICS)))[0]:
            raise UserError(f"Not every host sees {folder}. Give a --workdir that they all share.")
        yield folder


def _is_finished(folder: Path, description: dict[str, Any]) -> bool:
    if not (folder / runs.CONFIG).exists():
        return False
    runs.require_same_run(folder, description)
    # A model that was moved away is made again from the last checkpoint.
    has_model = (folder / runs.MODEL).is_dir() or not (folder / runs.SPLIT).exists()
    if finished := has_model and (folder / runs.METRICS).exists():
        if (folder / runs.MODEL).is_dir():
            load(folder).check_code()
        say(f"{folder} is already finished; nothing is trained again.")
    return finished


def _train_once(
    config: ConfigDict,
    dataset: Dataset,
    folder: Path,
    fold: int | None = None,
    split: Split | None = None,
) -> Run:
    description = describe_run(config, dataset, fold)
    if not on_main_process(lambda: _is_finished(folder, description)):
        split, given, ancestors = split or split_for(config, dataset), {}, {}
        if config.init_from:
            (parent := load(config.init_from)).check_code()
            given = inherited_variables(parent, config, dataset.classes)
            ancestors = load_seen(config.init_from)
            split = without_ancestors(split, dataset, ancestors)
        on_main_process(lambda: write_json(folder / runs.CONFIG, description))
        on_main_process(lambda: _write_split(folder, dataset, split))
        say(
            f"{config.network} on {'drawn leaves' if dataset.drawn else dataset.source}: "
            f"{len(dataset.classes)} classes; {len(split.train):,} photos to train on, "
            f"{len(split.validation):,} to validate, {len(split.test):,} to test."
        )
        trained = train_network(config, dataset, split, given, folder)
        on_main_process(lambda: _finish(config, dataset, split, trained, ancestors, folder))
    on_main_process(lambda: report_on_run(folder))
    return Run(folder, read_json(folder / runs.METRICS))


def _write_split(folder: Path, dataset: Dataset, split: Split) -> None:
    side_of = {int(index): side for side in SPLITS for index in getattr(split, side)}
    rows = (
        (photo.path, photo.label, split.groups[index], side_of[index])
        for index, photo in enumerate(dataset.photos)
        if index in side_of
    )
    write_csv(folder / runs.SPLIT, ("path", "label", "group", "split"), rows)


def _finish(
    config: ConfigDict,
    dataset: Dataset,
    split: Split,
    trained: Fitted,
    ancestors: dict[str, Seen],
    folder: Path,
) -> None:
    """Saves the model and scores it: the only time that the test photos are seen."""
    model = build_model(config, dataset, split, trained)
    seen = {side: note_photos(dataset, getattr(split, side)) for side in ("train", "validation")}
    save_model(folder / runs.MODEL, model, with_ancestors(seen, ancestors))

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
        "shortcuts": scoring.find_shortcuts(dataset, split.train, split.test),
        "drawn": dataset.drawn,
        "from_scratch": not config.init_from and not isinstance(model.network, Backbone),
        "leaky": config.data.split_by == "image",
        "photos": {side: len(getattr(split, side)) for side in SPLITS},
        "left_out": {"unreadable": len(dataset.unreadable), "by_the_split": len(split.left_out)},
        "notes": notes,
        "kept_step": trained.step,
        "history": trained.history,
    }
    scoring.write_scores(folder, metrics, marks, answers, [*dataset.unreadable, *split.left_out])
    report_on_run(folder, model)


def _cross_validate(config: ConfigDict, dataset: Dataset, folder: Path) -> Run:
    """Trains an ordinary run for each fold, inside `folder`."""
    description = describe_run(config, dataset)
    folds = dict(enumerate(fold_folders(folder, config.folds), 1))
    if not on_main_process(lambda: _is_finished(folder, description)):
        # All splits first, so that a fold that cannot be made is known at once.
        splits = {k: split_for(config, dataset, k) for k in folds}
        on_main_process(lambda: write_json(folder / runs.CONFIG, description))
        results = [_train_once(config, dataset, folds[k], k, splits[k]) for k in folds]
        on_main_process(lambda: write_json(folder / runs.METRICS, _over_folds(results)))
    on_main_process(lambda: report_on_run(folder))
    return Run(folder, read_json(folder / runs.METRICS))


def _over_folds(results: list[Run]) -> dict[str, Any]:
    """The three main scores are the folds' means. All else comes from their pooled answers."""
    each, first = [result.metrics for result in results], results[0].metrics
    pooled = scoring.score_marks([m for run in results for m in read_marks(run)], first["classes"])
    test, spread = pooled["test"], {}
    for name in ("accuracy", "balanced_accuracy", "macro_f1"):
        values = [fold["test"][name] for fold in each]
        test[name], spread[name] = statistics.mean(values), statistics.stdev(values)
        low, high = test["intervals"][name]
        test["intervals"][name] = [min(low, test[name]), max(high, test[name])]

    claims = {fold["calibration"]["error_rate"] for fold in each}
    notes = (f"{run.path.name}: {run.metrics['calibration']['note']}" for run in results)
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
