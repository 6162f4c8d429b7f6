"""The one training loop."""

import contextlib
import functools
import itertools
import signal
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from jaxleaf.analysis.metrics import balanced_accuracy, cross_entropy
from jaxleaf.core.errors import Interrupted, UserError
from jaxleaf.core.progress import say
from jaxleaf.data.batches import Examples
from jaxleaf.models.network import Variables
from jaxleaf.training.checkpoints import Checkpoints, Progress, Record
from jaxleaf.training.devices import Devices
from jaxleaf.training.feeds import Batches, Feed, choose_feed
from jaxleaf.training.focus import Sampler
from jaxleaf.training.hosts import is_main_process, on_any_host
from jaxleaf.training.interrupts import deferred_signals
from jaxleaf.training.monitor import Monitor
from jaxleaf.training.schedule import Schedule
from jaxleaf.training.trainer import Start, Trainer

# A save follows each validation unless the last was this recent; a long epoch is saved midway.
_SECONDS_BETWEEN_SAVES = (10, 300)
_CALLS_BETWEEN_AGREEMENTS = 16

Observer = Callable[[int, Variables], Record]


class Trained(NamedTuple):
    variables: Variables  # on the host
    step: int  # at which they were taken
    history: list[Record]  # "step", "validation/accuracy" and so on, for each validation
    augmentation: dict[str, Any]  # the config's, as far as a run of this length used it


def fit(
    config: ConfigDict,
    num_classes: int,
    train: Examples,
    validation: Examples,
    folder: Path,
    *,
    start: Start | None = None,
    observe: Observer | None = None,
) -> Trained:
    """Trains the config's network, going on from the checkpoint in `folder` if there is one.

    Args:
        config: a checked config.
        num_classes: the number of logits.
        train: the photos to learn from.
        validation: the photos that choose which step's weights are kept.
        folder: receives `checkpoints/` and `tensorboard/`.
        start: trained layers to go on from.
        observe: called with the step and its weights at each validation; what it returns is
            added to the history, and has no say in which weights are kept.

    Raises:
        UserError: the loss or the weights are no longer finite.
        Interrupted: Ctrl-C or SIGTERM came, and the run was saved.
    """
    devices = Devices.for_batch(config.batch_size, config.parallel)
    trainer = Trainer(config, np.bincount(train.labels, minlength=num_classes), devices, start)
    if is_main_process():
        spare = " (as many as share the batch evenly)" * (devices.count < jax.device_count())
        say(f"Training on {devices}{spare}, in {trainer.dtype}.")
    size = (len(train) + len(validation)) * train.first.nbytes
    make_feed = choose_feed(config.data.loading, size, devices)
    train_feed, validation_feed = (make_feed(side, devices) for side in (train, validation))
    sampler = Sampler(config.seed, config.batch_size, len(train), config.focus, trainer.schedule)

    def validate(step: int, variables: Variables) -> Record:
        logits = trainer.logits(variables, validation_feed, len(validation))
        _require_finite(logits, step)
        observed = observe(step, jax.device_get(variables)) if observe else {}
        return {"step": step, **_validation_scores(logits, validation.labels), **observed}

    with contextlib.closing(Checkpoints(folder / "checkpoints")) as checkpoints:
        state = trainer.initial_state()
        progress = checkpoints.restore(
            Progress(state, _copy(state.variables), [], sampler.attention)
        )
        if checkpoints.latest_step is not None:
            say(f"Resuming from step {checkpoints.latest_step}.")
        kept, history = _run(trainer, progress, train_feed, sampler, validate, checkpoints)
    step = int(_kept_record(config, history)["step"])
    return Trained(jax.device_get(kept), step, history, trainer.augmentation.to_dict())


