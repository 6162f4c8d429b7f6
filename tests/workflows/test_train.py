import shutil
import statistics
import sys

import jax
import numpy as np
import pytest

import jaxleaf
from jaxleaf.core.config import load_config
from jaxleaf.core.files import read_json
from tests.support import TINY, read_rows, write_photos


def test_the_run_folder_holds_the_split_and_a_score_of_every_test_photo(run):
    split = read_rows(run.path / "split.csv")
    assert list(split[0]) == ["path", "label", "group", "split"]
    assert len(split) == 60
    answers = read_rows(run.path / "predictions.csv")
    assert list(answers[0]) == ["path", "label", "confidence", "status", "truth"]
    tested = [(row["path"], row["label"]) for row in split if row["split"] == "test"]
    assert [(row["path"], row["truth"]) for row in answers] == tested

    test = read_json(run.path / "metrics.json")["test"]
    assert (test["count"], test["accuracy"], test["macro_f1"]) == (len(tested), 1, 1)
    description = read_json(run.path / "config.json")
    assert description["config"]["steps"] == TINY["steps"]
    assert description["data"]["classes"] == ["1", "2", "10"]
    assert "tensorflow" not in sys.modules


def test_a_runs_split_is_a_source_that_gives_the_same_split(run, tmp_path):
    again = jaxleaf.train("dacnn", run.path / "split.csv", tmp_path, **TINY, split_seed=5)
    sides = [{r["path"]: r["split"] for r in read_rows(x.path / "split.csv")} for x in (run, again)]
    assert sides[0] == sides[1]


def test_a_folder_that_holds_something_else_is_refused_and_left_alone(run, photos, tmp_path):
    with pytest.raises(jaxleaf.UserError, match="seed is 0 there and 1 here"):
        jaxleaf.train("dacnn", photos, run, **TINY, seed=1)
    with pytest.raises(jaxleaf.UserError, match="fingerprint"):
        jaxleaf.train("dacnn", write_photos(tmp_path / "other", seed=1), run, **TINY)
    before = sorted(photos.iterdir())
    with pytest.raises(jaxleaf.UserError, match="something other than a run"):
        jaxleaf.train("dacnn", photos, photos, **TINY)
    assert sorted(photos.iterdir()) == before


def test_unreadable_photos_are_listed_and_names_stay_text(tmp_path):
    photos = write_photos(tmp_path / "photos", {"=1+1": (200, 50, 50), "叶": (50, 200, 50)})
    (photos / "叶" / "cut.jpg").write_bytes(b"")
    run = jaxleaf.train("dacnn", photos, tmp_path / "run", **TINY)
    assert "cut.jpg" in str(run)
    assert [row["path"] for row in read_rows(run.path / "left_out.csv")] == [
        str(photos / "叶" / "cut.jpg")
    ]
    assert {row["truth"] for row in read_rows(run.path / "predictions.csv")} == {"'=1+1", "叶"}
    assert jaxleaf.evaluate(run, out=tmp_path / "out").metrics["test"] == run.metrics["test"]


def test_folds_are_ordinary_runs_that_test_each_photo_once(photos, tmp_path):
    run = jaxleaf.train("dacnn", photos, tmp_path, **TINY, folds=3)
    folds = [tmp_path / f"fold-{k}" for k in (1, 2, 3)]
    tested = [row["path"] for fold in folds for row in read_rows(fold / "predictions.csv")]
    assert sorted(tested) == sorted(map(str, photos.glob("*/*")))
    again = [jaxleaf.evaluate(fold, out=tmp_path / f"of-{fold.name}") for fold in folds]
    accuracies = [result.metrics["test"]["accuracy"] for result in again]
    assert np.sum(run.metrics["test"]["confusion"]) == 60
    assert all((folder / "report.html").is_file() for folder in (tmp_path, *folds))
    assert jaxleaf.compare(run, again[0]).pairs[0].unshared == (60 - len(again[0].predictions), 0)
    assert run.metrics["test"]["accuracy"] == statistics.mean(accuracies)
    assert run.metrics["standard_deviation"]["accuracy"] == statistics.stdev(accuracies)
    assert jaxleaf.train("dacnn", photos, tmp_path, **TINY, folds=3).metrics == run.metrics
    with pytest.raises(jaxleaf.UserError, match="a run for each fold"):
        jaxleaf.load(run)


def test_a_chosen_head_is_saved_and_gives_the_answers(run, photos, tmp_path):
    forest = jaxleaf.train("dacnn", photos, tmp_path / "run", **TINY, head="forest")
    model = jaxleaf.load(shutil.copytree(forest.path / "model", tmp_path / "copy"))
    answers, softmax = model.predict(photos / "2"), run.model.predict(photos / "2")
    assert model.head.name == "forest"
    assert {answer.label for answer in answers} == {"2"}
    assert [a.confidence for a in answers] != [a.confidence for a in softmax]


def test_an_option_that_the_stored_run_lacks_is_a_change(run, photos):
    config = load_config("dacnn", TINY).unlock()
    del config.dacnn.lrn
    with pytest.raises(jaxleaf.UserError, match="lrn is 'paper' there and None here"):
        jaxleaf.train(config, photos, run)


def test_a_lack_of_memory_is_named_with_its_cures(photos, tmp_path, monkeypatch):
    def fit(*_, **__):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: cannot allocate 9 GB")

    monkeypatch.setattr("jaxleaf.workflows.building.fit", fit)
    with pytest.raises(jaxleaf.UserError, match=r"out of memory.*batch_size"):
        jaxleaf.train("dacnn", photos, tmp_path, **TINY)


@pytest.mark.parametrize("lost", [["model"], ["model.json", "split.csv"]], ids=str)
def test_a_model_that_was_moved_away_is_made_again(lost, run, photos, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns(*lost))
    jaxleaf.train("dacnn", photos, copy, **TINY, seed=np.int64(0))
    jaxleaf.load(copy)
    weights = [(path / "model/weights.safetensors").read_bytes() for path in (copy, run.path)]
    assert weights[0] == weights[1]


def test_each_of_several_sources_gets_its_accuracy(photos, tmp_path):
    field = write_photos(tmp_path / "field", each=10, seed=1)
    run = jaxleaf.train("dacnn", [photos, field], tmp_path / "run", **TINY)
    answers = read_rows(run.path / "predictions.csv")
    for source in map(str, (photos, field)):
        right = [row["label"] == row["truth"] for row in answers if row["path"].startswith(source)]
        scores = run.metrics["sources"][source]
        assert (scores["count"], scores["accuracy"]) == (len(right), np.mean(right))
        assert source in str(run)
    assert jaxleaf.evaluate(run, out=tmp_path / "out").metrics["sources"] == run.metrics["sources"]
