import dataclasses
import json
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from flax import linen as nn
from PIL import ExifTags, Image

import jaxleaf
from jaxleaf.analysis.calibration import Calibration
from jaxleaf.cli import main
from jaxleaf.inference import export
from jaxleaf.inference.exported import OnnxModel, start_session
from jaxleaf.inference.graph import BATCH, Graph, Tensor
from jaxleaf.inference.heads import fit_head
from jaxleaf.inference.lowering import lower
from jaxleaf.inference.model import Model
from jaxleaf.inference.primitives import RULES
from jaxleaf.models.registry import NETWORKS, build_network
from tests.models.test_contract import SHRUNK, random_variables
from tests.support import ROOT, finish, start

# The same layers as by default, with fewer weights; and the turns of `leafnet:best`.
NARROW = SHRUNK | {"alexnet": {"dense": 16}, "zfnet": {"dense": 16}, "leafnet": {"poses": True}}


@pytest.fixture(scope="module")
def file(run, tmp_path_factory):
    return jaxleaf.export(run.path, tmp_path_factory.mktemp("export") / "tiny.onnx")


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_answers_as_in_jax(name):
    options = NARROW.get(name, {})
    network = build_network(name, options, num_classes=3)
    size = network.smallest_image * (2 if network.smallest_image < 32 else 1)
    shapes = jax.eval_shape(network.init, jax.random.key(0), np.zeros((1, size, size, 3), "f"))
    variables = random_variables(shapes)
    model = Model(name, options, ("a", "b", "c"), size, variables, calibration=Calibration(3.0))
    content = export.to_onnx(model)
    assert export.check_onnx(content, model) < 1e-4
    assert {node.domain for node in onnx.load_from_string(content).graph.node} == {""}


def lowered(function, x):
    graph = Graph("images")
    (result,) = lower(graph, function, Tensor("images", (BATCH, *x.shape[1:])), np.uint8)
    output = onnx.helper.make_empty_tensor_value_info(graph.node("Identity", result))
    session = start_session(export._model_of(graph, [output]).SerializeToString())
    return session.run(None, {"images": x})[0]


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: nn.gelu(x, approximate=False) + nn.gelu(x) + nn.silu(x) + nn.softplus(x),
        lambda x: jnp.einsum("bqhd,bkhd->bhqk", x, nn.softmax(x, axis=1)),
        lambda x: jnp.concatenate([jnp.ones((len(x), 1, 6, 3)), x[:, ::2]], axis=1),
        lambda x: jnp.stack(jnp.unstack(jnp.tile(x, (1, 2, 1, 1)), axis=3)[::-1], axis=1),
        lambda x: nn.max_pool(x, (3, 2), (2, 1), "SAME") + nn.avg_pool(x, (2, 3), (2, 1), "SAME"),
        lambda x: jax.lax.rsqrt(x**2 + 1).min(axis=2).reshape(-1, 3),
    ],
    ids=["activations", "attention", "token", "stack", "pools", "merged batch"],
)
def test_layers_that_a_new_network_may_use(layer):
    x = np.random.default_rng(0).integers(0, 256, (2, 5, 6, 3), np.uint8)

    def function(x):
        return layer(x / 64 - 2)

    np.testing.assert_allclose(lowered(function, x), jax.jit(function)(x), atol=1e-5)


def test_a_primitive_without_a_rule_is_named():
    with pytest.raises(jaxleaf.UserError, match="uses JAX's sin"):
        lowered(lambda x: jnp.sin(x / 2), np.zeros((1, 2, 2, 3), np.uint8))


def test_the_file_answers_as_the_run_does(run, photos, file):
    given = [photos, np.zeros((9, 7, 3), np.uint8)]
    model = jaxleaf.load(file)
    assert (model.classes, model.calibration) == (run.model.classes, run.model.calibration)
    answers = model.predict(given)
    assert answers[-1].status == "unknown"
    for ours, theirs in zip(run.model.predict(given), answers, strict=True):
        assert (theirs.path, theirs.label, theirs.status) == (ours.path, ours.label, ours.status)
        assert theirs.probabilities == pytest.approx(ours.probabilities, abs=1e-5)
        assert theirs.novelty == pytest.approx(ours.novelty, rel=1e-3)
    metadata = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    assert json.loads(metadata["unsure_below"]) == run.model.calibration.unsure_below