def _run(
    trainer: Trainer,
    progress: Progress,
    feed: Feed,
    sampler: Sampler,
    validate: Observer,
    checkpoints: Checkpoints,
) -> tuple[Variables, list[Record]]:
    config, schedule = trainer.config, trainer.schedule
    state, kept, history, sampler.attention = progress
    start = int(state.step)
    dispatches = schedule.dispatches(start)
    logs = checkpoints.folder.with_name("tensorboard")
    with (
        deferred_signals() as signals,
        contextlib.closing(Monitor(logs, start, schedule.steps, config.batch_size)) as monitor,
        contextlib.closing(_batches(feed, sampler, schedule, dispatches)) as batches,
    ):
        unread: list[tuple[range, Float[Array, "steps batch"]]] = []

        def read_losses(leave: int) -> None:
            while len(unread) > leave:
                steps, on_device = unread.pop(0)
                losses = np.asarray(on_device)[: len(steps)]
                _require_finite(losses, steps.stop)
                sampler.note(steps, losses)
                monitor.stepped(losses.mean(axis=1).tolist())

        saved_at = time.monotonic()
        for call, (steps, (images, labels)) in enumerate(zip(dispatches, batches, strict=True), 1):
            state, losses = trainer.steps(state, np.int32(steps.stop), images, labels)
            unread.append((steps, losses))
            # One call behind, so that the devices wait for the host only between rounds.
            read_losses(leave=1 if steps.stop % schedule.round_steps else 0)

            validating = schedule.validates_after(steps.stop)
            if validating:
                read_losses(leave=0)
                history = [*history, validate(steps.stop, state.variables)]
                monitor.validated(history[-1])
                if _kept_record(config, history) is history[-1]:
                    kept = _copy(state.variables)
            elif jax.process_count() > 1 and call % _CALLS_BETWEEN_AGREEMENTS:
                continue  # hosts must decide together, and the devices wait while they do

            soonest, latest = _SECONDS_BETWEEN_SAVES
            waited = time.monotonic() - saved_at
            due = (waited > soonest or len(history) == 1) if validating else waited > latest
            due, stopping = on_any_host(due or steps.stop == schedule.steps, bool(signals))
            if due or stopping:
                read_losses(leave=0)
                _require_finite(jax.device_get(state), steps.stop)
                checkpoints.save(Progress(state, kept, history, sampler.attention))
                saved_at = time.monotonic()
            if stopping:
                raise Interrupted(
                    f"Stopped and saved at step {steps.stop}. The same command goes on from there.",
                    signals[0] if signals else signal.SIGTERM,
                )
    return kept, history


def _batches(
    feed: Feed, sampler: Sampler, schedule: Schedule, dispatches: list[range]
) -> Generator[Batches, None, None]:
    """Starts the feed anew for each round, so that it never reads ahead of the round's draw."""

    def plan(calls: list[range], call: int) -> Int[np.ndarray, "steps batch"]:
        steps = np.resize(calls[call], schedule.steps_per_dispatch)  # padded with repeats
        return np.stack([sampler.batch(step) for step in steps.tolist()])

    for _, group in itertools.groupby(dispatches, lambda call: call.start // schedule.round_steps):
        calls = list(group)
        yield from feed(functools.partial(plan, calls), len(calls))


def _validation_scores(
    logits: Float[np.ndarray, "photos classes"], labels: Int[np.ndarray, "photos"]
) -> Record:
    predicted = logits.argmax(-1)
    return {
        "validation/accuracy": float(np.mean(predicted == labels)),
        "validation/balanced_accuracy": balanced_accuracy(labels, predicted),
        "validation/loss": cross_entropy(labels, logits),
    }


def _kept_record(config: ConfigDict, history: list[Record]) -> Record:
    if config.keep == "last":
        return history[-1]
    score = "validation/balanced_accuracy" if config.balance else "validation/accuracy"
    return max(history, key=lambda record: (record[score], -record["validation/loss"]))


@jax.jit
def _copy(variables: Variables) -> Variables:
    """The next step overwrites the state's own arrays."""
    return jax.tree.map(jnp.copy, variables)


def _require_finite(tree: object, step: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        raise UserError(
            f"Training diverged: the loss or the weights are not finite by step {step}. The last "
            "good checkpoint, if there is one, is kept. Start a new run with a lower learning_rate."
        )
