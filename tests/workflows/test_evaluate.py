import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import jaxleaf
from jaxleaf.core.cache import cache_folder
from jaxleaf.core.files import read_json, write_csv
from jaxleaf.data.noise import LEVELS, NOISES
from jaxleaf.inference.classifier import Scores
from jaxleaf.inference.model import Model
from jaxleaf.workflows.marks import read_marks
from jaxleaf.workflows.robustness import measure_robustness
from tests.support import COLOURS, TINY, read_rows, write_photos


@pytest.fixture(autouse=True)
def working_folder(tmp_path_factory, monkeypatch):
    """Without `out`, results go under runs/."""
    monkeypatch.chdir(tmp_path_factory.mktemp("work"))


def test_by_default_it_repeats_the_runs_own_score(run, tmp_path):
    jaxleaf.evaluate(run, out=tmp_path)
    assert read_json(tmp_path / "metrics.json")["test"] == run.metrics["test"]
    assert read_rows(tmp_path / "predictions.csv") == read_rows(run.path / "predictions.csv")


def test_the_runs_own_photos_are_read_again_only_if_its_source_is_gone(photos, tmp_path):
    table = tmp_path / "labels.csv"
    write_csv(table, ("path", "label"), ((p, p.parent.name) for p in sorted(photos.glob("*/*"))))
    run = jaxleaf.train("dacnn", table, tmp_path / "run", **TINY)
    prepared = set(cache_folder("datasets").glob("*/*"))
    assert jaxleaf.evaluate(run).metrics["test"] == run.metrics["test"]
    assert set(cache_folder("datasets").glob("*/*")) == prepared

    first, *_ = read_rows(run.path / "predictions.csv")
    lines = table.read_text("utf-8").splitlines(keepends=True)
    table.write_text("".join(line for line in lines if first["path"] not in line), "utf-8")
    assert jaxleaf.evaluate(run).metrics["test"] == run.metrics["test"]
    table.unlink()
    assert jaxleaf.evaluate(run).metrics["test"] == run.metrics["test"]


def test_another_model_in_a_runs_folder_is_not_scored_on_what_it_saw(run, photos, tmp_path):
    other = jaxleaf.train("dacnn", photos, tmp_path / "other", **TINY, split_seed=1)
    tested = [{row["path"] for row in read_rows(x.path / "predictions.csv")} for x in (run, other)]
    unseen = tested[0] & tested[1]
    assert unseen < tested[0]
    for name in ("copied", "model"):
        place = shutil.copytree(run.path / "model", other.path / name, dirs_exist_ok=True)
        assert {answer.path for answer in jaxleaf.evaluate(place).predictions} == unseen


def test_a_missing_class_shifts_nothing_and_an_unknown_one_is_reported(run, tmp_path):
    photos = write_photos(tmp_path, {"0": (9, 9, 9), "10": COLOURS["10"]}, each=5, seed=1)
    result = jaxleaf.evaluate(run, photos)
    assert (result.metrics["test"]["accuracy"], result.metrics["test"]["count"]) == (1, 5)
    assert result.metrics["unknown_classes"] == {"0": 5}
    assert "Unknown to the model: 0." in str(result)


def test_only_a_sources_test_side_is_scored(run, tmp_path):
    write_photos(tmp_path / "train", each=3, seed=1)
    write_photos(tmp_path / "test", each=2, seed=2)
    assert jaxleaf.evaluate(run, tmp_path).metrics["test"]["count"] == 6


def test_photos_that_made_the_model_are_left_out_and_so_are_their_copies(run, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "all")
    trained = next(row for row in read_rows(run.path / "split.csv") if row["split"] == "train")
    with Image.open(trained["path"]) as image:
        ImageOps.mirror(image).save(tmp_path / "all" / trained["label"] / "copy.jpg", quality=90)
    metrics = jaxleaf.evaluate(run, tmp_path / "all").metrics
    assert metrics["test"] == run.metrics["test"]
    assert metrics["left_out"]["trained_on"] == run.metrics["photos"]["train"] + 1
    assert metrics["left_out"]["validated_on"] == run.metrics["photos"]["validation"]


def test_nothing_left_to_score_is_an_error(run, tmp_path):
    with pytest.raises(jaxleaf.UserError, match="No photo is left to score"):
        jaxleaf.evaluate(run, write_photos(tmp_path, {"bean": (9, 99, 9)}, each=2))


