import shutil

import numpy as np
import pytest
from PIL import Image

import jaxleaf
from jaxleaf.core.files import read_json, write_json
from jaxleaf.inference.storage import load_seen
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
    with Image.open(path) as image:
        forms = [path, str(path), image, image, np.asarray(image), jaxleaf.read_photo(path)]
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
    [({"format_version": 99}, "Upgrade jaxleaf"), ({"classes": ["a"]}, "not describe the weights")],
)
def test_a_description_that_does_not_fit_is_refused(copy, change, message):
    write_json(copy / "model.json", read_json(copy / "model.json") | change)
    with pytest.raises(jaxleaf.UserError, match=message):
        jaxleaf.load(copy)
