import json
import os
import shutil
import threading

import numpy as np
import pytest
from PIL import ExifTags, Image

import jaxleaf
from jaxleaf.cli import main
from jaxleaf.inference import classifier
from jaxleaf.workflows.predict import predict_in_batches
from tests.support import finish, read_rows, start


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(classifier, "CHUNK", 7)


def test_the_next_chunk_and_no_more_is_decoded_during_scoring(
    run, photos, small_chunks, monkeypatch
):
    decoded, preprocess, scores = threading.Semaphore(0), classifier.preprocess, run.model.scores

    def counted(*arguments):
        decoded.release()
        return preprocess(*arguments)

    def waiting(_, images):
        assert all(decoded.acquire(timeout=30) for _ in range(14))
        return scores(images)

    monkeypatch.setattr(classifier, "preprocess", counted)
    monkeypatch.setattr(type(run.model), "scores", waiting)
    batches = run.model.batches(photos)
    assert len(next(batches)) == 7
    assert not decoded.acquire(timeout=0.1)


def test_an_array_that_is_filled_anew_gives_each_frames_answer(run, photos):
    def frames():
        frame = np.zeros((40, 48, 3), np.uint8)
        for label in ("1", "2", "10"):
            frame[:] = jaxleaf.read_photo(next(photos.glob(f"{label}/*")))
            yield frame

    assert [answer.label for answer in run.model.predict(frames())] == ["1", "2", "10"]


def test_all_forms_hold_the_same_rows_in_order(run, photos, small_chunks, tmp_path, capsys):
    assert main.run(["predict", f"--model={run.path}", str(photos)]) == 0
    printed = capsys.readouterr().out
    answers = jaxleaf.predict(run.path, photos, tmp_path / "a.csv")
    assert [answer.path for answer in answers] == list(map(str, sorted(photos.glob("*/*"))))
    assert (tmp_path / "a.csv").read_text() == printed
    jaxleaf.predict(run.path, photos, tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text()) == list(map(vars, answers))


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_an_interrupted_file_loses_no_older_one(run, photos, small_chunks, tmp_path, name):
    jaxleaf.predict(run.path, photos / "1", out := tmp_path / name)
    older = out.read_text()
    batches = predict_in_batches(run.path, photos, out)
    assert len(next(batches)) == len(next(batches)) == 7
    assert out.read_text() == older
    with pytest.raises(KeyboardInterrupt):
        batches.throw(KeyboardInterrupt)
    assert [path.read_text() for path in tmp_path.iterdir()] == [older]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", "path,label\na.jpg,rust\n"),
        ("predictions.csv", "path,label,confidence,status,truth\n"),
        ("labels.json", '[\n{"path": "a.jpg", "label": "rust"}\n]'),
    ],
)
def test_only_earlier_answers_are_replaced(photos, tmp_path, name, content):
    (out := tmp_path / name).write_text(content)
    with pytest.raises(jaxleaf.UserError, match="not an earlier result"):
        jaxleaf.predict("never opened", photos, out)
    assert out.read_text() == content


def test_a_link_is_written_through(run, photos, tmp_path, capsys):
    (real := tmp_path / "real.csv").touch()
    (link := tmp_path / "link.csv").symlink_to(real)
    line = ["predict", f"--model={run.path}", str(next(photos.glob("1/*"))), f"--out={link}"]
    assert main.run(line) == 0
    assert "Wrote 1 answer to" in capsys.readouterr().out
    assert link.is_symlink() and len(read_rows(real)) == 1


def test_a_loaded_model_and_a_glob_of_odd_names_give_valid_files(run, photos, tmp_path):
    paths = [str(tmp_path / name) for name in ("a\rb.png", os.fsdecode(b"\xff.png"))]
    for path in paths:
        shutil.copy(next(photos.glob("1/*")), path)
    jaxleaf.predict(run.model, tmp_path.glob("*.png"), tmp_path / "a.json")
    assert sorted(x["path"] for x in json.loads((tmp_path / "a.json").read_text("utf-8"))) == paths
    jaxleaf.predict(run.model, paths[0], tmp_path / "a.csv")
    assert [row["path"] for row in read_rows(tmp_path / "a.csv")] == paths[:1]


