import functools

import chex
import jax
import numpy as np
import optax
import pytest

from jaxleaf.core.config import load_config
from jaxleaf.training.devices import Devices
from jaxleaf.training.trainer import Trainer
from tests.support import TINY

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(2, 8, 16, 16, 3), dtype=np.uint8)
LABELS = RNG.integers(3, size=(2, 8), dtype=np.int32)
CONFIGS = {
    "hores": {"image_size": 16, "batch_size": 8, "steps": 60},  # has BatchNorm
    "leafnet": {"image_size": 16, "batch_size": 8, "steps": 60},  # has Muon
    "dacnn": {**TINY, "augment.shift": 0.2, "augment.lighting": 0.2},  # has dropout
}


@functools.cache
def trainer_for(name, count=1, parallel="jit", precision="auto"):
    config = load_config(name, {**CONFIGS[name], "precision": precision})
    return Trainer(config, np.array([30, 20, 10]), Devices.of(jax.devices("cpu")[:count], parallel))


@functools.cache
def start_of(name):
    return jax.device_get(trainer_for(name).initial_state())


def take_steps(name, images, labels, stop=99, **options):
    trainer = trainer_for(name, **options)
    state = jax.device_put(jax.tree.map(np.copy, start_of(name)), trainer.devices.replicated)
    return jax.device_get(trainer.steps(state, np.int32(stop), images, labels))


@pytest.mark.parametrize("parallel", ["jit", "pmap"])
@pytest.mark.parametrize("name", CONFIGS)
def test_two_devices_equal_one(name, parallel):
    one, loss_on_one = take_steps(name, IMAGES[:1], LABELS[:1])
    two, loss_on_two = take_steps(name, IMAGES[:1], LABELS[:1], count=2, parallel=parallel)
    np.testing.assert_allclose(loss_on_two.mean(), loss_on_one.mean(), rtol=1e-5)
    np.testing.assert_allclose(loss_on_two, loss_on_one, rtol=1e-4)  # each example's, in order
    chex.assert_trees_all_close(two.batch_stats, one.batch_stats, atol=1e-5)
    # After one step, the first moment is a tenth of the gradient.
    gradients = [
        jax.tree.leaves([mu for _, mu in optax.tree.get_all_with_path(state.optimiser, "mu")])
        for state in (two, one)
    ]
    assert optax.tree.norm(optax.tree.sub(*gradients)) < 1e-3 * optax.tree.norm(gradients[1])


def test_several_steps_in_one_call_equal_single_steps_and_padding_is_ignored():
    trainer = trainer_for("dacnn")
    state, first = take_steps("dacnn", IMAGES[:1], LABELS[:1])
    state, second = trainer.steps(state, np.int32(2), IMAGES[1:], LABELS[1:])
    together, losses = take_steps("dacnn", IMAGES[[0, 1, 0]], LABELS[[0, 1, 0]], stop=2)
    assert together.step == 2
    np.testing.assert_allclose(losses[:2], [first[0], second[0]], rtol=1e-5)
    chex.assert_trees_all_close(together, state, atol=1e-5)


@pytest.mark.parametrize("parallel", ["jit", "pmap"])
def test_the_state_is_donated(parallel):
    trainer = trainer_for("dacnn", count=2, parallel=parallel)
    state, _ = trainer.steps(trainer.initial_state(), np.int32(9), IMAGES[:1], LABELS[:1])
    trainer.steps(state, np.int32(9), IMAGES[:1], LABELS[:1])
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(state.params))


def test_bfloat16_changes_the_loss_only_by_rounding_and_keeps_float32_weights():
    _, exact = take_steps("dacnn", IMAGES[:1], LABELS[:1])
    state, rounded = take_steps("dacnn", IMAGES[:1], LABELS[:1], precision="bfloat16")
    assert 0 < abs(rounded.mean() - exact.mean()) < 0.02
    chex.assert_trees_all_equal_dtypes(state, start_of("dacnn"))


def test_a_batch_that_the_devices_cannot_share_uses_fewer_of_them():
    assert Devices.for_batch(2 * jax.device_count()).count == jax.device_count()
    assert Devices.for_batch(1).count == 1


def test_validation_reads_each_batchs_logits_before_it_queues_the_next(monkeypatch):
    """Dozens of queued calls deadlock two CPU devices, but only now and then."""
    trainer, events = trainer_for("dacnn"), []

    class Pending:
        def __array__(self, *_, **__):
            events.append("read")
            return np.zeros((8, 3), np.float32)

    monkeypatch.setattr(trainer, "_logits", lambda *_: events.append("queued") or Pending())
    logits = trainer.logits({}, lambda _, calls: [(None, None)] * calls, 20)
    assert (events, logits.shape) == (["queued", "read"] * 3, (20, 3))
