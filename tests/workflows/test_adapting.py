"""`init_from`, and several sources."""

import shutil

import numpy as np
import pytest

import jaxleaf
from jaxleaf.cli.main import run as run_command
from jaxleaf.workflows.building import showings
from jaxleaf.workflows.recipes import checked_config
from jaxleaf.workflows.sources import open_sources
from tests.support import COLOURS, TINY, read_rows, tiny_flags, write_photos

STILL = {"steps": 1, "batch_size": 8, "learning_rate": 1e-9}


def names_on(run, *sides):
    rows = read_rows(run.path / "split.csv")
    return {row["path"].rpartition("/")[2] for row in rows if row["split"] in sides}


def test_an_adapted_model_keeps_the_network_and_the_classes_that_it_knew(run, photos, tmp_path):
    colours = {"0 new": (200, 200, 40), "10": COLOURS["10"], "2": COLOURS["2"]}
    new = write_photos(tmp_path / "new", colours, seed=5)
    child = jaxleaf.train("hores", new, tmp_path / "child", init_from=run, **STILL)
    model = child.model
    assert (model.network_name, model.image_size) == ("dacnn", TINY["image_size"])
    assert model.classes == ("0 new", "2", "10")
    assert [child.metrics["test"]["per_class"][name]["recall"] for name in ("2", "10")] == [1, 1]

    left_out = jaxleaf.evaluate(child, photos, tmp_path / "scores").metrics["left_out"]
    trained_on = [r["label"] for r in read_rows(run.path / "split.csv") if r["split"] == "train"]
    assert left_out["trained_on"] == len(trained_on) - trained_on.count("1")

    moved = shutil.copytree(run.path / "model", tmp_path / "moved")
    assert jaxleaf.train("hores", new, child, init_from=moved, **STILL).metrics == child.metrics
    with pytest.raises(jaxleaf.UserError, match="the weights of init_from"):
        jaxleaf.train("hores", new, child, init_from=child.path / "model", **STILL)


def test_an_adapted_model_is_never_scored_on_what_its_parent_saw(run, photos, tmp_path):
    mixed = write_photos(tmp_path / "new", seed=6)
    shutil.copytree(photos, mixed, dirs_exist_ok=True)
    child = jaxleaf.train("dacnn", mixed, tmp_path / "run", init_from=run, split_seed=3, **STILL)
    assert not names_on(child, "test") & names_on(run, "train", "validation")
    assert not names_on(child, "validation") & names_on(run, "train")
    assert any("the earlier model knew" in note for note in child.metrics["notes"])
    again = jaxleaf.evaluate(child, out=tmp_path / "again").metrics
    assert (again["test"], again["notes"]) == (child.metrics["test"], child.metrics["notes"])


def test_weights_that_do_not_fit_and_a_missing_parent_are_refused_at_once(run, tmp_path):
    photos = tmp_path / "never opened"
    with pytest.raises(jaxleaf.UserError, match="do not fit"):
        jaxleaf.train("dacnn", photos, tmp_path / "a", init_from=run, **{"dacnn.depth": 2})
    with pytest.raises(jaxleaf.UserError, match="no model at"):
        jaxleaf.train("dacnn", photos, tmp_path / "a", init_from=tmp_path / "nothing")


def test_repeated_data_joins_classes_by_name(tmp_path):
    lab = write_photos(tmp_path / "lab", {"Rust": COLOURS["1"], "healthy": COLOURS["2"]})
    field = write_photos(tmp_path / "field", {"rust": COLOURS["1"], "mould": COLOURS["10"]}, 9, 1)
    flags = [*tiny_flags(), f"--data={lab}", f"--data={field}", f"--workdir={tmp_path / 'run'}"]
    assert run_command(flags) == 0
    rows = read_rows(tmp_path / "run" / "split.csv")
    assert len(rows) == 58 and {row["label"] for row in rows} == {"Rust", "healthy", "mould"}
    answers = read_rows(tmp_path / "run" / "predictions.csv")
    assert all(row["label"] == row["truth"] for row in answers)
    assert (
        jaxleaf.evaluate(tmp_path / "run", out=tmp_path / "again").metrics["test"]["accuracy"] == 1
    )
    with pytest.raises(jaxleaf.UserError, match="in two of the sources"):
        jaxleaf.train("dacnn", [lab, lab], tmp_path / "twice", **TINY)


def test_a_few_added_photos_are_shown_more_often():
    assert set(showings(np.zeros(9, int))) == {1}
    assert showings(np.repeat([0, 1], [4000, 40]))[[0, -1]].tolist() == [1, 10]


def test_photos_that_cannot_validate_do_not_widen_what_the_model_knows(run, tmp_path):
    field = write_photos(tmp_path / "field", {"1": (220, 220, 30), "2": (20, 220, 220)}, 6, 1)
    both = jaxleaf.train("dacnn", [run.path / "split.csv", field], tmp_path / "run", **TINY)
    assert any(f"No photo of {field} validated" in note for note in both.metrics["notes"])
    strangers = write_photos(tmp_path / "other", {"x": (230, 30, 230), "y": (220, 220, 30)}, 5, 2)
    assert {answer.status for answer in both.model.predict(strangers)} == {"unknown"}


def test_a_large_source_beside_a_split_one_is_split_too(run, tmp_path):
    field = write_photos(tmp_path / "field", each=35, seed=1)
    config = checked_config("dacnn", [run.path / "split.csv", field], TINY)
    assert {photo.split for photo in open_sources(config).photos[60:]} == {""}
    config.data.validation_fraction = 0.4
    sides = {photo.split for photo in open_sources(config).photos[60:]}
    assert sides == {"train", "validation", "test"}
