import json
import shutil

import chex
import numpy as np
import pytest

import jaxleaf
from jaxleaf.core.errors import UserError
from jaxleaf.models.pretrained import published_variables
from jaxleaf.training import frozen
from tests.models.checkpoints import write_dinov2
from tests.support import COLOURS, read_rows, write_photos

SMALL = {"image_size": 28, "batch_size": 8, "steps": 40, "evaluate_every": 20, "views": 4}
SMALL |= {"learning_rate": 0.02, "dinov2.tuned": 1, "dinov2.detectors": 8, "augment.scenes": 0}


def train(data, weights, folder, **changes):
    fields = {**SMALL, "dinov2.weights": str(weights), **changes}
    return jaxleaf.train("finetune", data, folder, **fields)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_dinov2(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="module")
def tuned(photos, weights, tmp_path_factory):
    """A finished run, whose published weights are gone."""
    folder = tmp_path_factory.mktemp("finetune")
    run = train(photos, shutil.copytree(weights, folder / "weights"), folder / "run")
    shutil.rmtree(folder / "weights")
    return run


def test_the_model_needs_neither_the_weights_nor_the_views(tuned):
    assert not (tuned.path / "views").exists()
    assert tuned.metrics["test"]["accuracy"] > 0.9
    rows = read_rows(tuned.path / "predictions.csv")
    answers = tuned.model.predict([row["path"] for row in rows])
    assert [answer.label for answer in answers] == [row["label"] for row in rows]
    assert np.mean([answer.status == "unknown" for answer in answers]) < 0.3
    description = json.loads((tuned.path / "model" / "model.json").read_text())
    assert description["network"]["options"]["width"] == 8
    assert description["augmentation"]["colour"] > 0


def test_only_the_last_block_moves_and_slowly(tuned, weights):
    model = tuned.model
    before = published_variables(model.network.clone(weights=str(weights)), 28)["params"]
    after = model.variables["params"]
    for layer in ("embeddings", "block0"):
        chex.assert_trees_all_equal(before[layer], after[layer])
    moved = np.abs(after["block1"]["fc1"]["kernel"] - before["block1"]["fc1"]["kernel"]).max()
    assert 0 < moved < 40 * 0.02 / 32


def test_a_run_killed_among_its_views_ends_with_the_same_weights(
    tuned, photos, weights, tmp_path, monkeypatch
):
    weights, written, write = shutil.copytree(weights, tmp_path / "w"), [], frozen.StoredMaps.write

    def write_or_die(self, rows, maps):
        written.append(rows.start)
        if len(written) == 2:
            raise KeyboardInterrupt
        write(self, rows, maps)

    monkeypatch.setattr(frozen.StoredMaps, "write", write_or_die)
    with pytest.raises(KeyboardInterrupt):
        train(photos, weights, tmp_path / "run")
    with pytest.raises(UserError, match="began with other weights"):
        train(photos, write_dinov2(weights, seed=1), tmp_path / "run")
    resumed = train(photos, write_dinov2(weights), tmp_path / "run")
    assert written == [0, 128, 128]
    chex.assert_trees_all_equal(resumed.model.variables, tuned.model.variables)


def test_a_tuned_model_is_adapted_without_its_published_weights(tuned, tmp_path):
    colours = {"1": COLOURS["1"], "2": COLOURS["2"], "new": (200, 200, 60)}
    photos = write_photos(tmp_path / "photos", colours, seed=1)
    child = jaxleaf.train("finetune", photos, tmp_path / "run", **SMALL, init_from=tuned.path)
    assert child.metrics["test"]["accuracy"] > 0.9
    blocks = [run.model.variables["params"]["block0"] for run in (tuned, child)]
    chex.assert_trees_all_equal(*blocks)


def test_scale_refuses_a_pretrained_network_that_comes_through_init_from(tuned, tmp_path):
    with pytest.raises(UserError, match="frozen layers"):
        jaxleaf.scale("leafnet", tmp_path, init_from=str(tuned.path))


def test_a_model_trained_from_scratch_is_adapted_without_views(run, tmp_path):
    photos = write_photos(tmp_path / "photos", seed=1)
    fields = {"steps": 20, "batch_size": 8, "init_from": run.path}
    child = jaxleaf.train("finetune", photos, tmp_path / "run", **fields)
    assert child.model.network_name == "dacnn"
    assert child.metrics["test"]["accuracy"] > 0.9
    assert child.model.augmentation["colour"] == 0 < child.model.augmentation["noise"]
