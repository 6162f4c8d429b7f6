import chex
import jax
import numpy as np
import pytest

from benchmarks import references
from jaxleaf.core.errors import UserError
from jaxleaf.models import pretrained
from jaxleaf.models.dinov2 import DINOv2
from jaxleaf.models.hub import find_file
from jaxleaf.models.inception import InceptionV3
from jaxleaf.models.lenet import LeNet5
from jaxleaf.models.registry import build_network
from tests.models.checkpoints import write_dinov2
from tests.models.test_contract import random_variables

# Every 125th logit of timm 1.0.32's inception_v3.tv_in1k in PyTorch 2.13, for the image below.
TIMM_LOGITS = [-1.0720, -0.1242, -0.9930, -0.2446, -1.3360, 0.6928, -0.3409, -0.1224]
# The largest value and the mean of each quarter of the last map, from transformers 5.27 and timm
# 1.0.32, for the image of 56 px in benchmarks/references.py.
LAST_MAPS = {
    "facebook/dinov2-small": [
        10.09039, 10.39404, 9.75019, 9.68633, 0.07410, 0.09848, 0.06335, 0.10513,
    ],
    "timm/resnet18.a1_in1k": [
        2.46510, 4.08761, 5.95150, 5.23982, 0.02163, 0.10818, 0.11304, 0.15763,
    ],
}  # fmt: skip


def test_inception_v3_gives_timms_logits():
    try:
        find_file(pretrained.INCEPTION_V3, "model.safetensors")
    except UserError as error:
        pytest.skip(str(error))
    image = np.random.RandomState(0).uniform(-1, 1, (1, 299, 299, 3)).astype(np.float32)
    variables = pretrained.inception_v3_variables()
    logits = np.asarray(jax.jit(InceptionV3(num_classes=1000).apply)(variables, image).logits)
    np.testing.assert_allclose(logits[0, ::125], TIMM_LOGITS, atol=2e-4)


def test_every_weight_has_one_place():
    layers = {"conv1": (6, 3, 5, 5), "conv2": (16, 6, 5, 5), "conv3": (120, 16, 5, 5)}
    layers |= {"dense1": (120, 120), "dense2": (84, 120), "classifier": (2, 84)}
    rng = np.random.default_rng(0)
    tensors = {f"{name}.weight": rng.random(shape, np.float32) for name, shape in layers.items()}
    tensors |= {f"{name}.bias": np.zeros(shape[0]) for name, shape in layers.items()}

    def convert(tensors):
        return pretrained.convert_weights(tensors, LeNet5(num_classes=2), lambda layer: layer)

    kernel = convert(tensors)["params"]["conv2"]["kernel"]
    assert kernel[1, 2, 3, 4] == tensors["conv2.weight"][4, 3, 1, 2]
    with pytest.raises(UserError, match="no place for extra"):
        convert(tensors | {"extra": np.zeros(1)})
    with pytest.raises(UserError, match=r"conv1\.bias in the shape \(6,\), not \(7,\)"):
        convert(tensors | {"conv1.bias": np.zeros(7)})
    del tensors["dense2.bias"]
    with pytest.raises(UserError, match=r"dense2\.bias is missing"):
        convert(tensors)


@pytest.mark.parametrize("weights", LAST_MAPS)
def test_a_backbone_gives_pytorchs_last_map(weights):
    try:
        find_file(weights, "config.json"), find_file(weights, "model.safetensors")
    except UserError as error:
        pytest.skip(str(error))
    values = references.of_jaxleaf(weights, 56).reshape(4, -1)
    np.testing.assert_allclose([*values.max(1), *values.mean(1)], LAST_MAPS[weights], atol=1e-4)


def load(weights, network="dinov2", **options):
    options = pretrained.with_architecture(network, {"weights": str(weights), **options})
    return pretrained.published_variables(build_network(network, options, 2), 28)


def test_wrong_weights_are_named(tmp_path):
    for weights, message in [(tmp_path / "none", "no folder"), (tmp_path, r"has no config\.json")]:
        with pytest.raises(UserError, match=message):
            load(weights)
    for changes, message in [
        ({"model_type": "vit"}, "holds a 'vit'"),
        ({"hidden_act": "relu"}, "hidden_act is gelu"),
        ({"patch_size": None}, r"patch_size in its config\.json"),
        ({"num_hidden_layers": 1}, r"no place for encoder\.layer\.1\."),
    ]:
        with pytest.raises(UserError, match=message):
            load(write_dinov2(tmp_path, **changes))
    with pytest.raises(UserError, match="which ResNet cannot load"):
        load(write_dinov2(tmp_path), "resnet")
    with pytest.raises(UserError, match="its weights' heads, 2"):
        load(tmp_path, heads=4)
    (tmp_path / "model.safetensors").write_text("version https://git-lfs")
    with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
        load(tmp_path)


def test_a_name_that_cannot_be_downloaded_is_explained(monkeypatch):
    def fail(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(UserError, match="Check the name, and the network connection"):
        load("nobody/nothing")


def test_the_number_of_tuned_blocks_changes_no_answer():
    networks = [DINOv2(num_classes=2, width=8, depth=2, heads=2, tuned=n) for n in range(3)]
    images = np.random.default_rng(0).uniform(-1, 1, (1, 28, 28, 3)).astype(np.float32)
    variables = random_variables(jax.eval_shape(networks[0].init, jax.random.key(0), images))
    maps = jax.jit(lambda v, x: [network.apply(v, x).features for network in networks])
    chex.assert_trees_all_close(*maps(variables, images), atol=1e-5)
