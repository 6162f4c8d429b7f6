import chex
import jax
import numpy as np
import pytest

from jaxleaf.core.config import load_config
from jaxleaf.data.batches import Examples, shuffled_batch
from jaxleaf.training.devices import Devices
from jaxleaf.training.feeds import choose_feed, host_feed, resident_feed, streamed_feed
from jaxleaf.training.schedule import Schedule, plan_schedule


@pytest.mark.parametrize("count", [1, 2])
def test_streamed_batches_equal_resident_ones(count, monkeypatch):
    monkeypatch.setattr("jaxleaf.training.feeds._PIECE_BYTES", 200)  # three pieces
    images = np.random.default_rng(0).integers(256, size=(11, 4, 4, 3), dtype=np.uint8)
    examples = Examples(np.arange(11, dtype=np.int32), images.__getitem__)
    devices = Devices.of(jax.devices("cpu")[:count])

    def plan(call):
        return np.stack([shuffled_batch(0, 3 * call + step, 4, 11) for step in range(3)])

    expected = [(images[plan(call)], plan(call).astype(np.int32)) for call in range(9)]
    for make_feed in (resident_feed, host_feed, streamed_feed):
        batches = list(make_feed(examples, devices)(plan, 9))
        assert batches[0][0].sharding.is_equivalent_to(devices.by_batch, 5)
        chex.assert_trees_all_equal(jax.device_get(batches), expected)


def test_photos_that_do_not_fit_are_streamed():
    devices = Devices.of(jax.devices("cpu"))
    assert choose_feed("auto", 10**8, devices) is host_feed
    assert choose_feed("auto", 5 * 10**9, devices) is streamed_feed
    assert choose_feed("stream", 10, devices) is streamed_feed


@pytest.mark.parametrize(("photos", "batch_size"), [(10, 4), (3, 8), (8, 8)])
def test_each_epoch_shows_every_photo_once_in_a_new_order(photos, batch_size):
    stream = np.concatenate([shuffled_batch(1, s, batch_size, photos) for s in range(photos)])
    epochs = stream.reshape(batch_size, photos)
    assert (np.sort(epochs) == np.arange(photos)).all()
    assert len(np.unique(epochs, axis=0)) > 1


def test_dispatches_cover_each_step_once_and_stop_at_validations_and_rounds():
    calls = Schedule(steps=23, evaluate_every=10, steps_per_dispatch=4, round_steps=13).dispatches(
        start=3
    )
    assert [step for call in calls for step in call] == list(range(3, 23))
    assert {10, 13, 20, 23} <= {call.stop for call in calls}
    assert max(map(len, calls)) == 4


def test_the_length_of_a_run_follows_steps_then_epochs_then_the_number_of_photos():
    def steps(photos, **fields):
        config = load_config("hores", {"batch_size": 10, "auto_epochs": 5, **fields})
        return plan_schedule(config, photos, on_cpu=True).steps

    assert steps(95, epochs=3, steps=7) == 7
    assert steps(95, epochs=3) == 30
    assert steps(10_000) == 5 * 1000
    assert steps(1250) == 10 * 125
    assert steps(1250, auto_steps=2000) == 2000
    assert steps(40, auto_steps=2000) == 400 * 4
    assert steps(95, epochs=3, auto_steps=2000) == 30


def test_only_accelerators_take_several_steps_in_a_call():
    config = load_config("hores:paper")
    assert plan_schedule(config, 7336, on_cpu=True).steps_per_dispatch == 1
    assert plan_schedule(config, 7336, on_cpu=False).steps_per_dispatch == 21