def test_the_documented_script_agrees_with_predict(run, photos, file, tmp_path):
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[1]
    assert len(script.splitlines()) <= 10
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    paths = [next(photos.glob(f"{label}/*")) for label in ("1", "2", "10")]
    for path, size in zip(paths[:], [(2000, 1500), (900, 9), (50, 70)], strict=True):
        paths.append(tmp_path / f"{size}.jpg")
        with Image.open(path) as image:
            image.resize(size).save(paths[-1], exif=exif, quality=95)
    printed = subprocess.check_output([sys.executable, "-c", script, file, *paths], text=True)
    for line, answer in zip(printed.splitlines(), run.model.predict(paths), strict=True):
        _, label, confidence, _ = line.split("\t")
        assert label == answer.label
        assert float(confidence) == pytest.approx(answer.confidence, abs=0.01)


def test_predicting_with_the_file_imports_no_jax(file, photos):
    out, err = finish(start("predict", f"--model={file}", photos, PYTHONPROFILEIMPORTTIME="1"))
    assert len(out.splitlines()) == 61
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert "onnxruntime" in imported
    assert not {"jax", "flax", "onnx", "tensorflow_datasets", "scipy"} & imported


@pytest.mark.parametrize("fault", ["probabilities", "novelty scores", "resized pixels"])
def test_a_wrong_graph_is_not_written(run, file, tmp_path, monkeypatch, fault):
    if fault == "resized pixels":
        monkeypatch.setattr(export, "preprocess", lambda x, size: np.resize(x, (size, size, 3)))
    else:
        wrong = {"probabilities": "exp", "novelty scores": "sqrt"}[fault]
        monkeypatch.setitem(RULES, wrong, RULES["logistic"])
    (out := tmp_path / "older.onnx").write_bytes(older := file.read_bytes())
    with pytest.raises(jaxleaf.UserError, match=f"{fault} differ"):
        jaxleaf.export(run.path, out)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [older]


def test_only_an_earlier_export_is_replaced(run, tmp_path):
    onnx.save(onnx.ModelProto(ir_version=8, producer_name="pytorch"), tmp_path / "theirs.onnx")
    with pytest.raises(jaxleaf.UserError, match="not an earlier result"):
        jaxleaf.export(run.path, tmp_path / "theirs.onnx")


def test_another_head_is_refused(run):
    head = fit_head("knn", np.eye(3), np.arange(3), seed=0)
    with pytest.raises(jaxleaf.UserError, match="knn head, and only a softmax"):
        export.to_onnx(dataclasses.replace(run.model, head=head))


def test_a_damaged_or_foreign_file_is_refused(file):
    content = file.read_bytes()
    foreign = onnx.load(file)
    weights = max((x.raw_data for x in foreign.graph.initializer), key=len)
    foreign.ClearField("metadata_props")
    for changed, message in [
        (b"", "damaged, or no ONNX model"),
        (b"<html>404</html>", "damaged, or no ONNX model"),
        (content[: len(content) // 2], "damaged, or no ONNX model"),
        (content.replace(weights, bytes(len(weights))), "damaged, or was changed"),
        (foreign.SerializeToString(), "not written by jaxleaf"),
    ]:
        with pytest.raises(jaxleaf.UserError, match=message):
            OnnxModel(changed)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export --model={run} --out=a.bin", "must name a .onnx file"),
        ("export --model={run} --out={run}/model/a.onnx", "belongs to a trained run"),
        ("export --model={file} --out=a.onnx", "only serves to predict"),
        ("evaluate --model={file}", "only serves to predict"),
        ("predict --model=gone.onnx {photos}", "There is no model at gone.onnx"),
        ("predict --model=m.bin {photos}", "must end in .onnx"),
        ("predict --model {file} {file} {photos}", "one model at a time"),
        ("predict --model={file} {photos} --heatmaps=maps", "an ONNX file does not hold"),
    ],
)
def test_a_mistake_leaves_nothing(line, message, run, file, photos, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main.run(line.format(run=run.path, file=file, photos=photos).split()) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
