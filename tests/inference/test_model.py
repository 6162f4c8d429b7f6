import dataclasses
import json
import shutil
import tempfile

import jax
import numpy as np
import pytest
from PIL import Image

import jaxleaf
from jaxleaf.core.files import read_json, write_json
from jaxleaf.inference import model as running
from jaxleaf.inference.heads import HEADS, fit_head
from jaxleaf.inference.storage import load_seen, save_model
from jaxleaf.models.dacnn import DACNN
from jaxleaf.models.registry import NETWORKS
from tests.support import read_rows


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.path / "model", tmp_path / "elsewhere")


def test_the_model_folder_alone_gives_the_runs_answers(run, copy):
    rows = read_rows(run.path / "predictions.csv")
    model = jaxleaf.load(copy)
    assert model.classes == ("1", "2", "10")
    answers = model.predict(row["path"] for row in rows)
    assert [answer.row() for answer in answers] == [tuple(row.values())[:4] for row in rows]
    assert {file.suffix for file in copy.iterdir()} == {".json", ".safetensors"}


def test_a_path_an_image_and_an_array_get_one_answer_alone_or_together(run, photos):
    path, model = next(photos.glob("2/*")), run.model
    with Image.open(path) as image, tempfile.NamedTemporaryFile() as file:
        file.write(content := path.read_bytes())
        forms = [path, str(path), image, image, np.asarray(image), jaxleaf.read_photo(path)]
        forms += [content, file]
        answers = model.predict(forms) + [model.predict(form)[0] for form in forms]
    assert {answer.label for answer in answers} == {"2"}
    np.testing.assert_allclose([a.confidence for a in answers], answers[0].confidence, atol=1e-6)
    assert model.predict([]) == []


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_a_cut_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:100])
    with pytest.raises(jaxleaf.UserError, match=f"{name} is missing or damaged"):
        jaxleaf.load(copy)


@pytest.mark.parametrize(
    ("name", "read"), [("weights", jaxleaf.load), ("novelty", jaxleaf.load), ("photos", load_seen)]
)
def test_a_flipped_bit_is_noticed(copy, name, read):
    file = copy / f"{name}.safetensors"
    content = bytearray(file.read_bytes())
    content[-5] ^= 1
    file.write_bytes(content)
    with pytest.raises(jaxleaf.UserError, match=f"{file.name} is missing or damaged .*checksum"):
        read(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade jaxleaf"),
        ({"classes": ["2", "1", "10"]}, "changed after training"),
        ({"unknown_above": 0}, "changed after training"),
        ({"calibration": {"temperature": 9.0, "unsure_below": "0.9"}}, "changed after training"),
        ({"sha256": None}, "model.json is missing or damaged"),
    ],
)
def test_a_description_that_was_edited_is_refused(copy, change, message):
    write_json(copy / "model.json", read_json(copy / "model.json") | change)
    with pytest.raises(jaxleaf.UserError, match=message):
        jaxleaf.load(copy)


def test_a_description_may_be_laid_out_anew(copy):
    file = copy / "model.json"
    file.write_text(json.dumps(read_json(file), indent=4, sort_keys=True), newline="\r\n")
    jaxleaf.load(copy).check_code()


@pytest.mark.parametrize("name", HEADS)
def test_a_head_is_saved_whole_and_checked(run, name, tmp_path):
    embeddings = np.random.default_rng(0).normal(size=(12, 8))
    head = fit_head(name, embeddings, np.arange(12) % 3, seed=0)
    save_model(tmp_path, dataclasses.replace(run.model, head=head), load_seen(run))
    found = jaxleaf.load(tmp_path).head.probabilities(embeddings)
    np.testing.assert_array_equal(found, head.probabilities(embeddings))
    file = tmp_path / "head.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"\x07")
    with pytest.raises(jaxleaf.UserError, match=r"head\.safetensors is missing or damaged"):
        jaxleaf.load(tmp_path)


def test_a_network_whose_code_was_edited_is_refused(run, photos, monkeypatch):
    class Edited(DACNN):
        def trunk(self, images, train):
            return jax.nn.tanh(super().trunk(images, train))

    monkeypatch.setitem(NETWORKS, "dacnn", Edited)
    model = run.model
    for use in (model.check_code, lambda: model.predict(photos), model.check_code):
        with pytest.raises(jaxleaf.UserError, match="'dacnn' has changed since this model"):
            use()


def test_a_model_of_someone_elses_network_says_what_it_needs(run, monkeypatch):
    monkeypatch.delitem(NETWORKS, "dacnn")
    with pytest.raises(jaxleaf.UserError, match=r"needs the network 'dacnn'.*ONNX"):
        jaxleaf.load(run)


def test_the_code_is_checked_once_in_a_batch_of_the_usual_shape(run, photos, monkeypatch):
    batches, read, model = [], running.read, run.model
    monkeypatch.setattr(running, "read", lambda *x: batches.append(x[2]) or read(*x))
    assert model.predict(photos / "1") == model.predict(photos / "1")
    assert [(len(batch), batch.any(axis=(1, 2, 3)).sum()) for batch in batches] == [
        (32, 21),
        (32, 20),
    ]


def test_what_holds_no_photo_is_refused(run, photos, tmp_path):
    with Image.open(next(photos.glob("2/*"))) as image:
        pass
    for given, message in [(image, "closed before"), (tmp_path, "no photos in"), (None, "a path")]:
        with pytest.raises(jaxleaf.UserError, match=message):
            run.model.predict(given)
