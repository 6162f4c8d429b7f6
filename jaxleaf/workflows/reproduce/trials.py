"""One trial: training an arm with one seed, and marking its answers on the test side."""

import dataclasses
import functools
import math
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import jax
import numpy as np
from jaxtyping import Array, Bool, Int, UInt8
from ml_collections import ConfigDict

from jaxleaf.core.config import load_config, network_options
from jaxleaf.core.files import read_json, write_json
from jaxleaf.data.batches import Examples, Indices
from jaxleaf.data.dataset import Dataset
from jaxleaf.data.noise import LEVELS, NOISES
from jaxleaf.data.paper_augmentations import VERSIONS
from jaxleaf.inference.heads import HEADS, fit_head
from jaxleaf.inference.model import Model
from jaxleaf.models.network import Variables
from jaxleaf.photos.records import SPLITS
from jaxleaf.training.checkpoints import Record
from jaxleaf.training.loop import fit
from jaxleaf.training.schedule import plan_schedule
from jaxleaf.workflows.reproduce.plans import CHECKS, Trial
from jaxleaf.workflows.reproduce.sides import (
    Sides,
    at_most,
    examples_of,
    to_bytes,
    with_copies,
)

HEAD_CHECKS = (1, 2, 5, CHECKS)  # the validations at which heads are fitted: mostly early ones
MOST_FOR_HEADS = 10_000  # an SVM's cost grows with the square of its photos
TRAINING_PROBE = 512  # the training examples whose accuracy is followed

Marks = Bool[np.ndarray, "examples"]  # whether each answer is right


@dataclasses.dataclass(frozen=True)
class Outcome:
    """All that is kept of a finished trial.

    Attributes:
        history: "step", "train/accuracy", "validation/accuracy" and so on, at each validation.
        marks: for each test, a 1 or a 0 for each of its examples. The tests are "clean", "copies",
            "NOISE LEVEL", and "HEAD STEP" on the way.
    """

    history: list[Record]
    marks: dict[str, str]
    cpu_seconds: float

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**read_json(path))

    def right(self, test: str) -> Marks:
        return np.array(list(self.marks[test])) == "1"


def resolved_config(trial: Trial, examples: int) -> ConfigDict:
    """Fixes the steps by the number of photos, so that an arm with copies trains no longer."""
    photos = examples // VERSIONS if trial.arm.split == "copies" else examples
    schedule = plan_schedule(trial.config, photos, on_cpu=True)
    lengths = {"steps": schedule.steps, "evaluate_every": schedule.evaluate_every}
    return load_config(trial.config, lengths)


def run_trial(trial: Trial, dataset: Dataset, sides: Sides, path: Path) -> None:
    """Trains, or goes on training, in a folder beside `path`; then leaves only its `Outcome`."""
    config = resolved_config(trial, len(sides["train"]))
    measures, folder = trial.arm.measures, path.with_suffix("")
    train, validation, test = (examples_of(dataset, sides[side]) for side in SPLITS)
    probe = examples_of(dataset, at_most(sides["train"], TRAINING_PROBE, config.seed))
    model_of = functools.partial(
        Model, config.network, network_options(config), dataset.classes, config.image_size
    )
    since = time.process_time()

    def note(name: str, marks: dict[str, Marks]) -> None:
        """A history holds only numbers, so marks wait in files. A resumed run rewrites them."""
        nonlocal since
        digits = {test: "".join(np.where(right, "1", "0")) for test, right in marks.items()}
        since, before = time.process_time(), since
        write_json(folder / f"{name}.json", {"marks": digits, "cpu_seconds": since - before})

    def observe(step: int, variables: Variables) -> Record:
        model, marks = model_of(variables), {}
        if "heads" in measures and math.ceil(step / config.evaluate_every) in HEAD_CHECKS:
            fitting = examples_of(dataset, at_most(sides["train"], MOST_FOR_HEADS))
            marks = _mark_heads(model, fitting, test, config.seed)
        elif "curve" in measures:
            marks = {"softmax": _mark(model, test)}
        accuracy = float(_mark(model, probe).mean())
        note(f"step{step}", {f"{head} {step}": right for head, right in marks.items()})
        return {"train/accuracy": accuracy}

    trained = fit(config, len(dataset.classes), train, validation, folder, observe=observe)
    model = model_of(trained.variables)
    marks = {"clean": _mark(model, test)}
    if "copies" in measures:
        copies = with_copies(sides["test"], len(dataset.photos))
        marks["copies"] = _mark(model, examples_of(dataset, copies))
    if "noise" in measures:
        for kind in NOISES:
            marks |= {f"{kind} {x}": _mark(model, with_noise(test, kind, x)) for x in LEVELS}
    note("end", marks)

    notes = [read_json(file) for file in sorted(folder.glob("*.json"))]
    outcome = Outcome(
        trained.history,
        {test: digits for noted in notes for test, digits in noted["marks"].items()},
        sum(noted["cpu_seconds"] for noted in notes),
    )
    write_json(path, vars(outcome))
    shutil.rmtree(folder)


def _mark(model: Model, examples: Examples) -> Marks:
    answers = [model.readings(images).logits.argmax(-1) for images in examples.chunks()]
    return np.concatenate(answers) == examples.labels


def _mark_heads(model: Model, fitting: Examples, test: Examples, seed: int) -> dict[str, Marks]:
    def outputs(examples: Examples) -> Iterator[np.ndarray]:
        parts = [model.readings(images)[:2] for images in examples.chunks()]
        return map(np.concatenate, zip(*parts, strict=True))

    (known, _), (embeddings, logits) = outputs(fitting), outputs(test)
    shares = {"softmax": logits}
    for name in HEADS:
        head = fit_head(name, known, fitting.labels, seed, len(model.classes))
        shares[name] = head.probabilities(embeddings)
    return {name: share.argmax(-1) == test.labels for name, share in shares.items()}


def with_noise(examples: Examples, kind: str, level: float) -> Examples:
    """The noise belongs to the photo, so every network and seed meets the same pixels."""

    def images(indices: Indices) -> UInt8[np.ndarray, "count size size 3"]:
        return np.asarray(_add_noise(indices, examples.images(indices), level, kind))

    return Examples(examples.labels, images)


@functools.partial(jax.jit, static_argnums=3)
def _add_noise(
    indices: Int[Array, "count"], images: UInt8[Array, "count size size 3"], level: float, kind: str
) -> UInt8[Array, "count size size 3"]:
    keys = jax.vmap(jax.random.key)(indices)
    return to_bytes(jax.vmap(NOISES[kind], (0, 0, None))(keys, images / 255, level))