def test_what_is_not_photos_is_named(run, photos, tmp_path, capsys):
    for word, message in [
        (run.path, "one model at a time"),
        (run.path / "model", "one model at a time"),
        (run.path / "split.csv", "is a table"),
        (f"--data={photos}", "Give PHOTO_OR_FOLDER... without a flag"),
    ]:
        assert main.run(["predict", "--model", str(run.path), str(word), str(photos)]) == 2
        assert message in capsys.readouterr().err
    with pytest.raises(jaxleaf.UserError, match="takes paths"):
        jaxleaf.predict(run, np.zeros((9, 9, 3), np.uint8))
    copy = shutil.copytree(run.path, tmp_path / "run")
    assert len(jaxleaf.predict(copy, shutil.copytree(photos / "1", copy / "examples"))) == 20


@pytest.mark.parametrize("times", [1, 2])
def test_an_unreadable_photo_leaves_no_unfinished_bar(run, photos, tmp_path, capsys, times):
    (tmp_path / "broken.jpg").touch()
    jaxleaf.predict(run, [tmp_path, *[photos] * times])
    bars = [line for line in capsys.readouterr().err.splitlines() if "Predicting" in line]
    assert "121/121" in bars[-1] if times == 2 else not bars


def test_a_mistake_in_the_last_argument_comes_before_any_row(run, photos, small_chunks, capsys):
    assert main.run(["predict", f"--model={run.path}", str(photos), "gone.jpg"]) == 2
    assert capsys.readouterr().out == ""


def test_a_status_is_explained_when_an_answer_has_it(run, photos, tmp_path, capsys):
    Image.new("RGB", (30, 30)).save(tmp_path / "black.png")
    known = next(answer.path for answer in run.model.predict(photos) if answer.status == "ok")
    jaxleaf.predict(run.path, known)
    assert capsys.readouterr().err == ""
    jaxleaf.predict(run.path, [known, tmp_path])
    assert capsys.readouterr().err.startswith("1 of 2 unknown: the photo is unlike the training")


def test_it_needs_no_cache_and_nothing_of_training(run, photos, tmp_path):
    (tmp_path / "file").touch()
    out = tmp_path / "a.csv"
    environment = {"JAXLEAF_CACHE": str(tmp_path / "file/cache"), "PYTHONPROFILEIMPORTTIME": "1"}
    _, err = finish(start("predict", f"--model={run.path}", photos, f"--out={out}", **environment))
    assert len(read_rows(out)) == 60
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert "jax" in imported
    heavy = {"tensorflow_datasets", "tfds_builders", "jaxleaf.training", "optax", "orbax", "grain"}
    assert not imported & {*heavy, "sklearn", "matplotlib", "onnxruntime"}


def test_heatmaps_take_no_other_files_name(run, photos, tmp_path):
    names = ["a/1.png", "a/1.bmp", "a_1.png", "b/1.png", f"{'é' * 120}/{'é' * 120}.png"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(next(photos.glob("1/*")), tmp_path / name)
    Image.new("RGB", (8, 8)).save(tmp_path / "b_1.heatmap.jpg")  # not ours
    (tmp_path / "broken.jpg").touch()
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    for _ in range(2):  # the second time, they are replaced, and not taken for photos
        assert len(jaxleaf.predict(run.path, tmp_path, heatmaps=tmp_path)) == len(names) + 1
        made = {path.name for path in tmp_path.rglob("*.*") if path not in before}
        stems = ["a_1", "a_1-2", "a_1-3", "b_1-2", "é" * 100]
        assert made == {f"{stem}.heatmap.jpg" for stem in stems}
        assert {path: path.read_bytes() for path in before} == before


def test_a_heatmap_lies_over_the_upright_photo(run, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo = Image.new("RGB", (300, 200))
    photo.paste("white", (0, 0, 150, 200))
    photo.save(tmp_path / "leaf.jpg", exif=exif)
    line = ["predict", f"--model={run.path}", str(tmp_path / "leaf.jpg")]
    assert main.run([*line, f"--heatmaps={tmp_path / 'maps'}"]) == 0
    drawn = jaxleaf.read_photo(tmp_path / "maps/leaf.heatmap.jpg")
    assert drawn.shape == (300, 200, 3)
    assert drawn[:150].mean() > drawn[150:].mean() + 100
    assert main.run([*line, f"--heatmaps={tmp_path / 'leaf.jpg'}"]) == 2
