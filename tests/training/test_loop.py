import os
import shutil
import signal

import chex
import jax
import numpy as np
import pytest

from jaxleaf.core.config import load_config
from jaxleaf.core.errors import Interrupted, UserError
from jaxleaf.data.batches import Examples
from jaxleaf.training import trainer
from jaxleaf.training.loop import fit
from jaxleaf.training.step import train_step
from tests.support import TINY


def examples(counts=(14, 14, 13), shift=0):
    """Class c is bright in channel c; with a `shift`, the labels are wrong."""
    labels = np.repeat(np.arange(3, dtype=np.int32), counts)
    images = np.random.default_rng(0).integers(99, size=(len(labels), 16, 16, 3), dtype=np.uint8)
    images += 100 * np.eye(3, dtype=np.uint8)[labels][:, None, None]
    return Examples((labels + shift) % 3, images.__getitem__)


def fit_tiny(folder, validation=None, observe=None, **fields):
    config = load_config("dacnn", {**TINY, **fields})
    return fit(config, 3, examples(), validation or examples(), folder, observe=observe)


def interrupt_at(step):
    def observe(now, _):
        if now == step:
            os.kill(os.getpid(), signal.SIGINT)
        return {}

    return observe


@pytest.mark.parametrize("parallel", ["jit", "pmap"])
def test_the_step_compiles_once_also_after_a_resume(tmp_path, monkeypatch, parallel):
    monkeypatch.setattr(trainer, "train_step", chex.assert_max_traces(train_step, n=1))
    chex.clear_trace_counter()
    with pytest.raises(Interrupted, match="step 20"):
        fit_tiny(tmp_path, observe=interrupt_at(20), parallel=parallel)
    chex.clear_trace_counter()
    trained = fit_tiny(tmp_path, parallel=parallel)
    assert [record["step"] for record in trained.history] == [20, 40, 60]
    assert trained.history[-1]["validation/accuracy"] == 1
    assert list((tmp_path / "tensorboard").glob("events.out.tfevents.*"))


def test_validation_chooses_the_weights_and_a_resume_remembers_the_choice(tmp_path):
    weights, wrong = {}, examples(shift=1)  # on which training only does harm

    def remember(step, variables):
        weights[step] = jax.tree.map(np.copy, variables)
        return {}

    whole = fit_tiny(tmp_path / "whole", wrong, remember)
    assert whole.step == 20
    chex.assert_trees_all_equal(whole.variables, weights[20])

    with pytest.raises(Interrupted):
        fit_tiny(tmp_path / "cut", wrong, interrupt_at(40))
    resumed = fit_tiny(tmp_path / "cut", wrong)
    assert resumed.history == whole.history
    chex.assert_trees_all_equal(resumed.variables, whole.variables)

    last = fit_tiny(tmp_path / "last", wrong, keep="last", **{"data.loading": "stream"})
    chex.assert_trees_all_equal(last.variables, weights[60])


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(
    tmp_path, monkeypatch
):
    def poisoned(state, *arguments, log_prior, **options):
        log_prior = log_prior + jax.numpy.where(state.step == 30, np.nan, 0)
        return train_step(state, *arguments, log_prior=log_prior, **options)

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "train_step", poisoned)
        with pytest.raises(UserError, match="not finite by step 32"):
            fit_tiny(tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["20"]
    assert fit_tiny(tmp_path).history[-1]["validation/accuracy"] == 1


@pytest.mark.parametrize(("balance", "expected"), [(True, [1 / 3] * 3), (False, [0.8, 0.1, 0.1])])
def test_balancing_keeps_the_classes_frequencies_out_of_the_model(tmp_path, balance, expected):
    labels = examples((32, 4, 4)).labels
    alike = Examples(labels, lambda indices: np.full((len(indices), 16, 16, 3), 128, np.uint8))
    fields = {"balance": balance, "focus": 5.0 if balance else 1.0, "keep": "last", "steps": 200}
    config = load_config("dacnn", {**TINY, **fields})
    variables = fit(config, 3, alike, alike, tmp_path).variables
    network = trainer.build_network("dacnn", config.dacnn.to_dict(), 3)
    logits = jax.jit(network.apply)(variables, np.zeros((1, 16, 16, 3), np.float32)).logits
    np.testing.assert_allclose(jax.nn.softmax(logits)[0], expected, atol=0.05)


def test_a_run_under_a_name_with_brackets_resumes(tmp_path):
    with pytest.raises(Interrupted):
        fit_tiny(tmp_path / "trial [2]", observe=interrupt_at(20))
    with pytest.raises(Interrupted):
        fit_tiny((tmp_path / "trial [2]").rename(tmp_path / "plain"), observe=interrupt_at(40))
    assert len(fit_tiny((tmp_path / "plain").rename(tmp_path / "trial [2]")).history) == 3


def test_a_damaged_checkpoint_is_named_and_the_one_before_it_goes_on(tmp_path):
    with pytest.raises(Interrupted):
        fit_tiny(tmp_path, observe=interrupt_at(40))
    for file in (newest := tmp_path / "checkpoints" / "40").rglob("d/*"):
        file.write_bytes(b"junk")
    with pytest.raises(UserError, match=r"step 40 cannot be read.*40 to go on from step 20"):
        fit_tiny(tmp_path)
    shutil.rmtree(newest)
    assert [record["step"] for record in fit_tiny(tmp_path).history] == [20, 40, 60]


def test_a_focused_run_resumes_exactly_from_the_middle_of_a_round(tmp_path):
    fields = {"steps": 150, "evaluate_every": 110, "keep": "last", "focus": 7.0}
    whole = fit_tiny(tmp_path / "whole", **fields)
    with pytest.raises(Interrupted, match="step 110"):
        fit_tiny(tmp_path / "cut", observe=interrupt_at(110), **fields)
    resumed = fit_tiny(tmp_path / "cut", **fields, **{"data.loading": "stream"})
    chex.assert_trees_all_equal(resumed.variables, whole.variables)
