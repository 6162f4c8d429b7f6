"""What only a GPU can show. Without one, these are skipped."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxleaf
from jaxleaf.core.config import load_config
from jaxleaf.training.devices import Devices
from jaxleaf.training.feeds import choose_feed, resident_feed
from jaxleaf.training.trainer import Trainer
from tests.support import finish, read_rows, start

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


@pytest.mark.parametrize("name", ["hores", "dacnn"])
def test_a_step_on_the_gpu_has_the_cpus_loss(name):
    config = load_config(name, {"precision": "float32"})
    images = np.random.default_rng(0).integers(256, size=(1, 32, 64, 64, 3), dtype=np.uint8)
    labels = np.arange(32, dtype=np.int32)[None] % 3
    losses = []
    for platform in ("cpu", "gpu"):
        trainer = Trainer(config, np.array([9, 9, 9]), Devices.of(jax.devices(platform)[:1]))
        losses.append(trainer.steps(trainer.initial_state(), np.int32(1), images, labels)[1].mean())
    assert float(losses[1]) == pytest.approx(float(losses[0]), rel=5e-3)


def test_the_defaults_keep_the_data_on_the_gpu_and_take_several_steps_in_a_call():
    devices = Devices.for_batch(32)
    trainer = Trainer(load_config("hores"), np.array([999, 999]), devices)
    assert choose_feed("auto", 10_000 * 64**2 * 3, devices) is resident_feed
    assert trainer.schedule.steps_per_dispatch > 1
    recent = float(devices.first.compute_capability) >= 8
    assert trainer.dtype == (jnp.bfloat16 if recent else jnp.float32)


@pytest.mark.parametrize("parallel", ["jit", "pmap"])
def test_a_model_trained_on_the_gpu_answers_alike_on_a_cpu(photos, tmp_path, parallel):
    run = jaxleaf.train("hores", photos, tmp_path / "run", steps=200, parallel=parallel)
    assert run.metrics["test"]["accuracy"] == 1
    finish(start("predict", f"--model={run.path}", photos, f"--out={tmp_path / 'cpu.csv'}"))
    on_cpu = [float(row["confidence"]) for row in read_rows(tmp_path / "cpu.csv")]
    np.testing.assert_allclose([a.confidence for a in run.model.predict(photos)], on_cpu, atol=1e-3)
