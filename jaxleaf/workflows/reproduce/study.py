"""A study's folder: training the trials that it lacks, and reading back those that it has."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxleaf.analysis.comparisons import Result, Score, why_unconverged
from jaxleaf.core import runs
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import write_json
from jaxleaf.core.progress import say
from jaxleaf.data.dataset import Dataset, open_dataset
from jaxleaf.workflows.provenance import describe_run
from jaxleaf.workflows.reproduce.plans import Budget, Trial, find_budget, plan_trials
from jaxleaf.workflows.reproduce.sides import Splits
from jaxleaf.workflows.reproduce.trials import Outcome, run_trial

_SPLITS = "splits.json"


@dataclasses.dataclass(frozen=True)
class Study:
    """A study whose trials are all finished."""

    paper: str
    budget: str
    folder: Path
    dataset: Dataset
    splits: Splits
    trials: list[Trial]
    outcomes: dict[str, Outcome]  # by the trial's name

    def runs_of(self, arm: str) -> tuple[Trial, list[Outcome]]:
        """Returns the arm's first trial, and its outcome under each seed."""
        trials = [trial for trial in self.trials if trial.arm.name == arm]
        return trials[0], [self.outcomes[trial.name] for trial in trials]

    def curve(self, arm: str, measure: str) -> Float[np.ndarray, "seeds checks"]:
        """Returns one entry of the arm's histories, such as "step" or "validation/accuracy"."""
        return np.array([[at[measure] for at in run.history] for run in self.runs_of(arm)[1]])

    def result(self, arm: str, *tests: str, published: float | None = None) -> Result:
        """Returns the arm's score on one of an `Outcome`'s tests, or on several taken together."""
        trial, outcomes = self.runs_of(arm)
        sides, photos = self.splits.sides[trial.arm.split], len(self.dataset.photos)
        right = np.array([np.concatenate([run.right(test) for test in tests]) for run in outcomes])
        # Every test goes through the test side in order, once or once for each version.
        leaves = np.resize(self.splits.leaves[sides["test"] % photos], right.shape[1])
        largest = np.bincount(self.dataset.labels[sides["train"] % photos]).max()
        validation, train = (
            self.curve(arm, f"{side}/accuracy") for side in ("validation", "train")
        )
        baseline, annealed = largest / len(sides["train"]), trial.config.schedule != "constant"
        unconverged = why_unconverged(validation, train, float(baseline), annealed)
        return Result(trial.arm.title, Score(right, leaves), unconverged, published)


@contextlib.contextmanager
def finished_study(
    paper: str, data: runs.PathLike | None, budget: str, out: runs.PathLike | None
) -> Iterator[Study]:
    """Trains whatever is not yet finished, and holds the folder while the study is in use."""
    if jax.process_count() > 1:
        raise UserError("reproduce runs on one host. Start it in a single process.")
    limits = find_budget(paper, budget)
    trials = plan_trials(paper, limits, data)
    first = trials[0].config
    dataset_at = functools.cache(functools.partial(open_dataset, first.data.source))
    with contextlib.ExitStack() as stack:
        # A named folder is claimed before the slow work, so that a refusal comes at once.
        if out is not None:
            stack.enter_context(runs.claimed(folder := Path(out).expanduser(), "--out"))
        dataset = dataset_at(first.image_size)
        description = _describe(f"reproduce-{paper}-{budget}", limits, trials, dataset)
        if out is None:
            stack.enter_context(
                runs.claimed(folder := runs.default_run_folder(description), "--out")
            )
        if (folder / runs.CONFIG).exists():
            runs.require_same_run(folder, description, "--out")

        if not (folder / _SPLITS).exists():
            splits = Splits.make(first, dataset, limits.most_photos)
            write_json(folder / runs.CONFIG, description)
            splits.save(folder / _SPLITS)
        splits = Splits.load(folder / _SPLITS)

        outcomes = {}
        for number, trial in enumerate(trials, 1):
            path = folder / "trials" / f"{trial.name}.json"
            if not path.exists():
                say(
                    f"Trial {number} of {len(trials)}: {trial.arm.title}, seed {trial.config.seed}."
                )
                sides = splits.sides[trial.arm.split]
                run_trial(trial, dataset_at(trial.config.image_size), sides, path)
            outcomes[trial.name] = Outcome.load(path)
        yield Study(paper, budget, folder, dataset, splits, trials, outcomes)


def _describe(name: str, budget: Budget, trials: list[Trial], dataset: Dataset) -> dict[str, Any]:
    """Returns the study's `config.json`, which has the form of a run's."""
    configs = {trial.name: trial.config.to_dict() for trial in trials}
    for config in configs.values():
        del config["data"]["source"]  # the fingerprint tells the photos, wherever they lie
    study = {"name": name, "most_photos": budget.most_photos, "trials": configs}
    return {**describe_run(trials[0].config, dataset), "config": study}