def test_what_train_wrote_is_never_overwritten(run, photos):
    with pytest.raises(jaxleaf.UserError, match="belongs to a trained run"):
        jaxleaf.evaluate(run, out=run)
    for name in ("predictions.csv", "model/model.json"):
        with pytest.raises(jaxleaf.UserError, match="belongs to a trained run"):
            jaxleaf.predict(run, photos, out=run.path / name)


def test_one_picture_under_two_labels_is_left_out(run, tmp_path):
    photos = write_photos(tmp_path, each=3, seed=1)
    shutil.copy(next(photos.glob("1/*")), photos / "2")
    metrics = jaxleaf.evaluate(run, photos).metrics
    assert (metrics["test"]["count"], metrics["left_out"]["label_conflict"]) == (8, 2)


def test_a_run_from_a_zip_outlives_the_cache_and_names_a_lost_source(photos, tmp_path):
    archive = shutil.make_archive(tmp_path / "leaves", "zip", photos)
    run = jaxleaf.train("dacnn", archive, tmp_path / "run", **TINY)
    shutil.rmtree(cache_folder("unpacked"))
    assert jaxleaf.evaluate(run).metrics["test"] == run.metrics["test"]
    shutil.rmtree(cache_folder("unpacked"))
    (tmp_path / "leaves.zip").unlink()
    with pytest.raises(jaxleaf.UserError, match=r"no longer at .*leaves\.zip"):
        jaxleaf.evaluate(run)


def test_another_programs_config_json_makes_no_run(run, photos, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    jaxleaf.predict(run, photos, out=tmp_path / "predictions.csv")
    assert len(read_rows(tmp_path / "predictions.csv")) == 60
    with pytest.raises(jaxleaf.UserError, match="not a folder that can be written to"):
        jaxleaf.evaluate(run, out=tmp_path / "config.json")


def test_without_out_each_evaluation_has_a_folder_of_its_own(run, tmp_path):
    own, again = jaxleaf.evaluate(run), jaxleaf.evaluate(run.path / "model")
    other = jaxleaf.evaluate(run, write_photos(tmp_path, each=2, seed=1))
    assert own.path == again.path != other.path
    assert sorted(Path("runs").glob("*/report.html")) == sorted(
        result.path / "report.html" for result in (own, other)
    )
    assert str(own.path) in str(own)


def test_given_groups_widen_the_interval_and_bar_a_training_leaf(run, tmp_path):
    files = sorted(write_photos(tmp_path / "new", each=6, seed=1).glob("*/*"))
    rows = [(file, file.parent.name, f"leaf {i // 3}") for i, file in enumerate(files)]
    trained = next(row for row in read_rows(run.path / "split.csv") if row["split"] == "train")
    rows.append((trained["path"], trained["label"], "leaf 0"))
    write_csv(tmp_path / "table.csv", ("path", "label", "group"), rows)
    metrics = jaxleaf.evaluate(run, tmp_path / "table.csv").metrics
    assert (metrics["left_out"]["trained_on"], metrics["left_out"]["same_group"]) == (1, 3)
    assert (metrics["test"]["count"], metrics["test"]["groups"]) == (15, 5)
    assert metrics["test"]["intervals"]["accuracy"] == pytest.approx([0.025 ** (1 / 5), 1], 0.05)


def test_robustness_gives_marked_curves_with_units(run):
    result = jaxleaf.evaluate(run, robustness=True)
    robustness = read_json(result.path / "metrics.json")["robustness"]
    assert (robustness["side"], robustness["clean"]["accuracy"]) == (256, 1)
    curves = robustness["curves"]
    assert list(curves) == [*NOISES, "blur", "jpeg", "brightness", "colour_cast"]
    assert tuple(point["level"] for point in curves["hybrid"]["points"]) == LEVELS
    assert "JPEG (quality, of 100), kept out of training" in str(result)
    assert curves["blur"]["unit"] in (result.path / "report.html").read_text(encoding="utf-8")


def test_each_point_scores_its_own_copies_and_shrinking_hides_noise(run):
    class SeesGrain(Model):  # names the first class, unless the input is grainy
        def scores(self, images):
            grainy = (images[..., 0].astype(int) - images[..., 1]).std(axis=(1, 2)) > 30
            return Scores(np.eye(3)[grainy.astype(int)], np.zeros(len(images)))

    model = SeesGrain("", {}, run.model.classes, 16, {})
    marks = [mark for mark in read_marks(run) if mark.truth == "1"]

    def curve(side):
        points = measure_robustness(model, marks, ["gaussian"], side)["curves"]["gaussian"][
            "points"
        ]
        return [point["accuracy"] for point in points]

    assert (curve(None), curve(16)) == ([1, 1, 1, 1], [1, 0, 0, 0])
